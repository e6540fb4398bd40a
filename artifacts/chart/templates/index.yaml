{{- if (.Values.index).enabled }}
{{- $workers := list (dict "kind" "ServiceAccount" "name" "fleetlens-index" "namespace" .Release.Namespace) }}
{{- /* The pods have a name of their own, or the server's Service would select them. */}}
{{- $pods := dict "app.kubernetes.io/name" "fleetlens-index" }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: fleetlens-index
  {{- include "fleetlens.metadata" . | nindent 2 }}
  {{- with (.Values.credentialProviders).serviceAccountAnnotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fleetlens-index
  labels:
    {{- include "fleetlens.labels" . | nindent 4 }}
rules:
  - apiGroups: [fleetlens.io]
    resources: [clusters, resourceregistries]
    verbs: [list, watch]
  - apiGroups: [search.fleetlens.io]
    resources: [relays/proxy] # to reach members through the leader, which has their agents' tunnels
    verbs: [get]
{{- include "fleetlens.binding" (dict "name" "fleetlens-index" "subjects" $workers) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: fleetlens-index
  {{- include "fleetlens.metadata" . | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [list, watch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list, create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: fleetlens-index
  {{- include "fleetlens.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: fleetlens-index}
subjects:
  {{- toYaml $workers | nindent 2 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: fleetlens-index
  {{- include "fleetlens.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.index.replicas }}
  selector:
    matchLabels:
      {{- toYaml $pods | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (deepCopy $pods) .Values.podLabels | toYaml | nindent 8 }}
      {{- with include "fleetlens.podAnnotations" . }}
      annotations:
        {{- nindent 8 . }}
      {{- end }}
    spec:
      serviceAccountName: fleetlens-index
      securityContext:
        {{- include "fleetlens.podSecurityContext" (dict "root" .) | nindent 8 }}
      {{- range $key := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $key }}
      {{- dict $key . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- with (.Values.credentialProviders).initContainers }}
      initContainers:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
        - name: index
          image: {{ .Values.image | quote }}
          imagePullPolicy: {{ .Values.imagePullPolicy }}
          args:
            - index
            - --namespace={{ .Release.Namespace }}
            - --bind-address=0.0.0.0
            - --health-port=8081
            - --shards={{ .Values.index.shards }}
            {{- if (.Values.credentialProviders).providers }}
            - --clusterprofile-provider-file=/credential-providers/providers.json
            {{- end }}
            {{- range .Values.index.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: health, containerPort: 8081}
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /livez, port: health}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            {{- toYaml .Values.index.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          {{- with include "fleetlens.providerMounts" . | trim }}
          volumeMounts:
            {{- nindent 12 . }}
          {{- end }}
      {{- with include "fleetlens.providerVolumes" . | trim }}
      volumes:
        {{- nindent 8 . }}
      {{- end }}
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: fleetlens-index
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (include "fleetlens.labels" . | fromYaml) .Values.serviceMonitor.labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- toYaml $pods | nindent 6 }}
  podMetricsEndpoints:
    - port: health
{{- end }}
{{- end }}
