config:
  pools:
    # One pool covers the groups of all zones.
    - name: gpu
      match:
        - resources: ["nvidia.com/*"]
      nodeSelector: {usage: gpu}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
