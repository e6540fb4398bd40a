---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: resourceregistries.fleetlens.io
spec:
  group: fleetlens.io
  names:
    categories:
    - fleetlens
    kind: ResourceRegistry
    listKind: ResourceRegistryList
    plural: resourceregistries
    singular: resourceregistry
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: ResourceRegistry selects resources to cache and serve. Registries
          add up.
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
            description: Spec says what to cache, and from which members.
            properties:
              backendStore:
                description: |-
                  BackendStore keeps the resources in an index instead of the server's memory. A fleet has one store, that of
                  the oldest registry with one. The others must name the same Secret.
                properties:
                  openSearch:
                    description: OpenSearch is an OpenSearch cluster.
                    properties:
                      addresses:
                        description: Addresses are https URLs of the cluster's nodes,
                          or of what stands before them. The Secret must name each.
                        items:
                          maxLength: 2048
                          type: string
                          x-kubernetes-validations:
                          - message: must be an https URL without credentials, query
                              or fragment
                            rule: self.matches('^https://[^/?#@ ]+(/[^?# ]*)?$')
                        maxItems: 32
                        minItems: 1
                        type: array
                        x-kubernetes-list-type: atomic
                      secretRef:
                        description: |-
                          SecretRef names a Secret with the keys addresses and caBundle, and either username with password, token, or
                          tls.crt with tls.key. Its key index, if set, replaces "fleetlens" in the index's name.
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
                    required:
                    - addresses
                    - secretRef
                    type: object
                required:
                - openSearch
                type: object
              resourceSelectors:
                description: ResourceSelectors pick the resources.
                items:
                  description: ResourceSelector picks a kind, or all kinds, in one
                    namespace or in all.
                  properties:
                    apiVersion:
                      description: APIVersion is a group and version, such as apps/v1,
                        or "*".
                      maxLength: 317
                      pattern: ^(\*|([a-z0-9.-]+/)?[a-z0-9-]+)$
                      type: string
                    kind:
                      description: Kind is a kind, such as Deployment, or "*".
                      maxLength: 63
                      pattern: ^(\*|[A-Za-z][A-Za-z0-9-]*)$
                      type: string
                    namespace:
                      description: Namespace limits the selector to one namespace.
                      maxLength: 63
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?)?$
                      type: string
                    onDemand:
                      description: OnDemand caches a resource from the first authorized
                        request until it has been idle for ten minutes.
                      type: boolean
                  required:
                  - apiVersion
                  - kind
                  type: object
                maxItems: 256
                minItems: 1
                type: array
                x-kubernetes-list-type: atomic
              targetCluster:
                description: TargetCluster picks the members. Empty picks all.
                properties:
                  clusterNames:
                    description: ClusterNames lists members by name.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: set
                  exclude:
                    description: Exclude lists members to leave out.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: set
                  labelSelector:
                    description: LabelSelector picks members by their labels.
                    properties:
                      matchExpressions:
                        description: matchExpressions is a list of label selector
                          requirements. The requirements are ANDed.
                        items:
                          description: |-
                            A label selector requirement is a selector that contains values, a key, and an operator that
                            relates the key and values.
                          properties:
                            key:
                              description: key is the label key that the selector
                                applies to.
                              type: string
                            operator:
                              description: |-
                                operator represents a key's relationship to a set of values.
                                Valid operators are In, NotIn, Exists and DoesNotExist.
                              type: string
                            values:
                              description: |-
                                values is an array of string values. If the operator is In or NotIn,
                                the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                the values array must be empty. This array is replaced during a strategic
                                merge patch.
                              items:
                                type: string
                              type: array
                              x-kubernetes-list-type: atomic
                          required:
                          - key
                          - operator
                          type: object
                        type: array
                        x-kubernetes-list-type: atomic
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: |-
                          matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                          map is equivalent to an element of matchExpressions, whose key field is "key", the
                          operator is "In", and the values array contains only "value". The requirements are ANDed.
                        type: object
                    type: object
                    x-kubernetes-map-type: atomic
                type: object
            required:
            - resourceSelectors
            type: object
            x-kubernetes-validations:
            - message: 'with a backendStore, name each apiVersion and kind: wildcards
                are not indexed'
              rule: '!has(self.backendStore) || self.resourceSelectors.all(s, s.apiVersion
                != ''*'' && s.kind != ''*'')'
            - message: 'Secrets are never indexed: select them in a registry without
                a backendStore'
              rule: '!has(self.backendStore) || self.resourceSelectors.all(s, s.apiVersion
                != ''v1'' || s.kind != ''Secret'')'
            - message: onDemand does not go with a backendStore
              rule: '!has(self.backendStore) || self.resourceSelectors.all(s, !has(s.onDemand)
                || !s.onDemand)'
          status:
            description: Status says how far each selector has come.
            properties:
              conditions:
                description: Conditions holds Ready.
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
              selectors:
                description: Selectors has an entry for each of the spec's selectors,
                  in the same order.
                items:
                  description: SelectorStatus sorts a registry's members by their
                    state for one selector.
                  properties:
                    apiVersion:
                      description: APIVersion repeats the selector's.
                      type: string
                    kind:
                      description: Kind repeats the selector's.
                      type: string
                    missing:
                      description: Missing lists the members that have no such kind.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                    namespace:
                      description: Namespace repeats the selector's.
                      type: string
                    pending:
                      description: Pending lists the members that have not answered
                        yet.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                    synced:
                      description: Synced lists the members from which the selection
                        is served.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                  required:
                  - apiVersion
                  - kind
                  type: object
                type: array
                x-kubernetes-list-type: atomic
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
