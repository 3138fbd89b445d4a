# Generated from the types in crds/src by `make crds`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: accounts.gleaner.dev
spec:
  group: gleaner.dev
  names:
    categories:
    - gleaner
    kind: Account
    plural: accounts
    singular: account
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.allowance
      name: Allowance
      type: string
    - jsonPath: .status.held
      name: Held
      type: string
    - jsonPath: .status.charged
      name: Charged
      type: string
    - jsonPath: .status.balance
      name: Balance
      type: string
    - jsonPath: .status.renewsAt
      name: Renews
      type: string
    - jsonPath: .status.policy
      name: Policy
      type: string
    - jsonPath: .status.message
      name: Message
      priority: 1
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: What a namespace may spend, and what it has. It is a view of the ledger, so deleting it changes nothing.
        properties:
          spec:
            description: The spec is empty. To change an allowance, edit an AccessPolicy.
            type: object
          status:
            description: All amounts are credits.
            nullable: true
            properties:
              allowance:
                description: The allowance for the current period. If it is absent, spending is unlimited.
                nullable: true
                type: string
              balance:
                description: The allowance minus `held` and `charged`. Tasks that are allowed to finish can make it negative.
                nullable: true
                type: string
              charged:
                description: The charges in the current period. Without an allowance, the period is the month.
                type: string
              conditions:
                description: The Ready condition, and any other conditions that are true.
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
              held:
                description: The most that the namespace's running jobs and reservations can still cost.
                type: string
              message:
                description: The reason for the current state, in a sentence.
                type: string
              observedGeneration:
                description: The generation of the spec that this status reflects.
                format: int64
                nullable: true
                type: integer
              policy:
                description: The AccessPolicy that applies to the namespace.
                nullable: true
                type: string
              reason:
                description: The reason for the current state, in one word.
                type: string
              renewsAt:
                description: When the next period begins.
                format: date-time
                type: string
            required:
            - charged
            - held
            - renewsAt
            type: object
        required:
        - spec
        title: Account
        type: object
    served: true
    storage: true
    subresources:
      status: {}
