---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
  name: customsteps.decom.dev
spec:
  group: decom.dev
  names:
    kind: CustomStep
    listKind: CustomStepList
    plural: customsteps
    singular: customstep
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.when
      name: When
      type: string
    - jsonPath: .spec.timeout
      name: Timeout
      type: string
    - jsonPath: .spec.onFailure
      name: On failure
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          CustomStep adds a step of your own to the removal of machines. It has no namespace, so that only administrators can aim a
          worker at an address.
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
            description: CustomStepSpec says what to do, when, and for which machines.
              A machine is selected if it meets every selector that is set.
            properties:
              clusterSelector:
                description: clusterSelector selects by the labels of the Machine's
                  Cluster.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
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
              http:
                description: http posts the machine's description to a URL.
                properties:
                  signingKeySecretRef:
                    description: signingKeySecretRef is the key with which each request
                      is signed, as Standard Webhooks specifies.
                    properties:
                      key:
                        maxLength: 253
                        pattern: ^[-._a-zA-Z0-9]+$
                        type: string
                      name:
                        maxLength: 253
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                    required:
                    - key
                    - name
                    type: object
                  tokenSecretRef:
                    description: tokenSecretRef is sent as a bearer token.
                    properties:
                      key:
                        maxLength: 253
                        pattern: ^[-._a-zA-Z0-9]+$
                        type: string
                      name:
                        maxLength: 253
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                    required:
                    - key
                    - name
                    type: object
                  url:
                    description: url is where the request goes. Redirects are not
                      followed.
                    maxLength: 2048
                    type: string
                    x-kubernetes-validations:
                    - message: must begin with https:// or http://, and have no user,
                        password or space; put a token in tokenSecretRef
                      rule: self.matches('^https?://[^/?#@\\s]+([/?]\\S*)?$')
                required:
                - url
                type: object
              job:
                description: job runs a Job in the machine's own cluster.
                properties:
                  backoffLimit:
                    description: backoffLimit is how often a Pod that fails is replaced.
                      The default is that of Kubernetes.
                    format: int32
                    minimum: 0
                    type: integer
                  namespace:
                    default: default
                    description: namespace is the Job's, in the workload cluster.
                    maxLength: 63
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                  onNode:
                    description: onNode runs the Job's Pods on the departing Node.
                    type: boolean
                  template:
                    description: template is a Pod template. Its schema would make
                      this CRD too large for kubectl apply, so `decom check` reads
                      it.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                required:
                - template
                type: object
              machineSelector:
                description: machineSelector selects by the labels of the Machine.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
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
              namespaceSelector:
                description: namespaceSelector selects by the labels of the Machine's
                  Namespace.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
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
              onFailure:
                default: Block
                description: onFailure is Block, which waits for a person, or Continue,
                  which reports the step as left over and goes on.
                enum:
                - Block
                - Continue
                type: string
              timeout:
                default: 10m
                description: timeout is how long the step may take before onFailure
                  applies.
                maxLength: 20
                pattern: ^([0-9]{1,5}[smh])+$
                type: string
                x-kubernetes-validations:
                - message: must be a duration from 1s to 720h
                  rule: duration(self) >= duration('1s') && duration(self) <= duration('720h')
              when:
                description: when is BeforeDrain (the Node is cordoned), AfterDrain
                  (the VM still runs) or AfterDestroy.
                enum:
                - BeforeDrain
                - AfterDrain
                - AfterDestroy
                type: string
              workflow:
                description: workflow runs a child workflow on a task queue of your
                  own.
                properties:
                  taskQueue:
                    description: taskQueue is the one that your worker polls, in decom's
                      Temporal namespace.
                    maxLength: 200
                    pattern: ^[a-zA-Z0-9][!-~]*$
                    type: string
                  type:
                    description: type is the workflow's registered name.
                    maxLength: 200
                    pattern: ^[!-~]+$
                    type: string
                required:
                - taskQueue
                - type
                type: object
            required:
            - when
            type: object
            x-kubernetes-validations:
            - message: set exactly one of http, job and workflow
              rule: '[has(self.http), has(self.job), has(self.workflow)].filter(set,
                set).size() == 1'
            - message: 'the Node is gone at AfterDestroy: drop job.onNode, or use
                AfterDrain'
              rule: self.when != 'AfterDestroy' || !has(self.job) || !has(self.job.onNode)
                || !self.job.onNode
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: the name may have at most 63 characters
          rule: self.metadata.name.size() <= 63
    served: true
    storage: true
    subresources: {}
