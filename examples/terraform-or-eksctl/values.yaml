config:
  pools:
    - name: gpu
      match:
        - resources: ["nvidia.com/*"]
      nodeSelector: {usage: gpu}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
