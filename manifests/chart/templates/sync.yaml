{{- define "nodewake.sync.clusterRules" }}
{{- include "nodewake.snapshotRules" . }}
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
{{- if include "nodewake.steers" . }}
# To hold waiting pods. An admission policy limits the patch to two annotations.
- apiGroups: [""]
  resources: [pods]
  verbs: [patch]
- apiGroups: [scheduling.k8s.io]
  resources: [priorityclasses]
  resourceNames: [{{ include "nodewake.standInClass" . }}]
  verbs: [get]
{{- end }}
{{- end }}

{{- define "nodewake.sync.namespaceRules" }}
{{- include "nodewake.leaderRules" (dict "lease" "nodewake-sync" "configMap" "nodewake-inventory") }}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [nodewake-steering]
  verbs: [get, update]
{{- if include "nodewake.steers" . }}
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
{{- end }}
{{- end }}

{{- if .Values.sync.enabled }}
{{- $sync := dict "root" . "component" "sync" }}
{{- include "nodewake.loop" $sync }}
{{- include "nodewake.role" (merge (dict "rules" (include "nodewake.sync.clusterRules" .) "clusterScoped" true) $sync) }}
{{- include "nodewake.role" (merge (dict "rules" (include "nodewake.sync.namespaceRules" .)) $sync) }}
{{- end }}
