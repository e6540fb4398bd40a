{{/* Names are fixed, since a host has room for one APIService of a group, and so for one release. */}}

{{- define "fleetlens.labels" -}}
app.kubernetes.io/name: fleetlens
{{- end }}

{{- define "fleetlens.metadata" -}}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "fleetlens.labels" . | nindent 2 }}
{{- end }}

{{- define "fleetlens.serverName" -}}
fleetlens.{{ .Release.Namespace }}.svc
{{- end }}

{{- define "fleetlens.certificateSecret" -}}
{{ ternary "fleetlens-tls" "fleetlens-certificate" .Values.certManager.enabled }}
{{- end }}

{{/* Takes a ClusterRole's name and its subjects. */}}
{{- define "fleetlens.binding" -}}
{{- if .subjects }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ .name }}
  labels:
    {{- include "fleetlens.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ .role | default .name | quote }}}
subjects:
  {{- toYaml .subjects | nindent 2 }}
{{- end }}
{{- end }}
