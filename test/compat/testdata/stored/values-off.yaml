# The values that take objects away, and cert-manager without an issuer.
replicas: 1
defaultRegistry: {enabled: false}
certManager: {enabled: true}
