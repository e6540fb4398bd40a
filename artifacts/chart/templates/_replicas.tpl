{{/* These have defaults of their own, since helm upgrade --reuse-values brings none for a value that is new. */}}

{{- define "fleetlens.replicas" -}}
{{ .Values.replicas | default 2 }}
{{- end }}

{{- define "fleetlens.healthPort" -}}
{{ .Values.healthPort | default (first (without (list 8081 8082 8083 8084) (include "fleetlens.port" . | int) (int .Values.servicePort) (int (.Values.podPlugins).port))) }}
{{- end }}

{{/* A pod that takes no part in the election numbers its own versions, so it must get no connection. */}}
{{- define "fleetlens.serviceSelector" -}}
{{ include "fleetlens.labels" . }}
fleetlens.io/elects: "true"
{{- end }}

{{/* Such a pod must also be gone before the first leader starts, since it keeps the connections that it has. */}}
{{- define "fleetlens.strategy" -}}
{{- $running := lookup "apps/v1" "Deployment" .Release.Namespace "fleetlens" }}
{{- if and $running (not (hasKey $running.spec.template.metadata.labels "fleetlens.io/elects")) -}}
type: Recreate
{{- else -}}
type: RollingUpdate
rollingUpdate:
  {{- .Values.rollingUpdate | default (dict "maxSurge" 1 "maxUnavailable" 0) | toYaml | nindent 2 }}
{{- end }}
{{- end }}

{{/* Zones are no second constraint, since the scheduler spreads nothing over nodes that lack one of the keys. */}}
{{- define "fleetlens.spreading" -}}
{{- $replicas := dict "matchLabels" (include "fleetlens.serviceSelector" . | fromYaml) }}
{{- with .Values.topologySpreadConstraints -}}
topologySpreadConstraints:
  {{- toYaml . | nindent 2 }}
{{- else -}}
topologySpreadConstraints:
  - topologyKey: kubernetes.io/hostname
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
    matchLabelKeys: [pod-template-hash]
    labelSelector: {{ toJson $replicas }}
{{- if not .Values.affinity }}
affinity:
  podAntiAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 100
        podAffinityTerm:
          topologyKey: topology.kubernetes.io/zone
          labelSelector: {{ toJson $replicas }}
{{- end }}
{{- end }}
{{- end }}
