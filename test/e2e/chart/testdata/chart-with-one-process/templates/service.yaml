apiVersion: v1
kind: Service
metadata:
  name: fleetlens
  {{- include "fleetlens.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "fleetlens.labels" . | nindent 4 }}
  ports:
    - {name: https, port: {{ .Values.servicePort }}, targetPort: https}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata:
  name: v1alpha1.search.fleetlens.io
  labels:
    {{- include "fleetlens.labels" . | nindent 4 }}
  {{- if .Values.certManager.enabled }}
  annotations:
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/fleetlens
  {{- end }}
spec:
  # Whoever issues the certificate fills in caBundle.
  group: search.fleetlens.io
  version: v1alpha1
  groupPriorityMinimum: 1000
  versionPriority: 10
  service: {name: fleetlens, namespace: {{ .Release.Namespace | quote }}, port: {{ .Values.servicePort }}}
