{{- define "nodewake.webhook.clusterRules" }}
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
  resourceNames: [{{ .Release.Name | quote }}]
  verbs: [get, list, watch, update]
{{- end }}

{{- define "nodewake.webhook.namespaceRules" }}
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
  resourceNames: [{{ .Release.Name }}-tls]
{{- if eq .Values.webhook.certs "self-signed" }}
  verbs: [list, watch, update]
- apiGroups: [""]
  resources: [secrets]
  verbs: [create]
{{- else }}
  verbs: [list, watch]
{{- $resources := ternary "issuers, certificates" "certificates" (empty .Values.webhook.issuer.name) }}
- apiGroups: [cert-manager.io]
  resources: [{{ $resources }}]
  verbs: [create]
- apiGroups: [cert-manager.io]
  resources: [{{ $resources }}]
  resourceNames: [{{ .Release.Name | quote }}, {{ .Release.Name }}-ca, {{ .Release.Name }}-selfsigned]
  verbs: [get, update]
{{- end }}
{{- if include "nodewake.webhook.failsClosed" . }}
# To prove with a dry run that the API server reaches the webhook.
- apiGroups: [""]
  resources: [pods]
  verbs: [create]
{{- end }}
{{- end }}

{{- define "nodewake.webhook.failsClosed" }}
{{- range .Values.config.pools }}{{ if eq (.failurePolicy | default "") "Fail" }}true{{ end }}{{ end }}
{{- end }}

{{- if .Values.webhook.enabled }}
{{- $webhook := dict "root" . "component" "webhook" }}
{{- $clusterWide := merge (dict "clusterScoped" true) $webhook }}
{{- include "nodewake.role" (merge (dict "rules" (include "nodewake.webhook.clusterRules" .)) $clusterWide) }}
{{- include "nodewake.role" (merge (dict "rules" (include "nodewake.webhook.namespaceRules" .)) $webhook) }}
{{- if include "nodewake.webhook.failsClosed" . }}
---
# RBAC cannot grant a dry run alone, and a real pod could take the syncer's identity.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "nodewake.metadata" $clusterWide }}
spec:
  matchConstraints:
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: {{ .Release.Namespace | quote }}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  matchConditions:
    - name: by-the-webhook
      expression: request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:{{ include "nodewake.name" $webhook }}"
  validations:
    - expression: request.dryRun
      message: nodewake's webhook may create pods only as a dry run
{{- include "nodewake.policyBinding" $clusterWide }}
{{- end }}
{{- end }}
