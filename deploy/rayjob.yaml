# One job on a cluster of its own, for KubeRay 1.6 or later. docs/cluster.md has the steps.
# Set the image, and the scenes and the output.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: rsic
  # Give it the buckets here. On EKS:
  # annotations: { eks.amazonaws.com/role-arn: YOUR_ROLE }
---
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: caption
spec:
  entrypoint: python /app/jobs/caption_scenes.py s3://in/scenes/ -o s3://out/layer
  backoffLimit: 2 # A new attempt resumes.
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0" # As in requirements.txt. KubeRay needs it to hand out a token.
    authOptions: { mode: token }
    enableInTreeAutoscaling: true
    autoscalerOptions: { version: v2, idleTimeoutSeconds: 300 }
    headGroupSpec:
      # It runs only the driver. `gpus_on_demand` makes a job ask for GPU workers when none is up yet.
      rayStartParams: { num-cpus: "0", resources: '"{\"gpus_on_demand\": 1}"' }
      template:
        spec:
          serviceAccountName: rsic
          containers:
            - name: head
              image: &image YOUR_IMAGE
              resources:
                limits: { cpu: "4", memory: 16Gi }
    workerGroupSpecs:
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 8
        rayStartParams: {}
        template:
          spec:
            serviceAccountName: rsic
            tolerations:
              - { key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }
            containers:
              - name: worker
                image: *image
                resources:
                  # What is left of a node with 8 CPUs and 32 GiB, once Kubernetes has its share.
                  limits: { cpu: "7", memory: 26Gi, nvidia.com/gpu: "1" }
