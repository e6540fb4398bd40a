apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fleetlens-viewer
  labels:
    {{- include "fleetlens.labels" . | nindent 4 }}
rules:
  # It is the scope that refuses writes. An exec can be a get, and kubectl auth can-i is a create.
  - apiGroups: [search.fleetlens.io]
    resources: [proxying/proxy]
    resourceNames: [view]
    verbs: [get, create]
  - apiGroups: [search.fleetlens.io]
    resources: [members]
    verbs: [get, list, watch]
  - apiGroups: [search.fleetlens.io]
    resources: [queries]
    verbs: [create]
{{- include "fleetlens.binding" (dict "name" "fleetlens-viewer" "subjects" .Values.viewers) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fleetlens-operator
  labels:
    {{- include "fleetlens.labels" . | nindent 4 }}
rules:
  - apiGroups: [search.fleetlens.io]
    resources: [proxying/proxy]
    verbs: [get, create, update, patch, delete]
  - apiGroups: [search.fleetlens.io]
    resources: [members]
    verbs: [get, list, watch]
  - apiGroups: [search.fleetlens.io]
    resources: [queries, nodepatches]
    verbs: [create]
  - apiGroups: [fleetlens.io]
    resources: [clusters, resourceregistries, scopes, virtualnodes]
    verbs: [get, list, watch]
{{- include "fleetlens.binding" (dict "name" "fleetlens-operator" "subjects" .Values.operators) }}
