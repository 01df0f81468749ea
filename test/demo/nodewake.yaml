apiVersion: nodewake.io/v1alpha1
kind: Config
pools:
  - name: gpu
    match: [{resources: ["nvidia.com/*"]}]
    nodeSelector: {usage: gpu}
    tolerations: [{key: usage, value: gpu, effect: NoSchedule}]
    prefer: [{capacityTypes: [SPOT]}]
    idleTimeout: 10s
