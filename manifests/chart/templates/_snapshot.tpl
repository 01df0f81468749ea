{{/* Rules to read what the syncer and the provisioner decide by. */}}
{{- define "nodewake.snapshotRules" }}
- apiGroups: [""]
  resources: [namespaces, nodes, persistentvolumeclaims, persistentvolumes, pods]
  verbs: [list, watch]
- apiGroups: [storage.k8s.io]
  resources: [storageclasses]
  verbs: [list, watch]
- apiGroups: [resource.k8s.io]
  resources: [resourceclaims, resourceclaimtemplates]
  verbs: [list, watch]
# Deployments show the autoscaler's flags.
- apiGroups: [apps]
  resources: [daemonsets, deployments]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [cluster-autoscaler-status]
  verbs: [list, watch]
{{- end }}
