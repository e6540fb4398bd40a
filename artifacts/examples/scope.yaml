# The production members, read-only, for the host's group "oncall". Each member's own RBAC still applies.
apiVersion: fleetlens.io/v1alpha1
kind: Scope
metadata: {name: prod}
spec:
  targetCluster:
    labelSelector:
      matchLabels: {env: prod}
  readOnly: true
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: fleetlens-scope-prod}
rules:
- apiGroups: [search.fleetlens.io]
  resources: [proxying/proxy]
  resourceNames: [prod]
  # create is for kubectl auth can-i and whoami.
  verbs: [get, create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: fleetlens-scope-prod}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: fleetlens-scope-prod}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: oncall}
