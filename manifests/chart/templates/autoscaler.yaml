{{- define "nodewake.autoscaler.container" }}
{{- $own := .Values.autoscaler }}
{{- $minor := (semver .Capabilities.KubeVersion.Version).Minor | toString }}
{{- $newestPatch := dict "30" 7 "31" 5 "32" 7 "33" 6 "34" 5 "35" 2 "36" 1 }}
{{- $tag := printf "v1.%s.%d" $minor (get $newestPatch $minor | default 0) }}
image: {{ include "nodewake.image" (dict "image" $own.image "tag" $tag) | quote }}
command: [/cluster-autoscaler]
args:
  - --cloud-provider=aws
  {{- /* Its lease is then the one that any other copy takes, so two never work at once. */}}
  - --namespace=kube-system
  - --node-group-auto-discovery=asg:tag=k8s.io/cluster-autoscaler/enabled,k8s.io/cluster-autoscaler/{{ .Values.cluster }}
  - --expander={{ $own.expander }}
  - --node-info-cache-expire-time=1m
  - --balance-similar-node-groups=true
  {{- with $own.balancingLabel }}
  - {{ print "--balancing-label=" . | quote }}
  {{- end }}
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
{{- include "nodewake.workload" (merge (dict "container" (include "nodewake.autoscaler.container" .) "env" $env) $autoscaler) }}
{{- include "nodewake.role" (merge (dict "rules" (include "nodewake.autoscaler.clusterRules" .) "clusterScoped" true) $autoscaler) }}
{{- include "nodewake.role" (merge (dict "rules" (include "nodewake.autoscaler.namespaceRules" .) "namespace" "kube-system") $autoscaler) }}
{{- end }}
