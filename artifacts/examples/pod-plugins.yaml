# One pod for each plugin. Apply it to a member that has joined with --pod-plugins, and see docs/pod-plugins.md.
apiVersion: v1
kind: Pod
metadata:
  name: arena
  labels: {fleetlens.io/plugin: host-port}
  annotations: {fleetlens.io/ports: "game:7777/UDP"}
spec:
  containers:
    - name: server
      image: busybox:1.37
      # The address comes once the pod has a node. A volume follows it, where a variable would not.
      command: [sh, -c, 'until [ -s /fleet/address ]; do sleep 1; done; cat /fleet/address; echo; exec sleep 86400']
      volumeMounts:
        - {name: fleet, mountPath: /fleet}
  volumes:
    - name: fleet
      downwardAPI:
        items:
          - path: address
            fieldRef: {fieldPath: "metadata.annotations['fleetlens.io/address']"}
---
apiVersion: v1
kind: Pod
metadata:
  name: lobby
  labels: {fleetlens.io/plugin: node-port}
  annotations: {fleetlens.io/ports: "game:7777/UDP,web:8080"}
spec:
  containers:
    - name: server
      image: busybox:1.37
      command: [httpd, -f, -p, "8080", -h, /tmp]
---
apiVersion: v1
kind: Pod
metadata:
  name: whereami
  labels: {fleetlens.io/plugin: identity}
spec:
  restartPolicy: Never
  containers:
    - name: say
      image: busybox:1.37
      command: [echo, "$(FLEETLENS_CLUSTER)", "$(FLEETLENS_CLUSTER_LABELS)"]
