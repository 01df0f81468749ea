{{- define "nodewake.sync.clusterRules" }}
{{- include "nodewake.snapshotRules" . }}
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
{{- end }}

{{- if .Values.sync.enabled }}
{{- $sync := dict "root" . "component" "sync" }}
{{- $leader := include "nodewake.leaderRules" (dict "lease" "nodewake-sync" "configMap" "nodewake-inventory") }}
{{- include "nodewake.loop" $sync }}
{{- include "nodewake.role" (merge (dict "rules" (include "nodewake.sync.clusterRules" .) "clusterScoped" true) $sync) }}
{{- include "nodewake.role" (merge (dict "rules" $leader) $sync) }}
{{- end }}
