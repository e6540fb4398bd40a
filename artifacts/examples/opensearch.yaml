# Keeps every member's pods and ReplicaSets in OpenSearch, not in the server's memory. See docs/opensearch.md.
apiVersion: fleetlens.io/v1alpha1
kind: ResourceRegistry
metadata: {name: in-opensearch}
spec:
  resourceSelectors:
  - {apiVersion: v1, kind: Pod}
  - {apiVersion: apps/v1, kind: ReplicaSet}
  backendStore:
    openSearch:
      addresses: [https://opensearch.example:9200]
      secretRef: {namespace: fleetlens-system, name: opensearch}
