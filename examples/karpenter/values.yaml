config:
  pools:
    # Cluster Autoscaler serves this pool, from a node group.
    - name: gpu
      match:
        - resources: ["nvidia.com/*"]
      nodeSelector: {usage: gpu}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
    # Karpenter serves this one. nodewake cannot know its nodes before they run, so it does not verify the pin.
    - name: batch
      match:
        - namespaces: [batch]
      nodeSelector: {karpenter.sh/nodepool: batch}
      tolerations:
        - {key: dedicated, value: batch, effect: NoSchedule}
      verify: false
