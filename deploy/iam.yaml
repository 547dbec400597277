AWSTemplateFormatVersion: "2010-09-09"
Description: The two instance profiles that ray_cluster.yaml names.

Parameters:
  InputBucket: { Type: String, Description: The name of the bucket with the scenes or datasets. }
  OutputBucket: { Type: String, Description: The name of the bucket for layers and models. }

Resources:
  Buckets:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [s3:ListBucket, s3:GetObject]
            Resource:
              - Fn::Sub: arn:${AWS::Partition}:s3:::${InputBucket}
              - Fn::Sub: arn:${AWS::Partition}:s3:::${InputBucket}/*
          - Effect: Allow
            Action: [s3:ListBucket, s3:GetObject, s3:PutObject, s3:DeleteObject, s3:AbortMultipartUpload]
            Resource:
              - Fn::Sub: arn:${AWS::Partition}:s3:::${OutputBucket}
              - Fn::Sub: arn:${AWS::Partition}:s3:::${OutputBucket}/*

  WorkerRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - { Effect: Allow, Principal: { Service: ec2.amazonaws.com }, Action: "sts:AssumeRole" }
      ManagedPolicyArns: [{ Ref: Buckets }]

  HeadRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - { Effect: Allow, Principal: { Service: ec2.amazonaws.com }, Action: "sts:AssumeRole" }
      ManagedPolicyArns: [{ Ref: Buckets }]
      Policies:
        - PolicyName: autoscaler
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [ec2:RunInstances, ec2:Describe*]
                Resource: "*"
              # The head may tag what it launches, and retag or end only this cluster's machines.
              - Effect: Allow
                Action: ec2:CreateTags
                Resource: "*"
                Condition:
                  StringEquals: { "ec2:CreateAction": RunInstances }
              - Effect: Allow
                Action: [ec2:CreateTags, ec2:TerminateInstances]
                Resource: "*"
                Condition:
                  StringEquals: { "aws:ResourceTag/ray-cluster-name": rsic }
              - Effect: Allow
                Action: iam:PassRole
                Resource:
                  Fn::GetAtt: [WorkerRole, Arn]
              # An account's first Spot request makes the role AWSServiceRoleForEC2Spot.
              - Effect: Allow
                Action: iam:CreateServiceLinkedRole
                Resource: "*"
                Condition:
                  StringEquals: { "iam:AWSServiceName": spot.amazonaws.com }
              # To look up the machine image.
              - Effect: Allow
                Action: ssm:GetParameters
                Resource:
                  Fn::Sub: arn:${AWS::Partition}:ssm:*::parameter/aws/service/deeplearning/*

  WorkerProfile:
    Type: AWS::IAM::InstanceProfile
    Properties: { InstanceProfileName: rsic-worker, Roles: [{ Ref: WorkerRole }] }

  HeadProfile:
    Type: AWS::IAM::InstanceProfile
    Properties: { InstanceProfileName: rsic-head, Roles: [{ Ref: HeadRole }] }
