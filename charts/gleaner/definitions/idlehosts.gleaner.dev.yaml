# Generated from the types in crds/src by `make crds`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: idlehosts.gleaner.dev
spec:
  group: gleaner.dev
  names:
    categories:
    - gleaner
    kind: IdleHost
    plural: idlehosts
    shortNames:
    - ih
    singular: idlehost
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.state
      name: State
      type: string
    - jsonPath: .status.reason
      name: Reason
      type: string
    - jsonPath: .spec.terms.mode
      name: Mode
      type: string
    - jsonPath: .spec.terms.policy
      name: Policy
      type: string
    - jsonPath: .status.card.cpus
      name: CPUs
      type: integer
    - jsonPath: .status.card.memory
      name: Memory
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.message
      name: Message
      priority: 1
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: 'A desktop, named after its node: the terms in force there, and whether it is idle.'
        properties:
          spec:
            description: Written by the operator. To change it, change a HostPolicy.
            properties:
              terms:
                description: The terms in force. With none, the desktop is Closed.
                nullable: true
                properties:
                  idleAfter:
                    default: 5m
                    description: How long a desktop must have had nobody logged in before it is idle.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 90s, 1h30m or 2d
                      rule: self != '' && self.matches('^([0-9]{1,4}d)?([0-9]{1,6}h)?([0-9]{1,7}m)?([0-9]{1,9}s)?$')
                  mode:
                    description: |-
                      Lend runs jobs on idle desktops. Observe reports their state, and
                      touches nothing.
                    enum:
                    - Lend
                    - Observe
                    type: string
                  policy:
                    description: The HostPolicy that sets them.
                    type: string
                required:
                - mode
                - policy
                type: object
            type: object
          status:
            description: Written by the desktop's agent, or by the operator when the agent is gone.
            nullable: true
            properties:
              card:
                description: What the desktop is made of.
                nullable: true
                properties:
                  architecture:
                    description: The processor's architecture, such as amd64.
                    type: string
                  cpus:
                    description: How many logical CPUs it has.
                    format: int32
                    minimum: 0.0
                    type: integer
                  lends:
                    additionalProperties:
                      maxLength: 32
                      minimum: 0.0
                      pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,2})?$
                      x-kubernetes-preserve-unknown-fields: true
                    description: |-
                      What a job can have: the node's allocatable resources, less what pods
                      other than jobs' request.
                    maxProperties: 64
                    type: object
                  memory:
                    description: How much memory it has.
                    type: string
                required:
                - architecture
                - cpus
                - lends
                - memory
                type: object
              conditions:
                description: Ready, and those other conditions that are true.
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      format: int64
                      type: integer
                    reason:
                      type: string
                    status:
                      type: string
                    type:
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
              message:
                description: The same, in a sentence.
                type: string
              observedGeneration:
                description: The generation of the spec that this status answers.
                format: int64
                nullable: true
                type: integer
              reason:
                description: Why things are as they are, in one word.
                type: string
              state:
                description: Jobs run only on a desktop that is Idle, under a policy that lends it.
                enum:
                - Idle
                - InUse
                - Closed
                - Offline
                - Unknown
                type: string
            required:
            - state
            type: object
        required:
        - spec
        title: IdleHost
        type: object
    served: true
    storage: true
    subresources:
      status: {}
