{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: fleetlens
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (include "fleetlens.labels" . | fromYaml) .Values.serviceMonitor.labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "fleetlens.labels" . | nindent 6 }}
  endpoints:
    - port: health
      scheme: https
      bearerTokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
      tlsConfig:
        serverName: {{ include "fleetlens.serverName" . }}
        ca:
          secret: {name: {{ include "fleetlens.certificateSecret" . }}, key: ca.crt}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fleetlens-metrics
  labels:
    {{- include "fleetlens.labels" . | nindent 4 }}
rules:
  - nonResourceURLs: [/metrics]
    verbs: [get]
{{- include "fleetlens.binding" (dict "name" "fleetlens-metrics" "subjects" .Values.serviceMonitor.readers) }}
{{- end }}
