{{- if include "nodewake.steers" . }}
{{- $class := include "nodewake.standInClass" . }}
# The autoscaler gives coming nodes to pods in order of priority, so stand-ins need the highest.
# Deleting this class deletes every stand-in.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
{{ include "nodewake.metadata" (dict "root" . "name" $class "clusterScoped" true) }}
value: 1000000000
preemptionPolicy: Never
description: For nodewake's stand-ins, which ask Cluster Autoscaler for a node and never run.
{{- $policy := dict "root" . "component" "stand-in-priority" "clusterScoped" true }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "nodewake.metadata" $policy }}
spec:
  # This policy sees every new pod, and must never be the reason why an ordinary one is refused.
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  validations:
    - expression: >-
        object.spec.?priorityClassName.orValue("") != "{{ $class }}" ||
        object.spec.schedulerName == "{{ include "nodewake.standInScheduler" . }}"
      message: this PriorityClass is only for nodewake's stand-ins
      reason: Forbidden
{{- include "nodewake.policyBinding" $policy }}
{{- end }}
