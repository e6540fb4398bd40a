# Custom resources that set every field, and Secrets with every key. The test fills in the variables, with addresses
# on loopback and credentials that it has made.
apiVersion: v1
kind: Secret
metadata: {name: stored-reader, namespace: fleetlens-system}
stringData: {server: $MEMBER_URL, caBundle: $MEMBER_CA, tls.crt: $MEMBER_CERT, tls.key: $MEMBER_KEY}
---
apiVersion: v1
kind: Secret
metadata: {name: stored-impersonator, namespace: fleetlens-system}
stringData: {server: $MEMBER_URL, caBundle: $MEMBER_CA, token: $MEMBER_TOKEN}
---
apiVersion: v1
kind: Secret
metadata: {name: stored-password, namespace: fleetlens-system}
stringData: {addresses: $STORE_URL, caBundle: $STORE_CA, index: stored, username: reader, password: secret}
---
apiVersion: v1
kind: Secret
metadata: {name: stored-token, namespace: fleetlens-system}
stringData: {addresses: $STORE_URL, caBundle: $STORE_CA, token: secret}
---
apiVersion: v1
kind: Secret
metadata: {name: stored-certificate, namespace: fleetlens-system}
stringData: {addresses: $STORE_URL, caBundle: $STORE_CA, tls.crt: $STORE_CERT, tls.key: $STORE_KEY}
---
apiVersion: fleetlens.io/v1alpha1
kind: Cluster
metadata: {name: stored, labels: {env: stored}}
spec:
  apiEndpoint: $MEMBER_URL
  secretRef: {namespace: fleetlens-system, name: stored-reader}
  impersonatorSecretRef: {namespace: fleetlens-system, name: stored-impersonator}
  identity: Shared
  impersonation: {groups: [developers], extraKeys: [example.com/team]}
  writes: Named
  nodeWrites: {labels: [example.com/*], annotations: [note], taints: [dedicated], capacity: [example.com/gpu], unschedulable: true}
  proxyURL: $PROXY_URL
  tlsServerName: $MEMBER_NAME
status:
  conditions:
    - {type: Ready, status: "True", reason: Ready, message: It answers, observedGeneration: 1, lastTransitionTime: "2026-01-02T03:04:05Z"}
  kubernetesVersion: v1.34.0
  resources:
    - {apiVersion: v1, resource: pods, namespace: shop, synced: true, staleSince: "2026-01-02T03:04:05Z", message: The watch was cut}
---
apiVersion: fleetlens.io/v1alpha1
kind: Scope
metadata: {name: stored-scope}
spec:
  targetCluster:
    clusterNames: [stored, m1, m2]
    exclude: [m2]
    labelSelector:
      matchLabels: {env: stored}
      matchExpressions: [{key: env, operator: NotIn, values: [prod]}]
  qualifiedNames: true
  readOnly: true
status:
  conditions:
    - {type: Ready, status: "True", reason: Ready, message: It is served, observedGeneration: 1, lastTransitionTime: "2026-01-02T03:04:05Z"}
  members: [stored]
---
apiVersion: fleetlens.io/v1alpha1
kind: ResourceRegistry
metadata: {name: stored-cached}
spec:
  targetCluster:
    clusterNames: [stored, m1, m2]
    exclude: [m2]
    labelSelector:
      matchLabels: {env: stored}
      matchExpressions: [{key: env, operator: NotIn, values: [prod]}]
  resourceSelectors:
    - {apiVersion: v1, kind: ServiceAccount, namespace: default}
    - {apiVersion: "*", kind: "*", onDemand: true}
status:
  conditions:
    - {type: Ready, status: "False", reason: Pending, message: m1 is pending, observedGeneration: 1, lastTransitionTime: "2026-01-02T03:04:05Z"}
  selectors:
    - {apiVersion: v1, kind: ServiceAccount, namespace: default, synced: [stored], pending: [m1], missing: [m2]}
---
apiVersion: fleetlens.io/v1alpha1
kind: ResourceRegistry
metadata: {name: stored-indexed}
spec:
  resourceSelectors: [{apiVersion: v1, kind: LimitRange}]
  backendStore:
    openSearch:
      addresses: [$STORE_URL]
      secretRef: {namespace: fleetlens-system, name: stored-password}
---
apiVersion: fleetlens.io/v1alpha1
kind: VirtualNode
metadata: {name: stored}
spec:
  cluster: stored
  namespaces: [batch]
  nodeSelector:
    matchLabels: {pool: spare}
    matchExpressions: [{key: zone, operator: In, values: [a]}]
  limits: {cpu: "8", memory: 16Gi}
  pendingTimeout: 5m0s
  template:
    labels: {pool: borrowed}
    taints: [{key: borrowed, value: "true", effect: NoExecute, timeAdded: "2026-01-02T03:04:05Z"}]
status:
  conditions:
    - {type: Ready, status: "True", reason: Ready, message: It has room, observedGeneration: 1, lastTransitionTime: "2026-01-02T03:04:05Z"}
  capacity: {cpu: 1500m, memory: 2Gi}
