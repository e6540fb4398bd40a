# A small app to roll out in the fleet of `make demo`, which pretends to run any image:
#
#   fleetlens apply -f artifacts/examples/greeter.yaml --cluster-selector env=prod --waves 1,100% --rollback
apiVersion: v1
kind: ConfigMap
metadata:
  name: greeter
  namespace: default
data:
  GREETING: hello
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: greeter
  namespace: default
  labels: {app: greeter}
spec:
  replicas: 2
  selector:
    matchLabels: {app: greeter}
  template:
    metadata:
      labels: {app: greeter}
    spec:
      containers:
        - name: app
          image: registry.example/greeter:1.0.0
          envFrom:
            - configMapRef: {name: greeter}
