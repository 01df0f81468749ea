{{- $fixed := dict "apiVersion" "nodewake.io/v1alpha1" "kind" "Config" "cluster" .Values.cluster "mode" .Values.mode }}
{{- range $key, $want := $fixed }}
{{- $given := get $.Values.config $key }}
{{- if and $given (ne $given $want) }}
{{- fail (printf "config.%s is %q but the chart's %s is %q: make them agree, or leave config.%s out" $key $given $key $want $key) }}
{{- end }}
{{- end -}}
apiVersion: v1
kind: ConfigMap
{{ include "nodewake.metadata" (dict "root" . "name" (print .Release.Name "-config")) }}
data:
  config.yaml: |
    {{- merge $fixed .Values.config | toYaml | nindent 4 }}
