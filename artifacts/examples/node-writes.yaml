# Lets those who may write to a member's nodes change only their team's keys:
#   kubectl patch cluster m1 --type merge --patch-file node-writes.yaml
spec:
  nodeWrites:
    labels: ["example.com/*"]
    annotations: ["example.com/*"]
    taints: ["example.com/*"]
    capacity: ["example.com/licence"]
    unschedulable: false
