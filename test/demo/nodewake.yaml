apiVersion: nodewake.io/v1alpha1
kind: Config
pools:
  - name: gpu
    match:
      - resources: ["nvidia.com/*"]
    nodeSelector: {usage: gpu}
    tolerations:
      - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
  - name: system
    match:
      - namespaces: [kube-system]
    nodeSelector: {usage: system}
    tolerations:
      - {key: CriticalAddonsOnly, operator: Exists}
