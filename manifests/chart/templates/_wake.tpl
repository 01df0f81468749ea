{{/* "true" if the syncer may steer the autoscaler. */}}
{{- define "nodewake.steers" }}
{{- if and .Values.sync.enabled (eq .Values.mode "enforce") (dig "wake" "enabled" true .Values.config) }}true{{ end }}
{{- end }}

{{- define "nodewake.standInScheduler" }}nodewake-stand-in{{ end }}

{{- define "nodewake.standInClass" }}nodewake-stand-in-{{ .Release.Namespace }}{{ end }}

{{/* The autoscaler's flags for waking and for idleTimeout. They come before extraArgs, which can override them. */}}
{{- define "nodewake.autoscaler.wakeArgs" }}
{{- $extra := join " " .Values.autoscaler.extraArgs }}
{{- /* nodewake does not steer an autoscaler that delays new pods, so that one keeps all of its waits. */}}
{{- if and (include "nodewake.steers" .) (not (regexMatch `--new-pod-scale-up-delay=\S*[1-9]` $extra)) }}
- --bypassed-scheduler-names={{ include "nodewake.standInScheduler" . }}
- --frequent-loops-enabled=true
{{- /* The autoscaler grows one group in each loop. At its default of 5 calls a second, a loop takes almost a second. */}}
- --kube-client-qps=50
- --kube-client-burst=100
{{- /* The autoscaler refuses to start if it has a list of allowed schedulers that lacks a bypassed one. */}}
{{- if regexMatch `--allowed-scheduler-names=\S` $extra }}
- --allowed-scheduler-names={{ include "nodewake.standInScheduler" . }}
{{- end }}
{{- end }}
{{- $idleTimeout := false }}
{{- range .Values.config.pools }}{{ if .idleTimeout }}{{ $idleTimeout = true }}{{ end }}{{ end }}
{{- if and $idleTimeout .Values.sync.enabled (eq .Values.mode "enforce") }}
- --scale-down-delay-type-local=true
- --scale-down-delay-after-add=1m
{{- /* A node whose last pod could not be moved is otherwise not looked at again for five minutes. */}}
- --unremovable-node-recheck-timeout=30s
{{- end }}
{{- end }}
