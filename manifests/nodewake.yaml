# Rendered from the chart by `make manifests`. Replace my-cluster, us-east-1
# and the image before you apply it.
apiVersion: v1
kind: Namespace
metadata:
  name: nodewake
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
# The autoscaler gives coming nodes to pods in order of priority, so stand-ins need the highest.
# Deleting this class deletes every stand-in.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: "nodewake-stand-in-nodewake"
  labels:
    app.kubernetes.io/instance: nodewake
    app.kubernetes.io/name: nodewake
value: 1000000000
preemptionPolicy: Never
description: For nodewake's stand-ins, which ask Cluster Autoscaler for a node and never run.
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
  # To replace a pod whose pin no longer holds. An admission policy limits which pods.
  - apiGroups: [""]
    resources: [pods]
    verbs: [delete]
  - apiGroups: [apps]
    resources: [replicasets, statefulsets]
    verbs: [get]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  # To hold waiting pods. An admission policy limits the patch to two annotations.
  - apiGroups: [""]
    resources: [pods]
    verbs: [patch]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    resourceNames: [nodewake-stand-in-nodewake]
    verbs: [get]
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
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [nodewake-steering]
    verbs: [get, update]
  # Admission policies limit these to stand-ins and their owners.
  - apiGroups: [""]
    resources: [pods]
    verbs: [create]
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create]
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
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [nodewake-steering]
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
              value: "1207959552"
          resources:
            limits:
              memory: 1536Mi
            requests:
              cpu: 20m
              memory: 128Mi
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
              value: "402653184"
          resources:
            limits:
              memory: 512Mi
            requests:
              cpu: 50m
              memory: 96Mi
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
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: "nodewake-stand-in-priority"
  labels:
    app.kubernetes.io/component: stand-in-priority
    app.kubernetes.io/instance: nodewake
    app.kubernetes.io/name: nodewake
spec:
  # This policy sees every new pod, and must never be the reason why an ordinary one is refused.
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  validations:
    - expression: >-
        object.spec.?priorityClassName.orValue("") != "nodewake-stand-in-nodewake" ||
        object.spec.schedulerName == "nodewake-stand-in"
      message: this PriorityClass is only for nodewake's stand-ins
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: "nodewake-sync-create"
  labels:
    app.kubernetes.io/component: sync-create
    app.kubernetes.io/instance: nodewake
    app.kubernetes.io/name: nodewake
spec:
  failurePolicy: Fail
  matchConditions:
    - name: by-the-syncer
      expression: request.userInfo.username == "system:serviceaccount:nodewake:nodewake-sync"
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
      - {apiGroups: [batch], apiVersions: [v1], resources: [jobs], operations: [CREATE]}
  variables:
    - name: isJob
      expression: request.kind.kind == "Job"
    - name: spec
      expression: dyn(object.spec)
    - name: pod
      expression: "variables.isJob ? variables.spec.template.spec : variables.spec"
  validations:
    # A ReplicaSet would adopt a pod with its template's hash, and count it as a replica.
    - expression: >-
        object.metadata.name.startsWith("nodewake-stand-in-") && !has(object.metadata.finalizers) &&
        object.metadata.?labels[?"app.kubernetes.io/component"].orValue("") == "stand-in" &&
        !("pod-template-hash" in object.metadata.labels)
      message: nodewake's syncer may create only stand-ins and their owners
      reason: Forbidden
    - expression: >-
        variables.pod.schedulerName == "nodewake-stand-in" && !has(variables.pod.nodeName) &&
        variables.pod.?priorityClassName.orValue("") == "nodewake-stand-in-nodewake"
      message: a stand-in must never run or preempt
      reason: Forbidden
    - expression: >-
        variables.pod.?serviceAccountName.orValue("default") == "default" && !variables.pod.?automountServiceAccountToken.orValue(true) &&
        !has(variables.pod.volumes) && !has(variables.pod.resourceClaims) &&
        !has(variables.pod.hostNetwork) && !has(variables.pod.hostPID) && !has(variables.pod.hostIPC)
      message: a stand-in must have no identity, volume, device claim or access to its host
      reason: Forbidden
    # The image may come from any mirror.
    - expression: >-
        !has(variables.pod.initContainers) && size(variables.pod.containers) == 1 &&
        variables.pod.containers.all(c, c.image.contains("pause") && !has(c.command) && !has(c.args) && !has(c.env) && !has(c.envFrom) &&
        !has(c.lifecycle) && !c.?securityContext.?allowPrivilegeEscalation.orValue(true))
      message: a stand-in must have only an unprivileged pause container, with no command or environment
      reason: Forbidden
    - expression: >-
        variables.isJob || has(object.metadata.ownerReferences) &&
        object.metadata.ownerReferences.all(o, o.kind == "Job" && o.name.startsWith("nodewake-stand-in-") && !has(o.controller))
      message: a stand-in must have an owner that ends its life
      reason: Forbidden
    # With a selector of its own, a Job could adopt other pods and delete them.
    - expression: >-
        !variables.isJob ||
        variables.spec.?completions.orValue(1) == 0 && variables.spec.parallelism == 0 && !variables.spec.?manualSelector.orValue(false) &&
        variables.spec.?ttlSecondsAfterFinished.orValue(121) <= 120 && !variables.spec.suspend && !has(variables.spec.managedBy)
      message: the owner of stand-ins must make no pod, and must end within two minutes
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: "nodewake-sync-update"
  labels:
    app.kubernetes.io/component: sync-update
    app.kubernetes.io/instance: nodewake
    app.kubernetes.io/name: nodewake
spec:
  failurePolicy: Fail
  matchConditions:
    - name: by-the-syncer
      expression: request.userInfo.username == "system:serviceaccount:nodewake:nodewake-sync"
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods, pods/status], operations: [UPDATE]}
  variables:
    - name: hold
      expression: '["cluster-autoscaler.kubernetes.io/pod-scale-up-delay", "nodewake.io/hold"]'
    - name: before
      expression: oldObject.metadata.?annotations.orValue({})
    - name: after
      expression: object.metadata.?annotations.orValue({})
  validations:
    - expression: >-
        variables.after.all(key, key in variables.hold || key in variables.before && variables.before[key] == variables.after[key]) &&
        variables.before.all(key, key in variables.hold || key in variables.after)
      message: nodewake's syncer may change no annotation but the two of a hold
      reason: Forbidden
    - expression: >-
        object.spec == oldObject.spec &&
        object.metadata.?labels == oldObject.metadata.?labels &&
        object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
        object.metadata.?finalizers == oldObject.metadata.?finalizers &&
        object.metadata.?generateName == oldObject.metadata.?generateName
      message: nodewake's syncer may change nothing in a pod but the two annotations of a hold
      reason: Forbidden
    # A pod with an address would get the traffic of any Service that selects it.
    - expression: >-
        request.?subResource.orValue("") == "" ||
        object.spec.schedulerName == "nodewake-stand-in" && object.status.phase == "Pending" &&
        !has(object.status.podIP) && !has(object.status.podIPs) && !has(object.status.nominatedNodeName) &&
        object.status.?conditions.orValue([]).all(c, c.type == "PodScheduled" && c.status == "False")
      message: nodewake's syncer may change a pod's status only to mark a stand-in unschedulable
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: "nodewake-sync-delete"
  labels:
    app.kubernetes.io/component: sync-delete
    app.kubernetes.io/instance: nodewake
    app.kubernetes.io/name: nodewake
spec:
  failurePolicy: Fail
  matchConditions:
    - name: by-the-syncer
      expression: request.userInfo.username == "system:serviceaccount:nodewake:nodewake-sync"
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [DELETE]}
  variables:
    - name: routed
      expression: has(oldObject.metadata.annotations) && "nodewake.io/routed-to" in oldObject.metadata.annotations
    - name: standIn
      expression: >-
        request.namespace == "nodewake" && oldObject.spec.schedulerName == "nodewake-stand-in"
  validations:
    - expression: (variables.routed || variables.standIn) && oldObject.spec.?nodeName.orValue("") == ""
      message: nodewake's syncer may delete only routed pods that have no node, and stand-ins
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: "nodewake-stand-in-priority"
  labels:
    app.kubernetes.io/component: stand-in-priority
    app.kubernetes.io/instance: nodewake
    app.kubernetes.io/name: nodewake
spec:
  policyName: "nodewake-stand-in-priority"
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: "nodewake-sync-create"
  labels:
    app.kubernetes.io/component: sync-create
    app.kubernetes.io/instance: nodewake
    app.kubernetes.io/name: nodewake
spec:
  policyName: "nodewake-sync-create"
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: "nodewake-sync-update"
  labels:
    app.kubernetes.io/component: sync-update
    app.kubernetes.io/instance: nodewake
    app.kubernetes.io/name: nodewake
spec:
  policyName: "nodewake-sync-update"
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: "nodewake-sync-delete"
  labels:
    app.kubernetes.io/component: sync-delete
    app.kubernetes.io/instance: nodewake
    app.kubernetes.io/name: nodewake
spec:
  policyName: "nodewake-sync-delete"
  validationActions: [Deny]
