{{- if not .Values.certManager.enabled }}
# The server fills this in. It is made here so that the server needs no right to create Secrets.
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "fleetlens.certificateSecret" . }}
  {{- include "fleetlens.metadata" . | nindent 2 }}
{{- else }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: fleetlens
  {{- include "fleetlens.metadata" . | nindent 2 }}
spec:
  secretName: {{ include "fleetlens.certificateSecret" . }}
  dnsNames: [{{ include "fleetlens.serverName" . }}]
  issuerRef:
    {{- .Values.certManager.issuerRef | default (dict "name" "fleetlens-ca") | toYaml | nindent 4 }}
{{- if not .Values.certManager.issuerRef }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: fleetlens-self-signed
  {{- include "fleetlens.metadata" . | nindent 2 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: fleetlens-ca
  {{- include "fleetlens.metadata" . | nindent 2 }}
spec:
  isCA: true
  commonName: fleetlens-ca
  secretName: fleetlens-ca
  duration: 87600h
  issuerRef: {name: fleetlens-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: fleetlens-ca
  {{- include "fleetlens.metadata" . | nindent 2 }}
spec:
  ca: {secretName: fleetlens-ca}
{{- end }}
{{- end }}
