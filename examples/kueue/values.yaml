config:
  pools:
    # The pool covers the groups of every flavor. Kueue chooses among them.
    - name: gpu
      match:
        - resources: ["nvidia.com/*"]
      nodeSelector: {usage: gpu}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
