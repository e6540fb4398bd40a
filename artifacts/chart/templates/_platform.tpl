{{/* What depends on the platform, and what an upgrade must therefore leave as it finds it. */}}

{{/* The specs of the server's pods, under "specs". They outlive a StatefulSet that is deleted with --cascade=orphan. */}}
{{- define "fleetlens.runningPods" -}}
{{- $specs := list }}
{{- range (lookup "v1" "Pod" .Release.Namespace "").items }}
  {{- if eq (dig "metadata" "labels" "app.kubernetes.io/name" "" .) "fleetlens" }}
    {{- $specs = append $specs .spec }}
  {{- end }}
{{- end }}
{{- toJson (dict "specs" $specs) }}
{{- end }}

{{/*
The server's port. A private GKE control plane reaches pods on 443 and 10250 only, and 443 would need a privilege.
10250 is no default for other platforms, since it is the kubelet's port: it is taken on EKS Fargate, and in the node's
network. A running release keeps its port, which firewalls and network policies may name. Argo CD and helm template
cannot look that up. Argo CD also cuts "-gke" off the version, but passes the host's API versions.
*/}}
{{- define "fleetlens.port" -}}
{{- $port := 8443 }}
{{- $gke := or (contains "-gke." .Capabilities.KubeVersion.Version) (.Capabilities.APIVersions.Has "networking.gke.io/v1") }}
{{- $others := list (int .Values.healthPort) }}
{{- if (.Values.podPlugins).enabled }}
  {{- $others = append $others (int .Values.podPlugins.port) }}
{{- end }}
{{- if and $gke (not .Values.hostNetwork) (not (has 10250 $others)) }}
  {{- $port = 10250 }}
{{- end }}
{{- $specs := list }}
{{- range $kind := list "Deployment" "StatefulSet" }}
  {{- with lookup "apps/v1" $kind $.Release.Namespace "fleetlens" }}
    {{- $specs = append $specs .spec.template.spec }}
  {{- end }}
{{- end }}
{{- if not (or $specs .Values.port) }}
  {{- $specs = (include "fleetlens.runningPods" . | fromJson).specs }}
{{- end }}
{{- range $specs }}
  {{- range .containers }}
    {{- if eq .name "fleetlens" }}
      {{- range .ports }}
        {{- if eq (.name | default "") "https" }}
          {{- $port = .containerPort }}
        {{- end }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}
{{- $port = .Values.port | default $port | int }}
{{- if and .Values.hostNetwork (eq $port 10250) }}
  {{- fail "with hostNetwork, port 10250 is the kubelet's: set port to another, such as 8443, and open it to the control plane" }}
{{- end }}
{{- if has $port $others }}
  {{- fail (printf "the server's port is %d, so healthPort and podPlugins.port must be others: change them, or set port" $port) }}
{{- end }}
{{- $port }}
{{- end }}

{{/*
Takes the chart as .root, and as .history whether the pod has the history's volume.
OpenShift gives each pod a user and a group from its namespace's range, and refuses a pod that names others, so there
the chart names none.
*/}}
{{- define "fleetlens.podSecurityContext" -}}
{{- $context := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") }}
{{- $nameUser := not (.root.Capabilities.APIVersions.Has "security.openshift.io/v1") }}
{{- if .history }}
  {{- /* Otherwise each mount would open the record's files to the group. */}}
  {{- $_ := set $context "fsGroupChangePolicy" "OnRootMismatch" }}
{{- end }}
{{- if and .history (not $nameUser) }}
  {{- /*
  Only its owner can read a record, so pods that were admitted as 65532 remain that user. A StatefulSet that wants pods
  and has none was refused them. One that is scaled to 0 may have had some.
  */}}
  {{- $specs := (include "fleetlens.runningPods" .root | fromJson).specs }}
  {{- with lookup "apps/v1" "StatefulSet" .root.Release.Namespace "fleetlens" }}
    {{- $specs = list }}
    {{- if or (dig "status" "replicas" 0 .) (not .spec.replicas) }}
      {{- $specs = list .spec.template.spec }}
    {{- end }}
  {{- end }}
  {{- range $specs }}
    {{- $hasRecord := false }}
    {{- range .containers }}
      {{- range .volumeMounts }}
        {{- $hasRecord = or $hasRecord (eq .name "history") }}
      {{- end }}
    {{- end }}
    {{- if and $hasRecord (eq (dig "securityContext" "runAsUser" 0 . | int) 65532) }}
      {{- $nameUser = true }}
    {{- end }}
  {{- end }}
{{- end }}
{{- if $nameUser }}
  {{- $_ := merge $context (dict "runAsUser" 65532 "runAsGroup" 65532) }}
  {{- if .history }}
    {{- $_ := set $context "fsGroup" 65532 }}
  {{- end }}
{{- end }}
{{- range $key, $value := .root.Values.podSecurityContext }}
  {{- $_ := set $context $key $value }}
{{- end }}
{{- toYaml $context }}
{{- end }}
