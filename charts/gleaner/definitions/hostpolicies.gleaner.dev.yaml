# Generated from the types in crds/src by `make crds`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: hostpolicies.gleaner.dev
spec:
  group: gleaner.dev
  names:
    categories:
    - gleaner
    kind: HostPolicy
    plural: hostpolicies
    singular: hostpolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.mode
      name: Mode
      type: string
    - jsonPath: .spec.priority
      name: Priority
      type: integer
    - jsonPath: .spec.idleAfter
      name: Idle-After
      type: string
    - jsonPath: .status.desktops
      name: Desktops
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: The terms on which desktops are lent. A desktop that no policy selects is not lent.
        properties:
          spec:
            description: Which desktops the policy is for, and its terms.
            properties:
              hostSelector:
                description: The desktops whose node labels match. By default, all of them.
                properties:
                  matchExpressions:
                    description: Tests that the node's labels must all pass.
                    items:
                      properties:
                        key:
                          description: The label to test.
                          type: string
                        operator:
                          description: How to test it.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: The values to compare it with.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - message: In and NotIn need values; Exists and DoesNotExist take none
                        rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                    maxItems: 64
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: Labels that the node must have, each with this value.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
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
              priority:
                default: 0
                description: |-
                  Of the policies that select a desktop, the highest sets its terms, and
                  among equals the first by name.
                format: int32
                type: integer
            required:
            - mode
            type: object
          status:
            description: What the policy applies to.
            nullable: true
            properties:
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
              desktops:
                description: How many desktops have their terms from this policy.
                format: int32
                minimum: 0.0
                type: integer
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
            required:
            - desktops
            type: object
        required:
        - spec
        title: HostPolicy
        type: object
    served: true
    storage: true
    subresources:
      status: {}
