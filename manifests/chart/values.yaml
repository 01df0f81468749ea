# The EKS cluster's name and region. Both are required.
cluster: ""
region: ""

# enforce, or audit to change no placement and no tag, and only report.
mode: enforce

# The config file: pools and sync settings. Running pods pick up a change.
# Without `pools`, a GPU and a system pool apply that pin nothing; `pools: []`
# means none.
config: {}

image:
  # No image is published. Build one with `make image` and name it here.
  repository: registry.invalid/nodewake
  # The chart's appVersion if empty. A digest wins over the tag.
  tag: ""
  digest: ""
imagePullSecrets: []

log:
  format: json # or text
  level: info # or debug, warn, error

webhook:
  enabled: true
  replicas: 2
  # For overlay networks, where the control plane cannot reach pod addresses.
  # Both ports must then be free on the nodes.
  hostNetwork: false
  port: 9443
  metricsPort: 8080
  # self-signed or cert-manager.
  certs: self-signed
  # An issuer of yours for cert-manager. Without one, nodewake sets up its own.
  issuer:
    name: ""
    kind: Issuer
    group: cert-manager.io
  resources:
    requests: {cpu: 50m, memory: 96Mi}
    limits: {memory: 512Mi}

sync:
  enabled: true
  # A lease lets one replica work at a time.
  replicas: 1
  interval: 1m
  # The IAM role for IRSA. Leave it empty with EKS Pod Identity.
  roleArn: ""
  # It keeps a trimmed copy of every running pod.
  resources:
    requests: {cpu: 20m, memory: 128Mi}
    limits: {memory: 1536Mi}
  # Further environment variables, such as HTTPS_PROXY.
  env: []

# Creates and retires the node groups of pools that have a `provision` block.
provision:
  enabled: false
  # A lease lets one replica work at a time.
  replicas: 1
  interval: 1m
  roleArn: ""
  # Delete the empty groups of pools that have left the config.
  prune: false
  # The account's quota of managed node groups in a cluster.
  nodeGroupQuota: 30
  # It keeps a trimmed copy of every running pod.
  resources:
    requests: {cpu: 20m, memory: 128Mi}
    limits: {memory: 1536Mi}
  env: []

# Cluster Autoscaler, for clusters that do not run it yet.
autoscaler:
  enabled: false
  replicas: 1
  roleArn: ""
  image:
    repository: registry.k8s.io/autoscaling/cluster-autoscaler
    # If empty, the release for the cluster's minor version. Required for a
    # version that the chart does not know.
    tag: ""
    digest: ""
  expander: least-waste
  # Where its lease, status and priority ConfigMap are. If another copy runs,
  # name that copy's --namespace here, so that only one of them works at a time.
  leaseNamespace: kube-system
  # If empty, the autoscaler balances groups whose nodes are alike. If set, it
  # balances only groups with the same value of this label, and no longer adds
  # tagged resources to groups that have nodes. Provisioned groups have the
  # label nodewake.io/balance-group.
  balancingLabel: ""
  # Further flags, such as --scale-down-unneeded-time=5m.
  extraArgs: []
  # No memory limit: the need grows with the cluster.
  resources:
    requests: {cpu: 100m, memory: 600Mi}
  env: []

# These need the Prometheus Operator. The labels are for its selectors.
serviceMonitor:
  enabled: false
  labels: {}
alerts:
  enabled: false
  labels: {}

# The rest applies to every pod of the chart.
podLabels: {}
podAnnotations: {}
priorityClassName: system-cluster-critical
nodeSelector:
  kubernetes.io/os: linux
tolerations:
  - {key: CriticalAddonsOnly, operator: Exists}
affinity:
  nodeAffinity:
    # Keep off GPU nodes, so that they can scale back to zero.
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions:
            - {key: usage, operator: NotIn, values: [gpu]}
            - {key: nvidia.com/gpu.present, operator: NotIn, values: ["true"]}
            - {key: k8s.amazonaws.com/accelerator, operator: DoesNotExist}
            - {key: eks.amazonaws.com/instance-gpu-count, operator: DoesNotExist}
            - {key: karpenter.k8s.aws/instance-gpu-count, operator: DoesNotExist}
    preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 100
        preference:
          matchExpressions:
            - {key: usage, operator: In, values: [system]}
