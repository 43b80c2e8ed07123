---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
  labels:
    clusterctl.cluster.x-k8s.io: ""
  name: machineremediations.decom.dev
spec:
  group: decom.dev
  names:
    categories:
    - cluster-api
    kind: MachineRemediation
    listKind: MachineRemediationList
    plural: machineremediations
    singular: machineremediation
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.labels.cluster\.x-k8s\.io/cluster-name
      name: Cluster
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.reboots
      name: Reboots
      type: integer
    - jsonPath: .spec.maxReboots
      name: Allowed
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Remediated")].message
      name: Message
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          MachineRemediation asks decom to repair the Machine of the same name, which must be its owner.
          A MachineHealthCheck creates it from a MachineRemediationTemplate, and deletes it when the Machine is healthy.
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
            default: {}
            description: Policy says what decom may do about an unhealthy machine.
            properties:
              cooldown:
                default: 30m
                description: |-
                  cooldown is how long after a reboot another failure counts as a relapse, for which the machine is
                  replaced. 0s turns that off.
                maxLength: 20
                pattern: ^([0-9]{1,5}[smh])+$
                type: string
              deleteOwnerless:
                description: |-
                  deleteOwnerless lets decom delete an incurable Machine that no MachineSet or control plane owns.
                  Nothing replaces such a Machine.
                type: boolean
              forceDrainWhenOff:
                description: |-
                  forceDrainWhenOff lets the drain delete Pods that a disruption budget protects, but only while the Node
                  is unreachable and the cloud shows its VM off.
                type: boolean
              maxReboots:
                default: 1
                description: maxReboots is how often the machine is rebooted before
                  it is handed to its owner. 0 hands it over at once.
                format: int32
                maximum: 10
                minimum: 0
                type: integer
              rebootTimeout:
                default: 5m
                description: rebootTimeout is how long each reboot gets to bring the
                  machine back, such as 90s or 5m.
                maxLength: 20
                pattern: ^([0-9]{1,5}[smh])+$
                type: string
                x-kubernetes-validations:
                - message: must be a duration from 1s to 24h
                  rule: duration(self) >= duration('1s') && duration(self) <= duration('24h')
              requireApproval:
                description: |-
                  requireApproval makes each request wait for "decom approve" before its machine is detached, rebooted
                  or replaced.
                type: boolean
            type: object
          status:
            description: Status is how far a remediation has come.
            properties:
              conditions:
                description: conditions hold Remediated, which is True only once a
                  reboot has cured the machine.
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
              phase:
                description: phase is Waiting, Rebooting, Cured, HandedOver or NoOwner.
                type: string
              reboots:
                description: reboots counts the reboots that a new boot ID has proven.
                format: int32
                type: integer
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
