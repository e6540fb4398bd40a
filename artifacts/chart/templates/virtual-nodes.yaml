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
{{- if semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version }}
---
# This narrows the rights above where RBAC cannot. A webhook that could be aimed at any resource would own the host.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: fleetlens-virtual-nodes
  labels:
    {{- include "fleetlens.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [nodes, nodes/status], operations: [CREATE, UPDATE, DELETE]}
      - {apiGroups: [admissionregistration.k8s.io], apiVersions: [v1], resources: [mutatingwebhookconfigurations], operations: [UPDATE]}
  matchConditions:
    - name: server
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:fleetlens'
  variables:
    - name: states
      expression: "[dyn(object), dyn(oldObject)].filter(state, state != null)"
  validations:
    - message: Fleetlens may write only the Nodes of VirtualNodes
      reason: Forbidden
      expression: >-
        request.resource.resource != 'nodes' ||
        variables.states.all(node, has(node.metadata.annotations) && 'fleetlens.io/virtual-node-uid' in node.metadata.annotations)
    - message: Fleetlens may not change what its webhook is called for, or where
      reason: Forbidden
      expression: >-
        request.resource.resource == 'nodes' ||
        dyn(object).webhooks.map(w, [w.rules, w.clientConfig.service]) == dyn(oldObject).webhooks.map(w, [w.rules, w.clientConfig.service])
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: fleetlens-virtual-nodes
  labels:
    {{- include "fleetlens.labels" . | nindent 4 }}
spec:
  policyName: fleetlens-virtual-nodes
  validationActions: [Deny]
{{- end }}
{{- end }}
