{{- if (.Values.dashboard).enabled }}
{{- /* The account has no right in its own namespace, which holds the members' Secrets and the servers' Lease. */}}
{{- $values := include "fleetlens.dashboard" . | fromJson }}
{{- $account := list (dict "kind" "ServiceAccount" "name" "fleetlens-dashboard" "namespace" .Release.Namespace) }}
{{- if $values.sessions.createNamespace }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ $values.sessions.namespace | quote }}
  labels:
    {{- include "fleetlens.labels" . | nindent 4 }}
---
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: fleetlens-dashboard
  {{- include "fleetlens.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fleetlens-dashboard
  labels:
    {{- include "fleetlens.labels" . | nindent 4 }}
rules:
  - apiGroups: [fleetlens.io]
    resources: [scopes]
    verbs: [list]
  {{- with $values.impersonation }}
  {{- if .enabled }}
  - apiGroups: [search.fleetlens.io]
    resources: [impersonating/proxy]
    resourceNames: [{{ quote .usernamePrefix }}]
    verbs: [get, create, update, patch, delete]
  # The host takes these names literally. Only the Fleetlens server reads the star as the rest of a name.
  - apiGroups: [""]
    resources: [users]
    resourceNames: [{{ print .usernamePrefix "*" | quote }}]
    verbs: [impersonate]
  {{- if .groupsClaim }}
  - apiGroups: [""]
    resources: [groups]
    resourceNames: [{{ print .groupsPrefix "*" | quote }}]
    verbs: [impersonate]
  {{- end }}
  {{- end }}
  {{- end }}
{{- include "fleetlens.binding" (dict "name" "fleetlens-dashboard" "subjects" $account) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: fleetlens-dashboard
  namespace: {{ $values.sessions.namespace | quote }}
  labels:
    {{- include "fleetlens.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, create, update, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: fleetlens-dashboard
  namespace: {{ $values.sessions.namespace | quote }}
  labels:
    {{- include "fleetlens.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: fleetlens-dashboard}
subjects:
  {{- toYaml $account | nindent 2 }}
{{- end }}
