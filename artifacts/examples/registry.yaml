# Keeps the workloads of every member in the cache, and serves every other kind but Secrets on demand.
apiVersion: fleetlens.io/v1alpha1
kind: ResourceRegistry
metadata: {name: workloads}
spec:
  resourceSelectors:
  - {apiVersion: v1, kind: Namespace}
  - {apiVersion: v1, kind: Node}
  - {apiVersion: v1, kind: Pod}
  - {apiVersion: v1, kind: Service}
  - {apiVersion: apps/v1, kind: Deployment}
  - {apiVersion: apps/v1, kind: ReplicaSet}
  - {apiVersion: "*", kind: "*", onDemand: true}
---
# Adds one namespace's Secrets, from the members that are not in production.
apiVersion: fleetlens.io/v1alpha1
kind: ResourceRegistry
metadata: {name: team-a-secrets}
spec:
  targetCluster:
    labelSelector:
      matchExpressions:
      - {key: env, operator: NotIn, values: [prod]}
  resourceSelectors:
  - {apiVersion: v1, kind: Secret, namespace: team-a}
