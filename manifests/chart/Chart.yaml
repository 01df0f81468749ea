apiVersion: v2
name: nodewake
description: Lets costly EKS node groups rest at zero and wake when a pod needs them
version: 0.1.0
appVersion: 0.1.0
# The webhook's registration uses matchConditions.
kubeVersion: ">=1.30.0-0"
keywords: [eks, gpu, cluster-autoscaler, scale-to-zero]
