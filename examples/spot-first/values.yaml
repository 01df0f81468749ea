config:
  pools:
    - name: gpu
      match:
        - resources: ["nvidia.com/*"]
      nodeSelector: {usage: gpu}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      # Best first. Groups that match no entry come last.
      prefer:
        - capacityTypes: [SPOT]
