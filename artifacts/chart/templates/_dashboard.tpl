{{/* The dashboard's values as JSON. It has defaults of its own, since helm upgrade --reuse-values brings none for a value that is new. */}}
{{- define "fleetlens.dashboard" -}}
{{- $defaults := dict "replicas" 2 "ingress" (dict) "podLabels" (dict) "resources" (dict "requests" (dict "cpu" "20m" "memory" "64Mi"))
  "oidc" (dict "usernameClaim" "email")
  "impersonation" (dict "usernamePrefix" "oidc:" "groupsClaim" "groups" "groupsPrefix" "oidc:")
  "sessions" (dict "lifetime" "12h" "createNamespace" true) }}
{{- $values := mergeOverwrite $defaults (deepCopy .Values.dashboard) }}
{{- $namespace := $values.sessions.namespace | default (print .Release.Namespace "-sessions") }}
{{- if or (eq $namespace .Release.Namespace "default") (hasPrefix "kube-" $namespace) }}
  {{- fail (printf "the dashboard can read every Secret in dashboard.sessions.namespace, so that cannot be %s: name one for the sessions alone" $namespace) }}
{{- end }}
{{- $_ := set $values.sessions "namespace" $namespace }}
{{- toJson $values }}
{{- end }}
