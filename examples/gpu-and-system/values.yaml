config:
  pools:
    - name: gpu
      match:
        - resources: ["nvidia.com/*"]
      nodeSelector: {usage: gpu}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      idleTimeout: 2m
    - name: system
      match:
        - namespaces: [kube-system]
      nodeSelector: {usage: system}
      tolerations:
        - {key: CriticalAddonsOnly, operator: Exists}
