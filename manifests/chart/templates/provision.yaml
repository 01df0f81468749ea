{{- define "nodewake.provision.namespaceRules" }}
{{- include "nodewake.leaderRules" (dict "lease" "nodewake-provision" "configMap" "nodewake-provision") }}
- apiGroups: [""]
  resources: [events]
  verbs: [create]
{{- end }}

{{- if .Values.provision.enabled }}
{{- if not .Values.sync.enabled }}
{{- fail "provision.enabled needs sync.enabled: the syncer keeps the tags of provisioned groups true" }}
{{- end }}
{{- $provision := dict "root" . "component" "provision" }}
{{- $args := list (printf "--node-group-quota=%d" (int .Values.provision.nodeGroupQuota)) (printf "--prune=%t" .Values.provision.prune) }}
{{- include "nodewake.loop" (merge (dict "args" $args) $provision) }}
{{- include "nodewake.role" (merge (dict "rules" (include "nodewake.snapshotRules" .) "clusterScoped" true) $provision) }}
{{- include "nodewake.role" (merge (dict "rules" (include "nodewake.provision.namespaceRules" .)) $provision) }}
{{- end }}
