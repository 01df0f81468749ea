{{- if .Values.serviceMonitor.enabled }}
{{- $metrics := dict "root" . "component" "metrics" }}
---
apiVersion: v1
kind: Service
{{ include "nodewake.metadata" $metrics }}
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/instance: {{ .Release.Name | quote }}
    app.kubernetes.io/name: nodewake
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "nodewake.metadata" (dict "root" . "name" .Release.Name "labels" .Values.serviceMonitor.labels) }}
spec:
  selector:
    matchLabels: {{- include "nodewake.selector" $metrics | nindent 6 }}
  endpoints:
    - port: metrics
{{- end }}

{{- if .Values.alerts.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "nodewake.metadata" (dict "root" . "name" .Release.Name "labels" .Values.alerts.labels) }}
spec:
  groups:
    {{- /* A group named nodewake-COMPONENT goes with that component. */}}
    {{- range (.Files.Get "files/alerts.yaml" | fromYaml).groups }}
    {{- if dig (trimPrefix "nodewake-" .name) "enabled" true $.Values.AsMap }}
    {{- list . | toYaml | nindent 4 }}
    {{- end }}
    {{- end }}
{{- end }}
