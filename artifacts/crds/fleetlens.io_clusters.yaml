---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: clusters.fleetlens.io
spec:
  group: fleetlens.io
  names:
    categories:
    - fleetlens
    kind: Cluster
    listKind: ClusterList
    plural: clusters
    singular: cluster
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Synced")].status
      name: Synced
      type: string
    - jsonPath: .status.kubernetesVersion
      name: Version
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .spec.apiEndpoint
      name: Endpoint
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Cluster is a member of the fleet.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: Spec says how to reach the member.
            properties:
              apiEndpoint:
                description: APIEndpoint is a direct member's https URL. It may have
                  a path.
                maxLength: 2048
                type: string
                x-kubernetes-validations:
                - message: must be an https URL without credentials, query or fragment
                  rule: self.matches('^https://[^/?#@ ]+(/[^?# ]*)?$')
              connection:
                description: Connection says who connects to whom. Absent means Direct.
                enum:
                - Direct
                - Agent
                type: string
              credentialProvider:
                description: |-
                  CredentialProvider names the plugin, among those in the server's file, that gives the token for secretRef.
                  That Secret must have the same name under its key credentialProvider.
                maxLength: 253
                type: string
              identity:
                default: Prefixed
                description: Identity says what a caller is called in the member.
                enum:
                - Prefixed
                - Shared
                type: string
              impersonation:
                description: Impersonation narrows what is sent of a caller's identity.
                properties:
                  extraKeys:
                    description: ExtraKeys lists the keys of the caller's extra attributes
                      to send. Empty sends none.
                    items:
                      type: string
                    maxItems: 64
                    type: array
                    x-kubernetes-list-type: set
                  groups:
                    description: Groups lists the groups to send, by their names on
                      the host. Empty sends every group.
                    items:
                      type: string
                    maxItems: 256
                    type: array
                    x-kubernetes-list-type: set
                type: object
              impersonatorCredentialProvider:
                description: ImpersonatorCredentialProvider is the same for impersonatorSecretRef.
                maxLength: 253
                type: string
              impersonatorSecretRef:
                description: ImpersonatorSecretRef names the credentials that act
                  as callers in a direct member. They need impersonate, no more.
                properties:
                  name:
                    description: Name is the Secret's name.
                    maxLength: 253
                    minLength: 1
                    type: string
                  namespace:
                    description: Namespace must be the server's own.
                    maxLength: 63
                    minLength: 1
                    type: string
                required:
                - name
                - namespace
                type: object
              nodeWrites:
                description: NodeWrites limits what may be changed in the member's
                  nodes through the fleet. Absent means anything.
                properties:
                  annotations:
                    description: Annotations are the keys of annotations that may
                      be changed.
                    items:
                      description: KeyGlob is a key in which "*" stands for any text,
                        slashes included.
                      maxLength: 317
                      pattern: ^[A-Za-z0-9*._/-]+$
                      type: string
                    type: array
                    x-kubernetes-list-type: set
                  capacity:
                    description: Capacity names the resources whose capacity, and
                      allocatable amount, may be changed.
                    items:
                      description: KeyGlob is a key in which "*" stands for any text,
                        slashes included.
                      maxLength: 317
                      pattern: ^[A-Za-z0-9*._/-]+$
                      type: string
                    type: array
                    x-kubernetes-list-type: set
                  labels:
                    description: Labels are the keys of labels that may be changed.
                    items:
                      description: KeyGlob is a key in which "*" stands for any text,
                        slashes included.
                      maxLength: 317
                      pattern: ^[A-Za-z0-9*._/-]+$
                      type: string
                    type: array
                    x-kubernetes-list-type: set
                  taints:
                    description: Taints are the keys of taints that may be changed.
                    items:
                      description: KeyGlob is a key in which "*" stands for any text,
                        slashes included.
                      maxLength: 317
                      pattern: ^[A-Za-z0-9*._/-]+$
                      type: string
                    type: array
                    x-kubernetes-list-type: set
                  unschedulable:
                    description: Unschedulable allows nodes to be cordoned and uncordoned.
                    type: boolean
                type: object
              proxyURL:
                description: ProxyURL is an http, https or socks5 proxy through which
                  the member is reached.
                maxLength: 2048
                type: string
                x-kubernetes-validations:
                - message: must be an http, https or socks5 URL
                  rule: self == '' || self.matches('^(http|https|socks5)://[^ ]+$')
              secretRef:
                description: SecretRef names the credentials that fill the cache from
                  a direct member. They need list and watch, no more.
                properties:
                  name:
                    description: Name is the Secret's name.
                    maxLength: 253
                    minLength: 1
                    type: string
                  namespace:
                    description: Namespace must be the server's own.
                    maxLength: 63
                    minLength: 1
                    type: string
                required:
                - name
                - namespace
                type: object
              tlsServerName:
                description: TLSServerName is the name to expect in the member's certificate,
                  if not the endpoint's.
                maxLength: 253
                type: string
              writes:
                default: Any
                description: Writes says which writes may reach the member.
                enum:
                - Any
                - Named
                - None
                type: string
            type: object
            x-kubernetes-validations:
            - fieldPath: .apiEndpoint
              message: unless connection is Agent
              reason: FieldValueRequired
              rule: has(self.apiEndpoint) || has(self.connection) && self.connection
                == 'Agent'
            - fieldPath: .secretRef
              message: unless connection is Agent
              reason: FieldValueRequired
              rule: has(self.secretRef) || has(self.connection) && self.connection
                == 'Agent'
            - fieldPath: .impersonatorSecretRef
              message: unless connection is Agent
              reason: FieldValueRequired
              rule: has(self.impersonatorSecretRef) || has(self.connection) && self.connection
                == 'Agent'
            - message: a member whose connection is Agent has no apiEndpoint, secretRef,
                impersonatorSecretRef, proxyURL or tlsServerName
              rule: '!has(self.connection) || self.connection != ''Agent'' || !(has(self.apiEndpoint)
                || has(self.secretRef) || has(self.impersonatorSecretRef) || has(self.proxyURL)
                || has(self.tlsServerName))'
            - message: a member whose connection is Agent has no credentialProvider
                or impersonatorCredentialProvider
              rule: '!has(self.connection) || self.connection != ''Agent'' || !(has(self.credentialProvider)
                || has(self.impersonatorCredentialProvider))'
          status:
            description: Status is what the server last saw of the member.
            properties:
              conditions:
                description: Conditions are Ready and Synced, and Renewing if the
                  server renews the member's tokens.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              kubernetesVersion:
                description: KubernetesVersion is the member's version.
                type: string
              resources:
                description: Resources lists what is cached from the member.
                items:
                  description: CachedResource is the state of one stream from a member.
                  properties:
                    apiVersion:
                      description: APIVersion is the resource's group and version.
                      type: string
                    message:
                      description: Message says why the resource is stale or not synced.
                      type: string
                    namespace:
                      description: Namespace is set if only that namespace is cached.
                      type: string
                    resource:
                      description: Resource is its plural name.
                      type: string
                    staleSince:
                      description: StaleSince is when the cache stopped following
                        the member.
                      format: date-time
                      type: string
                    synced:
                      description: Synced is true once a first list has ended.
                      type: boolean
                  required:
                  - apiVersion
                  - resource
                  - synced
                  type: object
                type: array
                x-kubernetes-list-type: atomic
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: 'the name must be a DNS label: at most 63 lower-case letters, digits
            and hyphens'
          rule: self.metadata.name.matches('^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$')
        - message: all, qualified and view are the names of built-in scopes
          rule: '!(self.metadata.name in [''all'', ''qualified'', ''view''])'
    served: true
    storage: true
    subresources:
      status: {}
