{{- if (.Values.dashboard).enabled }}
{{- $values := include "fleetlens.dashboard" . | fromJson }}
{{- $url := $values.url }}
{{- /* The pods have a name of their own, or the server's Service would select them. */}}
{{- $pods := dict "app.kubernetes.io/name" "fleetlens-dashboard" }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: fleetlens-dashboard
  {{- include "fleetlens.metadata" . | nindent 2 }}
spec:
  replicas: {{ $values.replicas }}
  selector:
    matchLabels:
      {{- toYaml $pods | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (deepCopy $pods) $values.podLabels | toYaml | nindent 8 }}
      {{- with $values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: fleetlens-dashboard
      # Time for the delay below, the last requests, and a renewal that has begun.
      terminationGracePeriodSeconds: 45
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {{ toJson $pods }}}
      securityContext:
        {{- include "fleetlens.podSecurityContext" (dict "root" .) | nindent 8 }}
      {{- range $key := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $key }}
      {{- dict $key . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      containers:
        - name: dashboard
          image: {{ .Values.image | quote }}
          imagePullPolicy: {{ .Values.imagePullPolicy }}
          args:
            - ui
            - --bind-address=0.0.0.0
            - --port=7410
            - --shutdown-delay-duration=5s # for the Service to stop sending connections
            - {{ print "--url=" $url | quote }}
            - --session-namespace={{ $values.sessions.namespace }}
            - --session-lifetime={{ $values.sessions.lifetime }}
            {{- with $values.oidc }}
            - {{ print "--oidc-issuer-url=" .issuerURL | quote }}
            - {{ print "--oidc-client-id=" .clientID | quote }}
            - --oidc-client-secret-file=/oidc/clientSecret
            - {{ print "--oidc-username-claim=" .usernameClaim | quote }}
            {{- if .privateCA }}
            - --oidc-ca-file=/oidc/ca.crt
            {{- end }}
            {{- end }}
            {{- with $values.impersonation }}
            {{- if .enabled }}
            - --impersonate
            - {{ print "--oidc-username-prefix=" .usernamePrefix | quote }}
            - {{ print "--oidc-groups-claim=" .groupsClaim | quote }}
            - {{ print "--oidc-groups-prefix=" .groupsPrefix | quote }}
            {{- end }}
            {{- end }}
            {{- with $values.scope }}
            - --scope={{ . }}
            {{- end }}
            {{- range $values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: http, containerPort: 7410}
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            {{- toYaml $values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: oidc, mountPath: /oidc, readOnly: true}
      volumes:
        - name: oidc
          secret:
            secretName: {{ $values.oidc.existingSecret | quote }}
            items:
              - {key: clientSecret, path: clientSecret}
              {{- if $values.oidc.privateCA }}
              - {key: ca.crt, path: ca.crt}
              {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: fleetlens-dashboard
  {{- include "fleetlens.metadata" . | nindent 2 }}
spec:
  selector:
    {{- toYaml $pods | nindent 4 }}
  ports:
    - {name: http, port: 80, targetPort: http}
{{- if gt (int $values.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: fleetlens-dashboard
  {{- include "fleetlens.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- toYaml $pods | nindent 6 }}
{{- end }}
{{- if $values.ingress.enabled }}
{{- $host := (urlParse $url).hostname | lower }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: fleetlens-dashboard
  {{- include "fleetlens.metadata" . | nindent 2 }}
  {{- with $values.ingress.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- with $values.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  tls:
    - hosts: [{{ quote $host }}]
      {{- with $values.ingress.tlsSecretName }}
      secretName: {{ quote . }}
      {{- end }}
  rules:
    - host: {{ quote $host }}
      http:
        paths:
          - {path: /, pathType: Prefix, backend: {service: {name: fleetlens-dashboard, port: {name: http}}}}
{{- end }}
{{- end }}
