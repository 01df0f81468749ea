# The tags say what a node will offer, so the groups wake before they have ever had a node.
# Neither group has the label k8s.amazonaws.com/accelerator, because its nodes offer no whole GPU.
apiVersion: eksctl.io/v1alpha5
kind: ClusterConfig
metadata: {name: prod, region: us-east-1}
managedNodeGroups:
  # 8 GPUs with 7 slices each.
  - name: mig
    instanceType: p4d.24xlarge
    minSize: 0
    desiredCapacity: 0
    maxSize: 1
    labels:
      usage: gpu
      sharing: mig
      nvidia.com/mig.config: all-1g.5gb
      nvidia.com/device-plugin.config: mig
    taints:
      - {key: nvidia.com/gpu, value: present, effect: NoSchedule}
    tags:
      k8s.io/cluster-autoscaler/node-template/resources/nvidia.com/mig-1g.5gb: "56"
  # 1 GPU that 4 pods share.
  - name: time-sliced
    instanceType: g5.xlarge
    minSize: 0
    desiredCapacity: 0
    maxSize: 4
    labels:
      usage: gpu
      sharing: time-sliced
      nvidia.com/device-plugin.config: time-sliced
    taints:
      - {key: nvidia.com/gpu, value: present, effect: NoSchedule}
    tags:
      k8s.io/cluster-autoscaler/node-template/resources/nvidia.com/gpu.shared: "4"
