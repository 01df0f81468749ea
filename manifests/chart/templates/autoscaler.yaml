{{/* After `helm upgrade --reuse-values` from an older chart, the value is missing. */}}
{{- define "nodewake.autoscaler.leaseNamespace" -}}
{{ .Values.autoscaler.leaseNamespace | default "kube-system" }}
{{- end }}

{{- define "nodewake.autoscaler.container" }}
{{- $own := .Values.autoscaler }}
{{- $minor := (semver .Capabilities.KubeVersion.Version).Minor | toString }}
{{- $releases := dict "30" "v1.30.7" "31" "v1.31.5" "32" "v1.32.7" "33" "v1.33.6" "34" "v1.34.5" "35" "v1.35.2" "36" "v1.36.1" }}
{{- if not (or $own.image.tag $own.image.digest (hasKey $releases $minor)) }}
{{- fail (printf "this chart knows no Cluster Autoscaler release for Kubernetes 1.%s: set autoscaler.image.tag" $minor) }}
{{- end }}
image: {{ include "nodewake.image" (dict "image" $own.image "tag" (get $releases $minor)) | quote }}
command: [/cluster-autoscaler]
args:
  - --cloud-provider=aws
  {{- /* This flag places the lease. The autoscaler accepts --leader-elect-resource-namespace, but ignores it. */}}
  - --namespace={{ include "nodewake.autoscaler.leaseNamespace" . }}
  - --node-group-auto-discovery=asg:tag=k8s.io/cluster-autoscaler/enabled,k8s.io/cluster-autoscaler/{{ .Values.cluster }}
  - --expander={{ $own.expander }}
  - --balance-similar-node-groups=true
  {{- with $own.balancingLabel }}
  - {{ print "--balancing-label=" . | quote }}
  {{- else }}
  {{- /* These differ between groups that are alike in all but their zone. */}}
  - --balancing-ignore-label=nodegroup-name
  - --balancing-ignore-label=topology.k8s.aws/zone-id
  - --balancing-ignore-label=eks.amazonaws.com/nodegroup-image
  - --balancing-ignore-label=eks.amazonaws.com/sourceLaunchTemplateId
  - --balancing-ignore-label=eks.amazonaws.com/sourceLaunchTemplateVersion
  {{- end }}
  {{- with include "nodewake.autoscaler.wakeArgs" . }}{{ trim . | nindent 2 }}{{ end }}
  {{- range $own.extraArgs }}
  - {{ quote . }}
  {{- end }}
ports:
  - {name: metrics, containerPort: 8085}
livenessProbe:
  httpGet: {path: /health-check, port: metrics}
  timeoutSeconds: 3
  failureThreshold: 6
{{- end }}

{{/* It runs the scheduler's plugins, and hangs at start if it cannot read all that they read. */}}
{{- define "nodewake.autoscaler.clusterRules" }}
- apiGroups: [""]
  resources: [namespaces, services, replicationcontrollers, persistentvolumes, persistentvolumeclaims]
  verbs: [list, watch]
- apiGroups: [apps]
  resources: [daemonsets, replicasets, statefulsets]
  verbs: [list, watch]
- apiGroups: [batch]
  resources: [jobs]
  verbs: [list, watch]
- apiGroups: [policy]
  resources: [poddisruptionbudgets]
  verbs: [list, watch]
- apiGroups: [storage.k8s.io]
  resources: [storageclasses, csinodes, csidrivers, csistoragecapacities, volumeattachments]
  verbs: [list, watch]
- apiGroups: [resource.k8s.io]
  resources: [resourceslices, resourceclaims, deviceclasses]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [nodes]
  verbs: [get, list, watch, update]
- apiGroups: [""]
  resources: [pods]
  verbs: [get, list, watch]
- apiGroups: [""]
  resources: [pods/eviction]
  verbs: [create]
- apiGroups: [""]
  resources: [events]
  verbs: [create, patch]
{{- end }}

{{- define "nodewake.autoscaler.namespaceRules" }}
{{- include "nodewake.leaderRules" (dict "lease" "cluster-autoscaler" "configMap" "cluster-autoscaler-status") }}
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [cluster-autoscaler-status]
  verbs: [delete]
{{- if contains "priority" .Values.autoscaler.expander }}
- apiGroups: [""]
  resources: [configmaps]
  verbs: [list, watch]
{{- end }}
{{- end }}

{{- if .Values.autoscaler.enabled }}
{{- $autoscaler := dict "root" . "component" "autoscaler" "app" "cluster-autoscaler" }}
{{- $env := list (dict "name" "AWS_REGION" "value" .Values.region) }}
{{- /* Outside kube-system, nothing else stops the autoscaler from removing the node that it runs on. */}}
{{- $annotations := dict "cluster-autoscaler.kubernetes.io/safe-to-evict" "false" }}
{{- $container := include "nodewake.autoscaler.container" . }}
{{- $namespace := include "nodewake.autoscaler.leaseNamespace" . }}
{{- include "nodewake.workload" (merge (dict "container" $container "env" $env "annotations" $annotations) $autoscaler) }}
{{- include "nodewake.role" (merge (dict "rules" (include "nodewake.autoscaler.clusterRules" .) "clusterScoped" true) $autoscaler) }}
{{- include "nodewake.role" (merge (dict "rules" (include "nodewake.autoscaler.namespaceRules" .) "namespace" $namespace) $autoscaler) }}
{{- end }}
