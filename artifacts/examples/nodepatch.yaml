# Reserves the GPU pool of every production cluster for one team. Try it first:
#   kubectl create -f nodepatch.yaml --dry-run=server -o yaml
apiVersion: search.fleetlens.io/v1alpha1
kind: NodePatch
spec:
  targetCluster:
    labelSelector:
      matchLabels: {env: prod}
  nodeSelector:
    matchLabels: {pool: gpu}
  labels:
    example.com/team: ml
    -example.com/spare: ""
  taints:
  - {key: example.com/team, value: ml, effect: NoSchedule}
  - {key: -example.com/spare}
  capacity:
    example.com/licence: "2"
  maxNodes: 50
