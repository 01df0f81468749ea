config:
  pools:
    - name: vision
      match:
        - resources: ["nvidia.com/*"]
          namespaceSelector: {matchLabels: {team: vision}}
      nodeSelector: {usage: gpu, team: vision}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
    - name: speech
      match:
        - resources: ["nvidia.com/*"]
          namespaceSelector: {matchLabels: {team: speech}}
      nodeSelector: {usage: gpu, team: speech}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
    # The first pool that matches wins, so this one takes all other GPU pods.
    - name: shared
      match:
        - resources: ["nvidia.com/*"]
      nodeSelector: {usage: gpu, team: shared}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
