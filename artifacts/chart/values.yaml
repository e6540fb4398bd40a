# No image is published. Push one with `make image`, and name it here. The default works only on nodes
# that have been loaded with an image of this name.
image: localhost/fleetlens:dev
imagePullPolicy: IfNotPresent
imagePullSecrets: []

# The server's port in its pod, and the Service's. 0 means the port of the running release, or else 8443, but on GKE
# 10250, which a private control plane can reach. See docs/platforms.md.
port: 0
servicePort: 443
# Each replica's own probes and metrics. 0 means 8081, or the next port if the chart uses that one.
healthPort: 0
# Runs the servers in their nodes' network, for a control plane that cannot reach pods, as on EKS with an overlay network.
# Each then needs a node of its own, and so does the extra pod of a rollingUpdate. It does not meet the baseline Pod
# Security level.
hostNetwork: false
# Further flags of fleetlens serve, such as --on-demand-memory=1Gi.
extraArgs: []

# One replica answers, and the others stand by with a whole cache each.
replicas: 2
# Not used with history, where each pod stops before its successor starts.
rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
# Empty spreads the replicas over nodes as far as it can, and over zones too unless affinity is set.
topologySpreadConstraints: []

# The cache is in memory, so what each pod needs grows with the fleet.
resources:
  requests: {cpu: 100m, memory: 256Mi}
# Fields that replace those of each pod's securityContext, such as {runAsUser: 1000}. The user and the groups are 65532,
# except on OpenShift, which chooses them. A history can be read only by the user that wrote it.
podSecurityContext: {}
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

# Records what is cached for good, for fleetlens changes and fleetlens at. The servers are then a StatefulSet, with a
# volume each. Read docs/operations.md before you turn it on or off in a live release.
history:
  enabled: false
  # The oldest changes go when either limit is reached. Whole days (d) or hours (h).
  retention: 7d
  # For each replica, in whole Mi, Gi or Ti. Its claim is a fifth larger, and does not grow when this does.
  size: 10Gi
  # Empty means the host's default class. SQLite needs a block volume, not a network file system.
  storageClassName: ""
  # Added to defaultRegistry, so that changes to these are recorded too. They take memory in each replica.
  resourceSelectors:
    - {apiVersion: v1, kind: ConfigMap}
    - {apiVersion: networking.k8s.io/v1, kind: Ingress}

# A dashboard that a team signs in to. See docs/team-dashboard.md.
dashboard:
  enabled: false
  # Where browsers reach it, such as https://fleet.example.com. The provider's redirect URI is this with /auth/callback.
  url: ""
  oidc:
    issuerURL: ""
    clientID: ""
    # A Secret in the release's namespace, with the key clientSecret. If it has ca.crt and privateCA is true, that verifies the provider.
    existingSecret: ""
    privateCA: false
    # The claim that names a person.
    usernameClaim: email
  # For a host that does not accept the provider's tokens. The Fleetlens server then acts as each person, under these prefixes.
  impersonation:
    enabled: false
    usernamePrefix: "oidc:"
    groupsClaim: groups
    groupsPrefix: "oidc:"
  # The only scope to offer, such as view. Empty offers each person those that they may use.
  scope: ""
  sessions:
    lifetime: 12h
    # The dashboard can read every Secret there, so it must hold nothing else. Empty means the release's, with "-sessions" added.
    namespace: ""
    createNamespace: true
  # For the host of url. tlsSecretName is empty where the controller has the certificate.
  ingress: {enabled: false, className: "", annotations: {}, tlsSecretName: ""}
  replicas: 2
  # The server's are not shared, since they may give a pod a cloud identity or a way through a network policy.
  podLabels: {}
  podAnnotations: {}
  # Further flags of fleetlens ui, such as --oidc-auth-param=prompt=consent.
  extraArgs: []
  resources:
    requests: {cpu: 20m, memory: 64Mi}

# Lets the host schedule Jobs onto members. The server gets rights to the host's nodes and pods.
virtualNodes:
  enabled: false

# An admission webhook for the members' pods. See docs/pod-plugins.md.
podPlugins:
  enabled: false
  # Where the members' API servers reach the Service fleetlens-webhook, such as https://fleet-webhook.example.
  url: ""
  port: 9443
  hostPortRange: 20000-29999
  service: {type: LoadBalancer, port: 443, annotations: {}, loadBalancerSourceRanges: []}

# Workers that write to OpenSearch what registries with a backendStore select. See docs/opensearch.md.
index:
  enabled: false
  replicas: 2
  # The index's primary shards, if a worker has to create it.
  shards: 1
  # Further flags of fleetlens index.
  extraArgs: []
  resources:
    requests: {cpu: 100m, memory: 300Mi}

# Plugins that give the servers and the index workers tokens for members. See docs/credentials.md.
credentialProviders:
  # As in ClusterProfile's provider file: {name: gke, execConfig: {apiVersion: ..., command: /plugins/..., args: []}}.
  providers: []
  # Added to both kinds of pod, to bring the programs. The image has no shell and no C library.
  initContainers: []
  volumes: []
  volumeMounts: []
  # For both service accounts, such as eks.amazonaws.com/role-arn.
  serviceAccountAnnotations: {}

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
