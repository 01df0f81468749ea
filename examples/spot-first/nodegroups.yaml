apiVersion: eksctl.io/v1alpha5
kind: ClusterConfig
metadata: {name: prod, region: us-east-1}
managedNodeGroups:
  - name: gpu-spot
    instanceTypes: [g5.xlarge]
    spot: true
    minSize: 0
    desiredCapacity: 0
    maxSize: 4
    labels:
      usage: gpu
      k8s.amazonaws.com/accelerator: a10g
    taints:
      - {key: nvidia.com/gpu, value: present, effect: NoSchedule}
  - name: gpu-on-demand
    instanceType: g5.xlarge
    minSize: 0
    desiredCapacity: 0
    maxSize: 4
    labels:
      usage: gpu
      k8s.amazonaws.com/accelerator: a10g
    taints:
      - {key: nvidia.com/gpu, value: present, effect: NoSchedule}
