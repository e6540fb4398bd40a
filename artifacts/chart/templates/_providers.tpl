{{/*
The file of credential plugins is an annotation of the pod, and not a ConfigMap. So only someone who may change the
pod can name a command, and a change to the file restarts the pods, which read it once.
*/}}

{{- define "fleetlens.podAnnotations" -}}
{{- $annotations := deepCopy (.Values.podAnnotations | default dict) }}
{{- with (.Values.credentialProviders).providers }}
{{- $_ := set $annotations "fleetlens.io/credential-providers" (dict "providers" . | toJson) }}
{{- end }}
{{- with $annotations }}{{ toYaml . }}{{ end }}
{{- end }}

{{- define "fleetlens.providerVolumes" -}}
{{- if (.Values.credentialProviders).providers -}}
- name: credential-providers
  downwardAPI:
    items:
      - path: providers.json
        fieldRef: {fieldPath: "metadata.annotations['fleetlens.io/credential-providers']"}
{{ end }}
{{- with (.Values.credentialProviders).volumes }}{{ toYaml . }}{{ end }}
{{- end }}

{{- define "fleetlens.providerMounts" -}}
{{- if (.Values.credentialProviders).providers -}}
- {name: credential-providers, mountPath: /credential-providers, readOnly: true}
{{ end }}
{{- with (.Values.credentialProviders).volumeMounts }}{{ toYaml . }}{{ end }}
{{- end }}
