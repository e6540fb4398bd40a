{{- if (.Values.virtualNodes).enabled }}
{{- $server := list (dict "kind" "ServiceAccount" "name" "fleetlens" "namespace" .Release.Namespace) -}}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: fleetlens-virtual-nodes
  labels:
    {{- include "fleetlens.labels" . | nindent 4 }}
  {{- if .Values.certManager.enabled }}
  annotations:
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/fleetlens
  {{- end }}
webhooks:
  - name: virtualnodes.fleetlens.io
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    reinvocationPolicy: IfNeeded
    clientConfig:
      # Whoever issues the certificate fills in caBundle.
      service: {name: fleetlens, namespace: {{ .Release.Namespace | quote }}, port: {{ .Values.servicePort }}, path: /admit/virtualnodes}
    rules:
      - {apiGroups: [fleetlens.io], apiVersions: [v1alpha1], resources: [virtualnodes], operations: [CREATE, UPDATE], scope: Cluster}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fleetlens-virtual-nodes
  labels:
    {{- include "fleetlens.labels" . | nindent 4 }}
rules:
  - apiGroups: [fleetlens.io]
    resources: [virtualnodes]
    verbs: [list, watch, patch] # patch is for the finalizer
  - apiGroups: [fleetlens.io]
    resources: [virtualnodes/status]
    verbs: [update]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, delete]
  - apiGroups: [""]
    resources: [nodes/status, pods/status]
    verbs: [update]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  {{- if not .Values.certManager.enabled }}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [fleetlens-virtual-nodes]
    verbs: [get, update]
  {{- end }}
{{- include "fleetlens.binding" (dict "name" "fleetlens-virtual-nodes" "subjects" $server) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: fleetlens-virtual-nodes
  namespace: kube-node-lease
  labels:
    {{- include "fleetlens.labels" . | nindent 4 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: fleetlens-virtual-nodes
  namespace: kube-node-lease
  labels:
    {{- include "fleetlens.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: fleetlens-virtual-nodes}
subjects:
  {{- toYaml $server | nindent 2 }}
{{- end }}
