{{- define "nodewake.sync.clusterRules" }}
- apiGroups: [""]
  resources: [nodes]
  verbs: [list, watch]
- apiGroups: [apps]
  resources: [daemonsets]
  verbs: [list, watch]
{{- end }}

{{- if .Values.sync.enabled }}
{{- $sync := dict "root" . "component" "sync" }}
{{- $leader := include "nodewake.leaderRules" (dict "lease" "nodewake-sync" "configMap" "nodewake-inventory") }}
{{- include "nodewake.loop" $sync }}
{{- include "nodewake.role" (merge (dict "rules" (include "nodewake.sync.clusterRules" .) "clusterScoped" true) $sync) }}
{{- include "nodewake.role" (merge (dict "rules" $leader) $sync) }}
{{- end }}
