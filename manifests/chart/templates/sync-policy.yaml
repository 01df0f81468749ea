{{- if .Values.sync.enabled }}
{{- $sync := dict "root" . "component" "sync" "clusterScoped" true }}
# RBAC can only let the syncer delete every pod. This policy narrows that to the pods that it may have to replace.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "nodewake.metadata" $sync }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [DELETE]}
  matchConditions:
    - name: by-the-syncer
      expression: request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:{{ include "nodewake.name" $sync }}"
  variables:
    - name: routed
      expression: has(oldObject.metadata.annotations) && "nodewake.io/routed-to" in oldObject.metadata.annotations
    - name: hasNode
      expression: has(oldObject.spec.nodeName) && oldObject.spec.nodeName != ""
  validations:
    - expression: variables.routed && !variables.hasNode
      message: nodewake's syncer may delete only routed pods that have no node
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "nodewake.metadata" $sync }}
spec:
  policyName: {{ include "nodewake.name" $sync | quote }}
  validationActions: [Deny]
{{- end }}
