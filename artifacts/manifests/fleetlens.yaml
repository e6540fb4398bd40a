# Rendered from artifacts/chart by make generate. Apply artifacts/crds first.
apiVersion: v1
kind: Namespace
metadata:
  name: fleetlens-system
---
# Source: fleetlens/templates/disruption-budget.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: fleetlens
  namespace: "fleetlens-system"
  labels:
    app.kubernetes.io/name: fleetlens
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: fleetlens
      fleetlens.io/elects: "true"

---
# Source: fleetlens/templates/server-rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: fleetlens
  namespace: "fleetlens-system"
  labels:
    app.kubernetes.io/name: fleetlens
---
# Source: fleetlens/templates/certificate.yaml
# The server fills this in. It is made here so that the server needs no right to create Secrets.
apiVersion: v1
kind: Secret
metadata:
  name: fleetlens-certificate
  namespace: "fleetlens-system"
  labels:
    app.kubernetes.io/name: fleetlens

---
# Source: fleetlens/templates/server-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fleetlens-server
  labels:
    app.kubernetes.io/name: fleetlens
rules:
  - apiGroups: [fleetlens.io]
    resources: [clusters, resourceregistries, scopes]
    verbs: [get, list, watch]
  - apiGroups: [fleetlens.io]
    resources: [clusters/status, resourceregistries/status, scopes/status]
    verbs: [update]
  - apiGroups: [search.fleetlens.io]
    resources: [relays/proxy] # to reach members through the leader, which has their agents' tunnels
    verbs: [get]
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    resourceNames: [v1alpha1.search.fleetlens.io]
    verbs: [get, patch]
---
# Source: fleetlens/templates/user-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fleetlens-viewer
  labels:
    app.kubernetes.io/name: fleetlens
rules:
  # It is the scope that refuses writes. An exec can be a get, and kubectl auth can-i is a create.
  - apiGroups: [search.fleetlens.io]
    resources: [proxying/proxy]
    resourceNames: [view]
    verbs: [get, create]
  - apiGroups: [search.fleetlens.io]
    resources: [members]
    verbs: [get, list, watch]
  - apiGroups: [search.fleetlens.io]
    resources: [queries]
    verbs: [create]
---
# Source: fleetlens/templates/user-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fleetlens-operator
  labels:
    app.kubernetes.io/name: fleetlens
rules:
  - apiGroups: [search.fleetlens.io]
    resources: [proxying/proxy]
    verbs: [get, create, update, patch, delete]
  - apiGroups: [search.fleetlens.io]
    resources: [members]
    verbs: [get, list, watch]
  - apiGroups: [search.fleetlens.io]
    resources: [queries, nodepatches]
    verbs: [create]
  - apiGroups: [fleetlens.io]
    resources: [clusters, resourceregistries, scopes, virtualnodes]
    verbs: [get, list, watch]

---
# Source: fleetlens/templates/server-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: fleetlens-server
  labels:
    app.kubernetes.io/name: fleetlens
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "fleetlens-server"}
subjects:
  - kind: ServiceAccount
    name: fleetlens
    namespace: fleetlens-system
---
# Source: fleetlens/templates/server-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: fleetlens-auth-delegator
  labels:
    app.kubernetes.io/name: fleetlens
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:auth-delegator"}
subjects:
  - kind: ServiceAccount
    name: fleetlens
    namespace: fleetlens-system
---
# Source: fleetlens/templates/server-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: fleetlens-server
  namespace: "fleetlens-system"
  labels:
    app.kubernetes.io/name: fleetlens
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [fleetlens]
    verbs: [get, watch, update]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create] # which RBAC cannot limit to a name
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [fleetlens-certificate]
    verbs: [update]
---
# Source: fleetlens/templates/server-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: fleetlens-server
  namespace: "fleetlens-system"
  labels:
    app.kubernetes.io/name: fleetlens
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: fleetlens-server}
subjects:
  - kind: ServiceAccount
    name: fleetlens
    namespace: fleetlens-system
---
# Source: fleetlens/templates/server-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: fleetlens-authentication-reader
  namespace: kube-system
  labels:
    app.kubernetes.io/name: fleetlens
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: extension-apiserver-authentication-reader}
subjects:
  - kind: ServiceAccount
    name: fleetlens
    namespace: fleetlens-system

---
# Source: fleetlens/templates/service.yaml
apiVersion: v1
kind: Service
metadata:
  name: fleetlens
  namespace: "fleetlens-system"
  labels:
    app.kubernetes.io/name: fleetlens
spec:
  selector:
    app.kubernetes.io/name: fleetlens
    fleetlens.io/elects: "true"
  ports:
    - {name: https, port: 443, targetPort: https}
    - {name: health, port: 8081, targetPort: health}
---
# Source: fleetlens/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: fleetlens
  namespace: "fleetlens-system"
  labels:
    app.kubernetes.io/name: fleetlens
spec:
  replicas: 2
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: fleetlens
  template:
    metadata:
      labels:
        app.kubernetes.io/name: fleetlens
        fleetlens.io/elects: "true"
    spec:
      serviceAccountName: fleetlens
      # Time for the delay below, a handover, and a minute for the last requests.
      terminationGracePeriodSeconds: 80
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector: {"matchLabels":{"app.kubernetes.io/name":"fleetlens","fleetlens.io/elects":"true"}}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: topology.kubernetes.io/zone
                labelSelector: {"matchLabels":{"app.kubernetes.io/name":"fleetlens","fleetlens.io/elects":"true"}}
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: fleetlens
          image: "localhost/fleetlens:dev"
          imagePullPolicy: IfNotPresent
          args:
            - serve
            - --namespace=fleetlens-system
            - --secure-port=8443
            - --health-port=8081
            - --leader-elect
            - --advertise-address=$(POD_IP)
            - --shutdown-delay-duration=5s # for the Service to stop sending connections
            - --certificate-secret=fleetlens-certificate
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
          ports:
            - {name: https, containerPort: 8443}
            - {name: health, containerPort: 8081}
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
            requests:
              cpu: 100m
              memory: 256Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}

---
# Source: fleetlens/templates/service.yaml
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata:
  name: v1alpha1.search.fleetlens.io
  labels:
    app.kubernetes.io/name: fleetlens
spec:
  # Whoever issues the certificate fills in caBundle.
  group: search.fleetlens.io
  version: v1alpha1
  groupPriorityMinimum: 1000
  versionPriority: 10
  service: {name: fleetlens, namespace: "fleetlens-system", port: 443}

---
# Source: fleetlens/templates/registry.yaml
apiVersion: fleetlens.io/v1alpha1
kind: ResourceRegistry
metadata:
  name: default
  labels:
    app.kubernetes.io/name: fleetlens
spec:
  targetCluster:
    labelSelector:
      # fleetlens join --resources sets this label, on a member that would refuse the other lists.
      matchExpressions:
        - {key: fleetlens.io/own-registry, operator: DoesNotExist}
  resourceSelectors:
    - apiVersion: v1
      kind: Pod
    - apiVersion: v1
      kind: Node
    - apiVersion: v1
      kind: Namespace
    - apiVersion: v1
      kind: Service
    - apiVersion: v1
      kind: Event
    - apiVersion: apps/v1
      kind: Deployment
    - apiVersion: apps/v1
      kind: ReplicaSet
    - apiVersion: apps/v1
      kind: StatefulSet
    - apiVersion: apps/v1
      kind: DaemonSet
    - apiVersion: batch/v1
      kind: Job
    - apiVersion: batch/v1
      kind: CronJob
    - apiVersion: '*'
      kind: '*'
      onDemand: true
