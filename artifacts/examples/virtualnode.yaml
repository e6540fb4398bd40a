# Up to 8 CPUs of the spare capacity of eu-1's batch pool, as a Node of the host, and a Job that runs there.
# The member must have joined with --virtual-node-namespaces batch.
apiVersion: fleetlens.io/v1alpha1
kind: VirtualNode
metadata: {name: eu-1-spare}
spec:
  cluster: eu-1
  namespaces: [batch]
  nodeSelector:
    matchLabels: {pool: batch}
  limits: {cpu: "8", memory: 32Gi}
  pendingTimeout: 5m
  template:
    labels: {capacity: spare}
---
apiVersion: batch/v1
kind: Job
metadata: {name: hello, namespace: batch}
spec:
  # A pod in a lost member may still be running. This waits for its end before making another.
  podReplacementPolicy: Failed
  template:
    spec:
      restartPolicy: Never
      nodeSelector: {capacity: spare}
      tolerations:
      - {key: fleetlens.io/virtual-node, operator: Exists, effect: NoSchedule}
      containers:
      - name: hello
        image: busybox:1.37
        command: [echo, hello]
        resources:
          requests: {cpu: 500m, memory: 64Mi}
