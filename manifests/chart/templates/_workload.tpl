{{/*
A component's ServiceAccount and Deployment. `container` is YAML with what is
particular to its one container, `env` is that container's environment,
`annotations` go on its pods, and `config` mounts the config file.
*/}}
{{- define "nodewake.workload" }}
{{- $all := .root.Values }}
{{- $own := index $all .component }}
{{- $selector := include "nodewake.selector" . }}
{{- $role := dict }}
{{- with $own.roleArn }}{{ $role = dict "eks.amazonaws.com/role-arn" . }}{{ end }}
---
apiVersion: v1
kind: ServiceAccount
{{ include "nodewake.metadata" . }}
  {{- with $role }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
---
apiVersion: apps/v1
kind: Deployment
{{ include "nodewake.metadata" . }}
spec:
  replicas: {{ $own.replicas }}
  selector:
    matchLabels: {{- $selector | nindent 6 }}
  strategy:
    {{- /* On the host's network, a new pod may need the old one's ports. */}}
    rollingUpdate: {{ if $own.hostNetwork }}{maxSurge: 0, maxUnavailable: 1}{{ else }}{maxSurge: 1, maxUnavailable: 0}{{ end }}
  template:
    metadata:
      labels: {{- merge (fromYaml $selector) $all.podLabels | toYaml | nindent 8 }}
      {{- /* A pod gets its IAM role when it is created, so a change of role must restart the pods. */}}
      {{- with merge dict $role (.annotations | default dict) $all.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "nodewake.name" . | quote }}
      {{- if $own.hostNetwork }}
      hostNetwork: true
      {{- end }}
      {{- range $field := list "priorityClassName" "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
      {{- with index $all $field }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
        {{- range $key, $otherwise := dict "kubernetes.io/hostname" "DoNotSchedule" "topology.kubernetes.io/zone" "ScheduleAnyway" }}
        - topologyKey: {{ $key }}
          whenUnsatisfiable: {{ $otherwise }}
          maxSkew: 1
          nodeTaintsPolicy: Honor
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels: {{- $selector | nindent 14 }}
        {{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: {{ .component }}
          {{- trim .container | nindent 10 }}
          env: {{- concat .env ($own.env | default list) | toYaml | nindent 12 }}
          resources: {{- toYaml $own.resources | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      {{- if .config }}
          {{- /* Mount the whole directory, because the kubelet never updates a subPath. */}}
          volumeMounts:
            - {name: config, mountPath: /etc/nodewake, readOnly: true}
      volumes:
        - name: config
          configMap:
            name: {{ .root.Release.Name }}-config
      {{- end }}
{{- end }}

{{/* The workload of the nodewake command that has the component's name, with further `args` and `ports`. */}}
{{- define "nodewake.command" }}
{{- $env := list }}
{{- with dig "resources" "limits" "memory" "" (index .root.Values .component) }}
{{- $env = list (dict "name" "GOMEMLIMIT" "value" (include "nodewake.goMemoryLimit" .)) }}
{{- end }}
{{- $container := include "nodewake.container" . }}
{{- include "nodewake.workload" (dict "root" .root "component" .component "config" true "env" $env "container" $container) }}
{{- end }}

{{/* 75% of a memory quantity, in bytes. Go's limit is soft, and does not count the binary or the kernel's socket buffers. */}}
{{- define "nodewake.goMemoryLimit" }}
{{- $units := dict "" 1 "m" 1e-3 "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "Ki" 1024 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776 }}
{{- $unit := regexFind "[A-Za-z]*$" (toString .) }}
{{- $bytes := get $units $unit | required (printf "the memory limit %v has an unusable unit: use Mi or Gi" .) }}
{{- mulf (toString . | trimSuffix $unit) $bytes 0.75 | int64 }}
{{- end }}

{{- define "nodewake.container" }}
{{- $all := .root.Values }}
{{- $metricsPort := (index $all .component).metricsPort | default 8080 | int }}
image: {{ include "nodewake.image" (dict "image" $all.image "tag" .root.Chart.AppVersion) | quote }}
args:
  - {{ .component }}
  - --config=/etc/nodewake/config.yaml
  - --namespace={{ .root.Release.Namespace }}
  - --metrics-listen=:{{ $metricsPort }}
  - --log-format={{ $all.log.format }}
  - --log-level={{ $all.log.level }}
  {{- toYaml .args | nindent 2 }}
ports:
  - {name: metrics, containerPort: {{ $metricsPort }}}
  {{- range $name, $port := .ports }}
  - {name: {{ $name }}, containerPort: {{ int $port }}}
  {{- end }}
readinessProbe:
  httpGet: {path: /readyz, port: metrics}
  periodSeconds: 5
  timeoutSeconds: 3
livenessProbe:
  httpGet: {path: /healthz, port: metrics}
  timeoutSeconds: 3
  failureThreshold: 6
{{- end }}

{{/* A command that works on AWS at intervals, with further `args`. */}}
{{- define "nodewake.loop" }}
{{- $all := .root.Values }}
{{- $interval := (index $all .component).interval }}
{{- $args := list (print "--cluster=" $all.cluster) (print "--region=" $all.region) (print "--interval=" $interval) }}
{{- include "nodewake.command" (dict "root" .root "component" .component "args" (concat $args (.args | default list))) }}
{{- end }}
