# The fields of KubeRay's RayJob that deploy/rayjob.yaml uses, with the types, choices and required
# fields that KubeRay gives them in ray-operator/apis/ray/v1. Its whole schema is a megabyte.
# Any other field is refused: look it up there, then add it here.
$defs:
  strings: { type: object, additionalProperties: { type: string } }
  pod: { type: object, required: [spec] } # Kubernetes' own PodTemplateSpec.
required: [apiVersion, kind, spec]
additionalProperties: false
properties:
  apiVersion: { const: ray.io/v1 }
  kind: { const: RayJob }
  metadata: { type: object }
  spec:
    additionalProperties: false
    properties:
      entrypoint: { type: string }
      backoffLimit: { type: integer }
      shutdownAfterJobFinishes: { type: boolean }
      rayClusterSpec:
        required: [headGroupSpec]
        dependentRequired: { authOptions: [rayVersion] } # The operator's rule.
        additionalProperties: false
        properties:
          rayVersion: { type: string }
          authOptions:
            additionalProperties: false
            properties:
              mode: { enum: [disabled, token] }
          enableInTreeAutoscaling: { type: boolean }
          autoscalerOptions:
            additionalProperties: false
            properties:
              version: { enum: [v1, v2] }
              idleTimeoutSeconds: { type: integer }
          headGroupSpec:
            required: [template]
            additionalProperties: false
            properties:
              rayStartParams: { $ref: "#/$defs/strings" }
              template: { $ref: "#/$defs/pod" }
          workerGroupSpecs:
            type: array
            items:
              required: [groupName, minReplicas, maxReplicas, template]
              additionalProperties: false
              properties:
                groupName: { type: string }
                replicas: { type: integer }
                minReplicas: { type: integer }
                maxReplicas: { type: integer }
                rayStartParams: { $ref: "#/$defs/strings" }
                template: { $ref: "#/$defs/pod" }
