---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
  name: maintenances.decom.dev
spec:
  group: decom.dev
  names:
    categories:
    - cluster-api
    kind: Maintenance
    listKind: MaintenanceList
    plural: maintenances
    singular: maintenance
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.clusterName
      name: Cluster
      type: string
    - jsonPath: .spec.action
      name: Action
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.done
      name: Done
      type: integer
    - jsonPath: .status.total
      name: Total
      type: integer
    - jsonPath: .status.nextWindow
      name: Next window
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.message
      name: Message
      type: string
    - jsonPath: .spec.reason
      name: Reason
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Maintenance asks decom to replace or reboot a set of a Cluster's
          machines, at a safe pace.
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
            description: |-
              MaintenanceSpec says what to do to which machines, and when. A machine is selected if it meets every criterion that is
              set.
            properties:
              action:
                description: action is Replace or Reboot.
                enum:
                - Replace
                - Reboot
                type: string
                x-kubernetes-validations:
                - message: 'cannot change: create another Maintenance'
                  rule: self == oldSelf
              clusterName:
                description: clusterName is the Cluster, in this namespace, that has
                  the machines.
                maxLength: 63
                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                type: string
                x-kubernetes-validations:
                - message: 'cannot change: create another Maintenance'
                  rule: self == oldSelf
              failureDomain:
                description: failureDomain selects the Machines in one failure domain.
                maxLength: 256
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: 'cannot change: create another Maintenance'
                  rule: self == oldSelf
              machineTimeout:
                default: 20m
                description: machineTimeout is how long a machine gets to come back
                  from its reboot, or a replacement to become available.
                maxLength: 20
                pattern: ^([0-9]{1,5}[smh])+$
                type: string
                x-kubernetes-validations:
                - message: must be a duration from 1s to 24h
                  rule: duration(self) >= duration('1s') && duration(self) <= duration('24h')
              machines:
                description: machines are the names of Machines, each of which must
                  exist.
                items:
                  maxLength: 253
                  type: string
                maxItems: 5000
                minItems: 1
                type: array
                x-kubernetes-list-type: atomic
                x-kubernetes-validations:
                - message: 'cannot change: create another Maintenance'
                  rule: self == oldSelf
              maxFailures:
                description: maxFailures is how many machines may fail without stopping
                  the rest. Raising it lets a failed Maintenance go on.
                format: int32
                minimum: 0
                type: integer
              maxUnavailable:
                default: 1
                description: |-
                  maxUnavailable is how many of the cluster's machines may be under way, unhealthy or deleting at once. Control planes
                  always go one at a time.
                format: int32
                maximum: 500
                minimum: 1
                type: integer
              olderThan:
                description: olderThan selects the Machines of at least this age,
                  such as 720h.
                maxLength: 20
                pattern: ^([0-9]{1,5}[smh])+$
                type: string
                x-kubernetes-validations:
                - message: 'cannot change: create another Maintenance'
                  rule: duration(self) == duration(oldSelf)
              paused:
                description: paused keeps further machines from being begun.
                type: boolean
              reason:
                description: reason is shown to whoever meets this Maintenance's work.
                maxLength: 500
                type: string
              selector:
                description: selector selects Machines by their labels. An empty one
                  selects all of them.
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
                x-kubernetes-validations:
                - message: 'cannot change: create another Maintenance'
                  rule: self == oldSelf
              windows:
                description: windows are the times in which a machine may be begun.
                  With none, any time will do.
                items:
                  description: Window is a recurring span of time.
                  properties:
                    cron:
                      description: cron says when the window opens, in five fields,
                        such as "0 2 * * 6".
                      maxLength: 200
                      minLength: 1
                      type: string
                    duration:
                      description: duration is how long it stays open, such as 4h.
                      maxLength: 20
                      pattern: ^([0-9]{1,5}[smh])+$
                      type: string
                    timeZone:
                      description: timeZone is a name such as Europe/Berlin. The default
                        is UTC.
                      maxLength: 64
                      type: string
                  required:
                  - cron
                  - duration
                  type: object
                maxItems: 20
                type: array
                x-kubernetes-list-type: atomic
            required:
            - action
            - clusterName
            type: object
            x-kubernetes-validations:
            - message: 'the selection is empty: set machines, selector, failureDomain
                or olderThan; selector: {} selects the whole cluster'
              rule: has(self.machines) || has(self.selector) || has(self.failureDomain)
                || has(self.olderThan)
            - message: 'the selection cannot change: create another Maintenance'
              rule: has(self.machines) == has(oldSelf.machines) && has(self.selector)
                == has(oldSelf.selector) && has(self.failureDomain) == has(oldSelf.failureDomain)
                && has(self.olderThan) == has(oldSelf.olderThan)
          status:
            description: MaintenanceStatus is how far a Maintenance has come.
            properties:
              completionTime:
                description: completionTime is when the Maintenance came to one of
                  its ends.
                format: date-time
                type: string
              conditions:
                description: conditions hold Complete, which is True once the phase
                  is Done.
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
              done:
                description: done counts the machines that were replaced or rebooted.
                format: int32
                type: integer
              failed:
                description: failed counts the machines that did not come back, or
                  got no replacement.
                format: int32
                type: integer
              hasTurn:
                description: hasTurn is set while this Maintenance has or claims its
                  cluster's turn. Only one at a time begins machines.
                type: boolean
              machines:
                description: machines is the selection, which is resolved once.
                items:
                  description: MaintainedMachine is one machine of a Maintenance.
                  properties:
                    began:
                      description: began is when the machine was begun, for as long
                        as it is under way.
                      format: date-time
                      type: string
                    controlPlane:
                      type: boolean
                    gone:
                      description: gone is since when a replaced control plane's successor
                        has been awaited.
                      format: date-time
                      type: string
                    message:
                      type: string
                    name:
                      type: string
                    phase:
                      description: phase is Selected, Waiting or Begun, and in the
                        end Done, Skipped or Failed.
                      type: string
                    try:
                      description: try counts how often the machine has been begun.
                        One that had to give way, as to a rollout, is begun again.
                      format: int32
                      type: integer
                    uid:
                      type: string
                  required:
                  - name
                  - phase
                  - uid
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              message:
                description: message says what is under way, what blocks, or why the
                  Maintenance has ended.
                type: string
              nextWindow:
                description: nextWindow is when the next window opens. It is unset
                  while one is open.
                format: date-time
                type: string
              observedGeneration:
                format: int64
                type: integer
              phase:
                description: phase is Running, Waiting, Blocked or Paused, and in
                  the end Done, Failed, Refused or Cancelled.
                type: string
              skipped:
                description: skipped counts the machines that went, or were released,
                  before that.
                format: int32
                type: integer
              total:
                description: total counts the selected machines.
                format: int32
                type: integer
              underWay:
                description: underWay names the machines that have been begun.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              waitingSince:
                description: |-
                  waitingSince is when the Maintenance began to wait for a Machine that is missing or has no Node. The phase turns
                  Blocked once that wait has lasted for machineTimeout.
                format: date-time
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
