# The next release of greeter.yaml, with an image that cannot be pulled. It stops at the first wave, and is rolled back:
#
#   fleetlens apply -f artifacts/examples/greeter-bad-image.yaml --cluster-selector env=prod --waves 1,100% --rollback
apiVersion: v1
kind: ConfigMap
metadata:
  name: greeter
  namespace: default
data:
  GREETING: good morning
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
          image: registry.example/greeter:1.1.0-missing
          envFrom:
            - configMapRef: {name: greeter}
