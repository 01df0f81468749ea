{{- if .Values.webhook.enabled }}
{{- $own := .Values.webhook }}
{{- $webhook := dict "root" . "component" "webhook" }}
{{- $named := merge (dict "name" .Release.Name) $webhook }}
{{- $args := list (printf "--listen=:%d" (int $own.port)) (print "--webhook-configuration=" .Release.Name) (print "--certs=" $own.certs) "--shutdown-delay=5s" }}
{{- with $own.issuer.name }}
{{- if ne $own.certs "cert-manager" }}{{ fail "webhook.issuer needs webhook.certs=cert-manager" }}{{ end }}
{{- $args = concat $args (list (print "--issuer=" .) (print "--issuer-kind=" $own.issuer.kind) (print "--issuer-group=" $own.issuer.group)) }}
{{- end -}}
# The webhook writes the entries once it can serve, so an install blocks no pod.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
{{ include "nodewake.metadata" (merge (dict "clusterScoped" true) $named) }}
---
apiVersion: v1
kind: Service
{{ include "nodewake.metadata" $named }}
spec:
  selector: {{- include "nodewake.selector" $webhook | nindent 4 }}
  ports:
    - {name: https, port: 443, targetPort: https}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "nodewake.metadata" $webhook }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "nodewake.selector" $webhook | nindent 6 }}
{{- include "nodewake.command" (merge (dict "args" $args "ports" (dict "https" $own.port)) $webhook) }}
{{- end }}
