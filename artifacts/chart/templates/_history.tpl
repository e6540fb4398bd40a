{{/* These have defaults of their own, since helm upgrade --reuse-values brings none for a value that is new. */}}

{{- define "fleetlens.historySize" -}}
{{ .Values.history.size | default "10Gi" }}
{{- end }}

{{/* What the default registry caches. Only what is cached for good is recorded, so a history adds to it. */}}
{{- define "fleetlens.resourceSelectors" -}}
{{- $selectors := .Values.defaultRegistry.resourceSelectors }}
{{- if (.Values.history).enabled }}
{{- $usual := list (dict "apiVersion" "v1" "kind" "ConfigMap") (dict "apiVersion" "networking.k8s.io/v1" "kind" "Ingress") }}
{{- $selectors = concat $selectors (dig "resourceSelectors" $usual .Values.history) | uniq }}
{{- end }}
{{- toYaml $selectors }}
{{- end }}

{{/* Takes a quantity, as the schema or an API server has it. */}}
{{- define "fleetlens.bytes" -}}
{{- $units := dict "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "P" 1e15 "Ki" 0x400 "Mi" 0x100000 "Gi" 0x40000000 "Ti" 0x10000000000 "Pi" 0x4000000000000 "m" 1e-3 "" 1 }}
{{- $unit := regexFind "[A-Za-z]*$" . }}
{{- mulf (trimSuffix $unit .) (get $units $unit) | int64 }}
{{- end }}

{{/*
The spec of each replica's claim: a fifth more than the limit, for the file system's own needs, in whole Gi.
A StatefulSet's claim template cannot be changed, so an upgrade keeps it, and checks that the limit fits each volume.
*/}}
{{- define "fleetlens.historyClaim" -}}
{{- $limit := include "fleetlens.historySize" . }}
{{- $needed := printf "%dGi" (divf (mul (include "fleetlens.bytes" $limit) 6) 5 0x40000000 | ceil | int64) }}
{{- $class := .Values.history.storageClassName | default "" }}
{{- $requested := $needed }}
{{- $recreate := printf "kubectl -n %s delete statefulset fleetlens --cascade=orphan" .Release.Namespace }}
{{- with lookup "apps/v1" "StatefulSet" .Release.Namespace "fleetlens" }}
  {{- $running := (first .spec.volumeClaimTemplates).spec }}
  {{- $requested = $running.resources.requests.storage }}
  {{- if ne $class ($running.storageClassName | default "") }}
    {{- fail (printf "history.storageClassName cannot change in a StatefulSet. To use it for new claims, first run: %s" $recreate) }}
  {{- end }}
{{- end }}
{{- range until (include "fleetlens.replicas" . | int) }}
  {{- $name := printf "history-fleetlens-%d" . }}
  {{- $size := $requested }}
  {{- $remedy := $recreate }}
  {{- with lookup "v1" "PersistentVolumeClaim" $.Release.Namespace $name }}
    {{- $size = .spec.resources.requests.storage }}
    {{- $remedy = printf `kubectl -n %s patch pvc %s -p '{"spec":{"resources":{"requests":{"storage":"%s"}}}}'` $.Release.Namespace $name $needed }}
  {{- end }}
  {{- if lt (include "fleetlens.bytes" $size | int64) (include "fleetlens.bytes" $needed | int64) }}
    {{- fail (printf "a history.size of %s needs claims of %s, but %s would have %s. First run: %s" $limit $needed $name $size $remedy) }}
  {{- end }}
{{- end -}}
accessModes: [ReadWriteOnce]
{{- with $class }}
storageClassName: {{ quote . }}
{{- end }}
resources:
  requests: {storage: {{ $requested }}}
{{- end }}
