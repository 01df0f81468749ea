config:
  pools:
    - name: mig
      match:
        - resources: ["nvidia.com/mig-*"]
      nodeSelector: {usage: gpu, sharing: mig}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
    - name: time-sliced
      match:
        - resources: [nvidia.com/gpu.shared]
      nodeSelector: {usage: gpu, sharing: time-sliced}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
