---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
  labels:
    clusterctl.cluster.x-k8s.io: ""
    clusterctl.cluster.x-k8s.io/move: ""
  name: machineremediationtemplates.decom.dev
spec:
  group: decom.dev
  names:
    categories:
    - cluster-api
    kind: MachineRemediationTemplate
    listKind: MachineRemediationTemplateList
    plural: machineremediationtemplates
    singular: machineremediationtemplate
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.template.spec.maxReboots
      name: Reboots
      type: integer
    - jsonPath: .spec.template.spec.rebootTimeout
      name: Timeout
      type: string
    - jsonPath: .spec.template.spec.cooldown
      name: Cooldown
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: MachineRemediationTemplate is a remediation policy, for a MachineHealthCheck's
          spec.remediation.templateRef.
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
            description: TemplateSpec has the shape that a MachineHealthCheck expects.
            properties:
              template:
                default: {}
                description: template becomes each MachineRemediation.
                properties:
                  spec:
                    default: {}
                    description: Policy says what decom may do about an unhealthy
                      machine.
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
                        description: maxReboots is how often the machine is rebooted
                          before it is handed to its owner. 0 hands it over at once.
                        format: int32
                        maximum: 10
                        minimum: 0
                        type: integer
                      rebootTimeout:
                        default: 5m
                        description: rebootTimeout is how long each reboot gets to
                          bring the machine back, such as 90s or 5m.
                        maxLength: 20
                        pattern: ^([0-9]{1,5}[smh])+$
                        type: string
                        x-kubernetes-validations:
                        - message: must be a duration from 1s to 24h
                          rule: duration(self) >= duration('1s') && duration(self)
                            <= duration('24h')
                      requireApproval:
                        description: |-
                          requireApproval makes each request wait for "decom approve" before its machine is detached, rebooted
                          or replaced.
                        type: boolean
                    type: object
                type: object
            type: object
        type: object
    served: true
    storage: true
    subresources: {}
