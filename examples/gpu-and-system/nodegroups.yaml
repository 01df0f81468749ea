apiVersion: eksctl.io/v1alpha5
kind: ClusterConfig
metadata: {name: prod, region: us-east-1}
managedNodeGroups:
  # Always on. It runs the cluster's add-ons, the autoscaler and nodewake.
  - name: system
    instanceType: m5.large
    availabilityZones: [us-east-1a, us-east-1b]
    minSize: 2
    desiredCapacity: 2
    maxSize: 3
    labels:
      usage: system
    taints:
      - {key: CriticalAddonsOnly, value: "true", effect: NoSchedule}
  - name: gpu
    instanceType: g5.xlarge
    minSize: 0
    desiredCapacity: 0
    maxSize: 4
    labels:
      usage: gpu
      k8s.amazonaws.com/accelerator: a10g
    taints:
      - {key: nvidia.com/gpu, value: present, effect: NoSchedule}
