{{- if gt (include "fleetlens.replicas" . | int) 1 }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: fleetlens
  {{- include "fleetlens.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "fleetlens.serviceSelector" . | nindent 6 }}
{{- end }}
