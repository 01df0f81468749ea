# Rendered from the chart by `make manifests`. Replace my-cluster, us-east-1
# and the image before you apply it.
apiVersion: v1
kind: Namespace
metadata:
  name: nodewake
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: "nodewake-webhook"
  namespace: "nodewake"
  labels:
    app.kubernetes.io/component: webhook
    app.kubernetes.io/instance: nodewake
    app.kubernetes.io/name: nodewake
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: nodewake
      app.kubernetes.io/instance: "nodewake"
      app.kubernetes.io/component: webhook
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "nodewake-sync"
  namespace: "nodewake"
  labels:
    app.kubernetes.io/component: sync
    app.kubernetes.io/instance: nodewake
    app.kubernetes.io/name: nodewake
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "nodewake-webhook"
  namespace: "nodewake"
  labels:
    app.kubernetes.io/component: webhook
    app.kubernetes.io/instance: nodewake
    app.kubernetes.io/name: nodewake
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: "nodewake-config"
  namespace: "nodewake"
  labels:
    app.kubernetes.io/instance: nodewake
    app.kubernetes.io/name: nodewake
data:
  config.yaml: |
    apiVersion: nodewake.io/v1alpha1
    cluster: my-cluster
    kind: Config
    mode: enforce
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "nodewake-sync"
  labels:
    app.kubernetes.io/component: sync
    app.kubernetes.io/instance: nodewake
    app.kubernetes.io/name: nodewake
rules:
  - apiGroups: [""]
    resources: [namespaces, nodes, persistentvolumeclaims, persistentvolumes, pods]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims, resourceclaimtemplates]
    verbs: [list, watch]
  # Deployments show the autoscaler's flags.
  - apiGroups: [apps]
    resources: [daemonsets, deployments]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [cluster-autoscaler-status]
    verbs: [list, watch]
  # To replace a pod whose pin no longer holds. The admission policy of the same name limits which pods.
  - apiGroups: [""]
    resources: [pods]
    verbs: [delete]
  - apiGroups: [apps]
    resources: [replicasets, statefulsets]
    verbs: [get]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "nodewake-webhook"
  labels:
    app.kubernetes.io/component: webhook
    app.kubernetes.io/instance: nodewake
    app.kubernetes.io/name: nodewake
rules:
  - apiGroups: [""]
    resources: [namespaces, persistentvolumes, persistentvolumeclaims]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims, resourceclaimtemplates]
    verbs: [list, watch]
  # To add tolerations to pods that missed their review.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, patch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: ["nodewake"]
    verbs: [get, list, watch, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "nodewake-sync"
  labels:
    app.kubernetes.io/component: sync
    app.kubernetes.io/instance: nodewake
    app.kubernetes.io/name: nodewake
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: "nodewake-sync"
subjects:
  - kind: ServiceAccount
    name: "nodewake-sync"
    namespace: "nodewake"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "nodewake-webhook"
  labels:
    app.kubernetes.io/component: webhook
    app.kubernetes.io/instance: nodewake
    app.kubernetes.io/name: nodewake
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: "nodewake-webhook"
subjects:
  - kind: ServiceAccount
    name: "nodewake-webhook"
    namespace: "nodewake"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "nodewake-sync"
  namespace: "nodewake"
  labels:
    app.kubernetes.io/component: sync
    app.kubernetes.io/instance: nodewake
    app.kubernetes.io/name: nodewake
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [nodewake-sync]
    verbs: [get, update]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [nodewake-inventory]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "nodewake-webhook"
  namespace: "nodewake"
  labels:
    app.kubernetes.io/component: webhook
    app.kubernetes.io/instance: nodewake
    app.kubernetes.io/name: nodewake
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [nodewake-inventory]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [nodewake-tls]
    verbs: [list, watch, update]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "nodewake-sync"
  namespace: "nodewake"
  labels:
    app.kubernetes.io/component: sync
    app.kubernetes.io/instance: nodewake
    app.kubernetes.io/name: nodewake
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: "nodewake-sync"
subjects:
  - kind: ServiceAccount
    name: "nodewake-sync"
    namespace: "nodewake"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "nodewake-webhook"
  namespace: "nodewake"
  labels:
    app.kubernetes.io/component: webhook
    app.kubernetes.io/instance: nodewake
    app.kubernetes.io/name: nodewake
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: "nodewake-webhook"
subjects:
  - kind: ServiceAccount
    name: "nodewake-webhook"
    namespace: "nodewake"
---
apiVersion: v1
kind: Service
metadata:
  name: "nodewake"
  namespace: "nodewake"
  labels:
    app.kubernetes.io/component: webhook
    app.kubernetes.io/instance: nodewake
    app.kubernetes.io/name: nodewake
spec:
  selector:
    app.kubernetes.io/name: nodewake
    app.kubernetes.io/instance: "nodewake"
    app.kubernetes.io/component: webhook
  ports:
    - {name: https, port: 443, targetPort: https}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: "nodewake-sync"
  namespace: "nodewake"
  labels:
    app.kubernetes.io/component: sync
    app.kubernetes.io/instance: nodewake
    app.kubernetes.io/name: nodewake
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: nodewake
      app.kubernetes.io/instance: "nodewake"
      app.kubernetes.io/component: sync
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      labels:
        app.kubernetes.io/component: sync
        app.kubernetes.io/instance: nodewake
        app.kubernetes.io/name: nodewake
    spec:
      serviceAccountName: "nodewake-sync"
      priorityClassName: system-cluster-critical
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
      - key: CriticalAddonsOnly
        operator: Exists
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - preference:
              matchExpressions:
              - key: usage
                operator: In
                values:
                - system
            weight: 100
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions:
              - key: usage
                operator: NotIn
                values:
                - gpu
              - key: nvidia.com/gpu.present
                operator: NotIn
                values:
                - "true"
              - key: k8s.amazonaws.com/accelerator
                operator: DoesNotExist
              - key: eks.amazonaws.com/instance-gpu-count
                operator: DoesNotExist
              - key: karpenter.k8s.aws/instance-gpu-count
                operator: DoesNotExist
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: DoNotSchedule
          maxSkew: 1
          nodeTaintsPolicy: Honor
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: nodewake
              app.kubernetes.io/instance: "nodewake"
              app.kubernetes.io/component: sync
        - topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: ScheduleAnyway
          maxSkew: 1
          nodeTaintsPolicy: Honor
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: nodewake
              app.kubernetes.io/instance: "nodewake"
              app.kubernetes.io/component: sync
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: sync
          image: "registry.invalid/nodewake:0.1.0"
          args:
            - sync
            - --config=/etc/nodewake/config.yaml
            - --namespace=nodewake
            - --metrics-listen=:8080
            - --log-format=json
            - --log-level=info
            - --cluster=my-cluster
            - --region=us-east-1
            - --interval=1m
          ports:
            - {name: metrics, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 3
            failureThreshold: 6
          env:
            - name: GOMEMLIMIT
              value: "241591910"
          resources:
            limits:
              memory: 256Mi
            requests:
              cpu: 20m
              memory: 64Mi
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/nodewake, readOnly: true}
      volumes:
        - name: config
          configMap:
            name: nodewake-config
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: "nodewake-webhook"
  namespace: "nodewake"
  labels:
    app.kubernetes.io/component: webhook
    app.kubernetes.io/instance: nodewake
    app.kubernetes.io/name: nodewake
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: nodewake
      app.kubernetes.io/instance: "nodewake"
      app.kubernetes.io/component: webhook
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      labels:
        app.kubernetes.io/component: webhook
        app.kubernetes.io/instance: nodewake
        app.kubernetes.io/name: nodewake
    spec:
      serviceAccountName: "nodewake-webhook"
      priorityClassName: system-cluster-critical
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
      - key: CriticalAddonsOnly
        operator: Exists
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - preference:
              matchExpressions:
              - key: usage
                operator: In
                values:
                - system
            weight: 100
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions:
              - key: usage
                operator: NotIn
                values:
                - gpu
              - key: nvidia.com/gpu.present
                operator: NotIn
                values:
                - "true"
              - key: k8s.amazonaws.com/accelerator
                operator: DoesNotExist
              - key: eks.amazonaws.com/instance-gpu-count
                operator: DoesNotExist
              - key: karpenter.k8s.aws/instance-gpu-count
                operator: DoesNotExist
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: DoNotSchedule
          maxSkew: 1
          nodeTaintsPolicy: Honor
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: nodewake
              app.kubernetes.io/instance: "nodewake"
              app.kubernetes.io/component: webhook
        - topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: ScheduleAnyway
          maxSkew: 1
          nodeTaintsPolicy: Honor
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: nodewake
              app.kubernetes.io/instance: "nodewake"
              app.kubernetes.io/component: webhook
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: webhook
          image: "registry.invalid/nodewake:0.1.0"
          args:
            - webhook
            - --config=/etc/nodewake/config.yaml
            - --namespace=nodewake
            - --metrics-listen=:8080
            - --log-format=json
            - --log-level=info
            - --listen=:9443
            - --webhook-configuration=nodewake
            - --certs=self-signed
            - --shutdown-delay=5s
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: https, containerPort: 9443}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 3
            failureThreshold: 6
          env:
            - name: GOMEMLIMIT
              value: "241591910"
          resources:
            limits:
              memory: 256Mi
            requests:
              cpu: 50m
              memory: 64Mi
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/nodewake, readOnly: true}
      volumes:
        - name: config
          configMap:
            name: nodewake-config
---
# The webhook writes the entries once it can serve, so an install blocks no pod.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: "nodewake"
  labels:
    app.kubernetes.io/component: webhook
    app.kubernetes.io/instance: nodewake
    app.kubernetes.io/name: nodewake
---
# RBAC can only let the syncer delete every pod. This policy narrows that to the pods that it may have to replace.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: "nodewake-sync"
  labels:
    app.kubernetes.io/component: sync
    app.kubernetes.io/instance: nodewake
    app.kubernetes.io/name: nodewake
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [DELETE]}
  matchConditions:
    - name: by-the-syncer
      expression: request.userInfo.username == "system:serviceaccount:nodewake:nodewake-sync"
  variables:
    - name: routed
      expression: has(oldObject.metadata.annotations) && "nodewake.io/routed-to" in oldObject.metadata.annotations
    - name: hasNode
      expression: has(oldObject.spec.nodeName) && oldObject.spec.nodeName != ""
  validations:
    - expression: variables.routed && !variables.hasNode
      message: nodewake's syncer may delete only routed pods that have no node
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: "nodewake-sync"
  labels:
    app.kubernetes.io/component: sync
    app.kubernetes.io/instance: nodewake
    app.kubernetes.io/name: nodewake
spec:
  policyName: "nodewake-sync"
  validationActions: [Deny]
