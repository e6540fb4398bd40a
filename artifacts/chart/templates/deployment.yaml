{{- /* Each replica records into a volume of its own that must outlive its pod, which takes a StatefulSet. */}}
{{- $history := (.Values.history).enabled -}}
apiVersion: apps/v1
kind: {{ if $history }}StatefulSet{{ else }}Deployment{{ end }}
metadata:
  name: fleetlens
  {{- include "fleetlens.metadata" . | nindent 2 }}
spec:
  replicas: {{ include "fleetlens.replicas" . }}
  {{- if $history }}
  serviceName: fleetlens
  # A replica whose volume is out of reach must not keep the others from starting. Updates still go one by one.
  podManagementPolicy: Parallel
  volumeClaimTemplates:
    - metadata: {name: history}
      spec:
        {{- include "fleetlens.historyClaim" . | nindent 8 }}
  {{- else }}
  strategy:
    {{- include "fleetlens.strategy" . | nindent 4 }}
  {{- end }}
  selector:
    matchLabels:
      {{- include "fleetlens.labels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "fleetlens.serviceSelector" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with include "fleetlens.podAnnotations" . }}
      annotations:
        {{- nindent 8 . }}
      {{- end }}
    spec:
      serviceAccountName: fleetlens
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet # a member's address may be a Service's name
      {{- end }}
      # Time for the delay below, a handover, and a minute for the last requests.
      terminationGracePeriodSeconds: 80
      {{- include "fleetlens.spreading" . | nindent 6 }}
      securityContext:
        {{- include "fleetlens.podSecurityContext" (dict "root" . "history" $history) | nindent 8 }}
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
        - name: fleetlens
          image: {{ .Values.image | quote }}
          imagePullPolicy: {{ .Values.imagePullPolicy }}
          args:
            - serve
            - --namespace={{ .Release.Namespace }}
            - --secure-port={{ include "fleetlens.port" . }}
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
            {{- if $history }}
            - --history-dir=/history/record # a folder that the server owns, unlike the volume's root
            - --history-retention={{ .Values.history.retention | default "7d" }}
            - --history-size={{ include "fleetlens.historySize" . }}
            {{- end }}
            {{- if (.Values.credentialProviders).providers }}
            - --clusterprofile-provider-file=/credential-providers/providers.json
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
          ports:
            - {name: https, containerPort: {{ include "fleetlens.port" . }}}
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
          {{- $mounts := include "fleetlens.providerMounts" . | trim }}
          {{- if or $history .Values.certManager.enabled $mounts }}
          volumeMounts:
          {{- end }}
          {{- if $history }}
            - {name: history, mountPath: /history}
          {{- end }}
          {{- if .Values.certManager.enabled }}
            - {name: tls, mountPath: /tls, readOnly: true}
          {{- end }}
          {{- with $mounts }}
            {{- nindent 12 . }}
          {{- end }}
      {{- $volumes := include "fleetlens.providerVolumes" . | trim }}
      {{- if or .Values.certManager.enabled $volumes }}
      volumes:
      {{- end }}
      {{- if .Values.certManager.enabled }}
        - name: tls
          secret: {secretName: {{ include "fleetlens.certificateSecret" . }}}
      {{- end }}
      {{- with $volumes }}
        {{- nindent 8 . }}
      {{- end }}
