{{/*
A component is a Deployment with an identity of its own. The helpers take a
dict with `root`, the chart's context, and `component`, its key in the values.
*/}}

{{- define "nodewake.name" -}}
{{ .root.Release.Name }}-{{ .component }}
{{- end }}

{{- define "nodewake.selector" -}}
app.kubernetes.io/name: {{ .app | default "nodewake" }}
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
{{- with .component }}
app.kubernetes.io/component: {{ . }}
{{- end }}
{{- end }}

{{/* An object's metadata. `name` and `namespace` replace the usual ones, and `labels` adds to them. */}}
{{- define "nodewake.metadata" -}}
metadata:
  name: {{ .name | default (include "nodewake.name" .) | quote }}
  {{- if not .clusterScoped }}
  namespace: {{ .namespace | default .root.Release.Namespace | quote }}
  {{- end }}
  labels:
    {{- merge (include "nodewake.selector" . | fromYaml) (.labels | default dict) | toYaml | nindent 4 }}
{{- end }}

{{/* An image reference from `image`, with `tag` where that names none. */}}
{{- define "nodewake.image" -}}
{{ .image.repository }}{{ with .image.digest }}@{{ . }}{{ else }}:{{ .image.tag | default .tag }}{{ end }}
{{- end }}

{{/* Grants the component `rules`, in one namespace or with `clusterScoped` in all. */}}
{{- define "nodewake.role" }}
{{- $kind := ternary "ClusterRole" "Role" (.clusterScoped | default false) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
{{ include "nodewake.metadata" . }}
rules:
  {{- trim .rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
{{ include "nodewake.metadata" . }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ include "nodewake.name" . | quote }}
subjects:
  - kind: ServiceAccount
    name: {{ include "nodewake.name" . | quote }}
    namespace: {{ .root.Release.Namespace | quote }}
{{- end }}

{{/* Rules to hold the Lease `lease` and keep the ConfigMap `configMap`. RBAC cannot limit `create` by name. */}}
{{- define "nodewake.leaderRules" }}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [{{ .lease }}]
  verbs: [get, update]
- apiGroups: [""]
  resources: [configmaps]
  verbs: [create]
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [{{ .configMap }}]
  verbs: [get, update]
{{- end }}

{{/* Enforces the ValidatingAdmissionPolicy that has the component's name. */}}
{{- define "nodewake.policyBinding" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "nodewake.metadata" . }}
spec:
  policyName: {{ include "nodewake.name" . | quote }}
  validationActions: [Deny]
{{- end }}
