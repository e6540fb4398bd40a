# A member, and its two Secrets. Replace the address, the certificate and the tokens.
apiVersion: v1
kind: Secret
metadata: {name: eu-1, namespace: fleetlens-system}
stringData:
  server: https://eu-1.example:6443
  proxyURL: ""
  tlsServerName: ""
  caBundle: THE MEMBER'S CA CERTIFICATE, IN PEM
  token: A TOKEN THAT MAY LIST AND WATCH
---
apiVersion: v1
kind: Secret
metadata: {name: eu-1-impersonator, namespace: fleetlens-system}
stringData:
  server: https://eu-1.example:6443
  proxyURL: ""
  tlsServerName: ""
  caBundle: THE MEMBER'S CA CERTIFICATE, IN PEM
  token: A TOKEN THAT MAY IMPERSONATE USERS AND GROUPS
---
apiVersion: fleetlens.io/v1alpha1
kind: Cluster
metadata:
  name: eu-1
  labels: {env: prod}
spec:
  # Must equal the key "server" of both Secrets. Their other two keys pin proxyURL and tlsServerName, here as unset.
  apiEndpoint: https://eu-1.example:6443
  secretRef: {namespace: fleetlens-system, name: eu-1}
  impersonatorSecretRef: {namespace: fleetlens-system, name: eu-1-impersonator}
  # The host's user alice is fleetlens:alice in this member.
  identity: Prefixed
  # A write must name the member, as in web@eu-1.
  writes: Named
