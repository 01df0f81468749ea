apiVersion: eksctl.io/v1alpha5
kind: ClusterConfig
metadata: {name: prod, region: us-east-1}
managedNodeGroups:
  - name: gpu-a
    instanceType: g5.xlarge
    availabilityZones: [us-east-1a]
    minSize: 0
    desiredCapacity: 0
    maxSize: 4
    labels:
      usage: gpu
      k8s.amazonaws.com/accelerator: a10g
    taints:
      - {key: nvidia.com/gpu, value: present, effect: NoSchedule}
  - name: gpu-b
    instanceType: g5.xlarge
    availabilityZones: [us-east-1b]
    minSize: 0
    desiredCapacity: 0
    maxSize: 4
    labels:
      usage: gpu
      k8s.amazonaws.com/accelerator: a10g
    taints:
      - {key: nvidia.com/gpu, value: present, effect: NoSchedule}
  - name: gpu-c
    instanceType: g5.xlarge
    availabilityZones: [us-east-1c]
    minSize: 0
    desiredCapacity: 0
    maxSize: 4
    labels:
      usage: gpu
      k8s.amazonaws.com/accelerator: a10g
    taints:
      - {key: nvidia.com/gpu, value: present, effect: NoSchedule}
