apiVersion: apps/v1
kind: Deployment
metadata:
  name: fleetlens
  {{- include "fleetlens.metadata" . | nindent 2 }}
spec:
  replicas: {{ include "fleetlens.replicas" . }}
  strategy:
    {{- include "fleetlens.strategy" . | nindent 4 }}
  selector:
    matchLabels:
      {{- include "fleetlens.labels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "fleetlens.serviceSelector" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: fleetlens
      # Time for the delay below, a handover, and a minute for the last requests.
      terminationGracePeriodSeconds: 80
      {{- include "fleetlens.spreading" . | nindent 6 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      {{- range $key := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $key }}
      {{- dict $key . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      containers:
        - name: fleetlens
          image: {{ .Values.image | quote }}
          imagePullPolicy: {{ .Values.imagePullPolicy }}
          args:
            - serve
            - --namespace={{ .Release.Namespace }}
            - --secure-port={{ .Values.port }}
            - --health-port={{ include "fleetlens.healthPort" . }}
            - --leader-elect
            - --advertise-address=$(POD_IP)
            - --shutdown-delay-duration=5s # for the Service to stop sending connections
            {{- if .Values.certManager.enabled }}
            - --tls-cert-file=/tls/tls.crt
            - --tls-private-key-file=/tls/tls.key
            {{- else }}
            - --certificate-secret={{ include "fleetlens.certificateSecret" . }}
            {{- end }}
            {{- if (.Values.virtualNodes).enabled }}
            - --virtual-nodes
            {{- end }}
            {{- if (.Values.podPlugins).enabled }}
            - --webhook-port={{ .Values.podPlugins.port | default 9443 }}
            - {{ print "--webhook-url=" (required "podPlugins.url must say where members reach the Service fleetlens-webhook" .Values.podPlugins.url) | quote }}
            - --host-port-range={{ .Values.podPlugins.hostPortRange | default "20000-29999" }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
          ports:
            - {name: https, containerPort: {{ .Values.port }}}
            - {name: health, containerPort: {{ include "fleetlens.healthPort" . }}}
            {{- if (.Values.podPlugins).enabled }}
            - {name: webhook, containerPort: {{ .Values.podPlugins.port | default 9443 }}}
            {{- end }}
          readinessProbe:
            httpGet: {path: /readyz, port: health, scheme: HTTPS}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 10
          livenessProbe:
            httpGet: {path: /livez, port: health, scheme: HTTPS}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          {{- if .Values.certManager.enabled }}
          volumeMounts:
            - {name: tls, mountPath: /tls, readOnly: true}
      volumes:
        - name: tls
          secret: {secretName: {{ include "fleetlens.certificateSecret" . }}}
          {{- end }}
