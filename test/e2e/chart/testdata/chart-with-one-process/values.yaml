# No image is published. Build one from the Dockerfile, push it, and name it here. The default works only on nodes
# that have been loaded with an image of this name.
image: localhost/fleetlens:dev
imagePullPolicy: IfNotPresent
imagePullSecrets: []

# The server's port in its pod, and the Service's.
port: 8443
servicePort: 443
# Further flags of fleetlens serve, such as --on-demand-memory=1Gi.
extraArgs: []

# The cache is in memory, so what the pod needs grows with the fleet.
resources:
  requests: {cpu: 100m, memory: 256Mi}
podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}

# RBAC subjects of the host, such as {kind: Group, name: sre}. Viewers may use the read-only scope, and operators
# every scope. Each member still decides what they may do there.
viewers: []
operators: []

defaultRegistry:
  enabled: true
  resourceSelectors:
    - {apiVersion: v1, kind: Pod}
    - {apiVersion: v1, kind: Node}
    - {apiVersion: v1, kind: Namespace}
    - {apiVersion: v1, kind: Service}
    - {apiVersion: v1, kind: Event}
    - {apiVersion: apps/v1, kind: Deployment}
    - {apiVersion: apps/v1, kind: ReplicaSet}
    - {apiVersion: apps/v1, kind: StatefulSet}
    - {apiVersion: apps/v1, kind: DaemonSet}
    - {apiVersion: batch/v1, kind: Job}
    - {apiVersion: batch/v1, kind: CronJob}
    - {apiVersion: "*", kind: "*", onDemand: true} # never Secrets

# Without cert-manager, the server issues and renews its own certificate.
certManager:
  enabled: false
  # An issuer that fills in ca.crt, such as {kind: ClusterIssuer, name: internal-ca}. Empty makes a private CA.
  issuerRef: {}

serviceMonitor:
  enabled: false
  labels: {}
  # RBAC subjects that may read /metrics, if Prometheus may not already.
  readers: []
