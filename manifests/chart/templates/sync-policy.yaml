{{/* The policy named `component`, which applies only to the syncer. The template nodewake.policy.COMPONENT has its rules. */}}
{{- define "nodewake.sync.policy" }}
{{- $policy := dict "root" .root "component" .component "clusterScoped" true }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "nodewake.metadata" $policy }}
spec:
  failurePolicy: Fail
  matchConditions:
    - name: by-the-syncer
      expression: request.userInfo.username == "system:serviceaccount:{{ .root.Release.Namespace }}:{{ .root.Release.Name }}-sync"
  {{- include (printf "nodewake.policy.%s" .component) .root | trim | nindent 2 }}
{{- include "nodewake.policyBinding" $policy }}
{{- end }}

{{- define "nodewake.policy.sync-delete" }}
matchConstraints:
  resourceRules:
    - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [DELETE]}
variables:
  - name: routed
    expression: has(oldObject.metadata.annotations) && "nodewake.io/routed-to" in oldObject.metadata.annotations
  - name: standIn
    expression: >-
      request.namespace == "{{ .Release.Namespace }}" && oldObject.spec.schedulerName == "{{ include "nodewake.standInScheduler" . }}"
validations:
  - expression: (variables.routed || variables.standIn) && oldObject.spec.?nodeName.orValue("") == ""
    message: nodewake's syncer may delete only routed pods that have no node, and stand-ins
    reason: Forbidden
{{- end }}

{{/* A write to a pod's status can change its labels and annotations too, so the first two rules apply to both. */}}
{{- define "nodewake.policy.sync-update" }}
matchConstraints:
  resourceRules:
    - {apiGroups: [""], apiVersions: [v1], resources: [pods, pods/status], operations: [UPDATE]}
variables:
  - name: hold
    expression: '["cluster-autoscaler.kubernetes.io/pod-scale-up-delay", "nodewake.io/hold"]'
  - name: before
    expression: oldObject.metadata.?annotations.orValue({})
  - name: after
    expression: object.metadata.?annotations.orValue({})
validations:
  - expression: >-
      variables.after.all(key, key in variables.hold || key in variables.before && variables.before[key] == variables.after[key]) &&
      variables.before.all(key, key in variables.hold || key in variables.after)
    message: nodewake's syncer may change no annotation but the two of a hold
    reason: Forbidden
  - expression: >-
      object.spec == oldObject.spec &&
      object.metadata.?labels == oldObject.metadata.?labels &&
      object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
      object.metadata.?finalizers == oldObject.metadata.?finalizers &&
      object.metadata.?generateName == oldObject.metadata.?generateName
    message: nodewake's syncer may change nothing in a pod but the two annotations of a hold
    reason: Forbidden
  # A pod with an address would get the traffic of any Service that selects it.
  - expression: >-
      request.?subResource.orValue("") == "" ||
      object.spec.schedulerName == "{{ include "nodewake.standInScheduler" . }}" && object.status.phase == "Pending" &&
      !has(object.status.podIP) && !has(object.status.podIPs) && !has(object.status.nominatedNodeName) &&
      object.status.?conditions.orValue([]).all(c, c.type == "PodScheduled" && c.status == "False")
    message: nodewake's syncer may change a pod's status only to mark a stand-in unschedulable
    reason: Forbidden
{{- end }}

{{- define "nodewake.policy.sync-create" }}
matchConstraints:
  resourceRules:
    - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
    - {apiGroups: [batch], apiVersions: [v1], resources: [jobs], operations: [CREATE]}
variables:
  - name: isJob
    expression: request.kind.kind == "Job"
  - name: spec
    expression: dyn(object.spec)
  - name: pod
    expression: "variables.isJob ? variables.spec.template.spec : variables.spec"
validations:
  # A ReplicaSet would adopt a pod with its template's hash, and count it as a replica.
  - expression: >-
      object.metadata.name.startsWith("nodewake-stand-in-") && !has(object.metadata.finalizers) &&
      object.metadata.?labels[?"app.kubernetes.io/component"].orValue("") == "stand-in" &&
      !("pod-template-hash" in object.metadata.labels)
    message: nodewake's syncer may create only stand-ins and their owners
    reason: Forbidden
  - expression: >-
      variables.pod.schedulerName == "{{ include "nodewake.standInScheduler" . }}" && !has(variables.pod.nodeName) &&
      variables.pod.?priorityClassName.orValue("") == "{{ include "nodewake.standInClass" . }}"
    message: a stand-in must never run or preempt
    reason: Forbidden
  - expression: >-
      variables.pod.?serviceAccountName.orValue("default") == "default" && !variables.pod.?automountServiceAccountToken.orValue(true) &&
      !has(variables.pod.volumes) && !has(variables.pod.resourceClaims) &&
      !has(variables.pod.hostNetwork) && !has(variables.pod.hostPID) && !has(variables.pod.hostIPC)
    message: a stand-in must have no identity, volume, device claim or access to its host
    reason: Forbidden
  # The image may come from any mirror.
  - expression: >-
      !has(variables.pod.initContainers) && size(variables.pod.containers) == 1 &&
      variables.pod.containers.all(c, c.image.contains("pause") && !has(c.command) && !has(c.args) && !has(c.env) && !has(c.envFrom) &&
      !has(c.lifecycle) && !c.?securityContext.?allowPrivilegeEscalation.orValue(true))
    message: a stand-in must have only an unprivileged pause container, with no command or environment
    reason: Forbidden
  - expression: >-
      variables.isJob || has(object.metadata.ownerReferences) &&
      object.metadata.ownerReferences.all(o, o.kind == "Job" && o.name.startsWith("nodewake-stand-in-") && !has(o.controller))
    message: a stand-in must have an owner that ends its life
    reason: Forbidden
  # With a selector of its own, a Job could adopt other pods and delete them.
  - expression: >-
      !variables.isJob ||
      variables.spec.?completions.orValue(1) == 0 && variables.spec.parallelism == 0 && !variables.spec.?manualSelector.orValue(false) &&
      variables.spec.?ttlSecondsAfterFinished.orValue(121) <= 120 && !variables.spec.suspend && !has(variables.spec.managedBy)
    message: the owner of stand-ins must make no pod, and must end within two minutes
    reason: Forbidden
{{- end }}

{{- /* RBAC cannot narrow the syncer's rights over pods, so these do. They stay while waking is off, which leaves no gap at an upgrade. */}}
{{- if .Values.sync.enabled }}
{{- range list "sync-create" "sync-update" "sync-delete" }}
{{- include "nodewake.sync.policy" (dict "root" $ "component" .) }}
{{- end }}
{{- end }}
