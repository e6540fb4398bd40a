{{- $server := list (dict "kind" "ServiceAccount" "name" "fleetlens" "namespace" .Release.Namespace) -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: fleetlens
  {{- include "fleetlens.metadata" . | nindent 2 }}
  {{- with (.Values.credentialProviders).serviceAccountAnnotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fleetlens-server
  labels:
    {{- include "fleetlens.labels" . | nindent 4 }}
rules:
  - apiGroups: [fleetlens.io]
    resources: [clusters, resourceregistries, scopes]
    verbs: [get, list, watch]
  - apiGroups: [fleetlens.io]
    resources: [clusters/status, resourceregistries/status, scopes/status]
    verbs: [update]
  - apiGroups: [search.fleetlens.io]
    resources: [relays/proxy] # to reach members through the leader, which has their agents' tunnels
    verbs: [get]
  {{- if not .Values.certManager.enabled }}
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    resourceNames: [v1alpha1.search.fleetlens.io]
    verbs: [get, patch]
  {{- end }}
{{- include "fleetlens.binding" (dict "name" "fleetlens-server" "subjects" $server) }}
{{- include "fleetlens.binding" (dict "name" "fleetlens-auth-delegator" "role" "system:auth-delegator" "subjects" $server) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: fleetlens-server
  {{- include "fleetlens.metadata" . | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [fleetlens]
    verbs: [get, watch, update]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create] # which RBAC cannot limit to a name
  {{- if not .Values.certManager.enabled }}
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ include "fleetlens.certificateSecret" . }}]
    verbs: [update]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: fleetlens-server
  {{- include "fleetlens.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: fleetlens-server}
subjects:
  {{- toYaml $server | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: fleetlens-authentication-reader
  namespace: kube-system
  labels:
    {{- include "fleetlens.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: extension-apiserver-authentication-reader}
subjects:
  {{- toYaml $server | nindent 2 }}
