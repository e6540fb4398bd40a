{{- /* Defaults are repeated here, since helm upgrade --reuse-values brings none for a value that is new. */}}
{{- if (.Values.podPlugins).enabled }}
# The server fills this in. It is made here so that the server needs no right to create Secrets.
apiVersion: v1
kind: Secret
metadata:
  name: fleetlens-webhook
  {{- include "fleetlens.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: fleetlens-webhook
  {{- include "fleetlens.metadata" . | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [fleetlens-webhook]
    verbs: [update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: fleetlens-webhook
  {{- include "fleetlens.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: fleetlens-webhook}
subjects:
  - {kind: ServiceAccount, name: fleetlens, namespace: {{ .Release.Namespace | quote }}}
---
# A Service of its own, so that only the webhook's port is reached from outside.
{{- $service := .Values.podPlugins.service | default dict }}
apiVersion: v1
kind: Service
metadata:
  name: fleetlens-webhook
  {{- include "fleetlens.metadata" . | nindent 2 }}
  {{- with $service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ $service.type | default "LoadBalancer" }}
  {{- with $service.loadBalancerSourceRanges }}
  loadBalancerSourceRanges: {{ toJson . }}
  {{- end }}
  selector:
    {{- include "fleetlens.serviceSelector" . | nindent 4 }}
  ports:
    - name: webhook
      port: {{ $service.port | default 443 }}
      targetPort: webhook
      {{- with $service.nodePort }}
      nodePort: {{ . }}
      {{- end }}
{{- end }}
