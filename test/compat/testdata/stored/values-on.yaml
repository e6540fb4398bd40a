# Every key, with other values than the defaults. The other files have those that would hide these.
global: {team: platform}
enabled: true
image: registry.example/fleetlens:1
imagePullPolicy: Always
imagePullSecrets: [{name: pull}]
port: 7443
servicePort: 444
healthPort: 7081
hostNetwork: true
extraArgs: [--on-demand-memory=1Gi]
replicas: 3
rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
topologySpreadConstraints: [{topologyKey: rack, maxSkew: 2, whenUnsatisfiable: DoNotSchedule}]
resources: {requests: {cpu: "2"}, limits: {memory: 4Gi}}
podSecurityContext: {supplementalGroups: [1000]}
podAnnotations: {note: kept}
podLabels: {team: platform}
priorityClassName: high
nodeSelector: {pool: system}
tolerations: [{key: dedicated, operator: Exists}]
affinity:
  podAffinity:
    requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: rack}]
viewers: [{kind: Group, name: developers}]
operators: [{kind: User, name: operator}]
defaultRegistry:
  enabled: true
  resourceSelectors: [{apiVersion: example.com/v1, kind: Widget, namespace: shop}]
virtualNodes: {enabled: true}
podPlugins:
  enabled: true
  url: https://webhook.example/hook
  port: 9444
  hostPortRange: 21000-21999
  service: {type: NodePort, port: 445, nodePort: 30443, annotations: {note: kept}, loadBalancerSourceRanges: [192.0.2.0/24]}
index:
  enabled: true
  replicas: 4
  shards: 5
  extraArgs: [--lease-duration=20s]
  resources: {limits: {memory: 1Gi}}
certManager: {enabled: true, issuerRef: {kind: ClusterIssuer, name: internal-ca}}
serviceMonitor:
  enabled: true
  labels: {release: monitoring}
  readers: [{kind: ServiceAccount, name: prometheus, namespace: monitoring}]
