{{/* The dashboard's values as JSON. It has defaults of its own, since helm upgrade --reuse-values brings none for a value that is new. */}}
{{- define "fleetlens.dashboard" -}}
{{- $defaults := dict "replicas" 2 "ingress" (dict) "podLabels" (dict) "resources" (dict "requests" (dict "cpu" "20m" "memory" "64Mi"))
  "oidc" (dict "usernameClaim" "email")
  "impersonation" (dict "usernamePrefix" "oidc:" "groupsClaim" "groups" "groupsPrefix" "oidc:")
  "sessions" (dict "lifetime" "12h" "createNamespace" true) }}
{{- $values := mergeOverwrite $defaults (deepCopy .Values.dashboard) }}
{{- $faults := list }}
{{- range $fault, $value := dict
  "dashboard.url must say where browsers reach the dashboard, such as https://fleet.example.com" $values.url
  "dashboard.oidc.issuerURL must name the provider that people sign in at" $values.oidc.issuerURL
  "dashboard.oidc.clientID must be the dashboard's client ID at the provider" $values.oidc.clientID
  "dashboard.oidc.existingSecret must name a Secret with the key clientSecret" $values.oidc.existingSecret }}
  {{- if not $value }}{{ $faults = append $faults $fault }}{{ end }}
{{- end }}
{{- with $faults }}{{ fail (join "\n" .) }}{{ end }}
{{- $namespace := $values.sessions.namespace | default (print .Release.Namespace "-sessions") }}
{{- if or (eq $namespace .Release.Namespace "default") (hasPrefix "kube-" $namespace) }}
  {{- fail (printf "the dashboard can read every Secret in dashboard.sessions.namespace, so that cannot be %s: name one for the sessions alone" $namespace) }}
{{- end }}
{{- $_ := set $values.sessions "namespace" $namespace }}
{{- toJson $values }}
{{- end }}
