apiVersion: eksctl.io/v1alpha5
kind: ClusterConfig
metadata: {name: prod, region: us-east-1}
managedNodeGroups:
  - name: gpu-vision
    instanceType: g5.xlarge
    minSize: 0
    desiredCapacity: 0
    maxSize: 8
    labels:
      usage: gpu
      team: vision
      k8s.amazonaws.com/accelerator: a10g
    taints:
      - {key: nvidia.com/gpu, value: present, effect: NoSchedule}
  - name: gpu-speech
    instanceType: g5.xlarge
    minSize: 0
    desiredCapacity: 0
    maxSize: 4
    labels:
      usage: gpu
      team: speech
      k8s.amazonaws.com/accelerator: a10g
    taints:
      - {key: nvidia.com/gpu, value: present, effect: NoSchedule}
  - name: gpu-shared
    instanceType: g5.xlarge
    minSize: 0
    desiredCapacity: 0
    maxSize: 2
    labels:
      usage: gpu
      team: shared
      k8s.amazonaws.com/accelerator: a10g
    taints:
      - {key: nvidia.com/gpu, value: present, effect: NoSchedule}
