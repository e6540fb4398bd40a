# A history, which would hide the Deployment of values-on.yaml.
history:
  enabled: true
  retention: 36h
  size: 50Gi
  storageClassName: fast
  resourceSelectors: [{apiVersion: example.com/v1, kind: Widget}]
