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
            description: It is empty. To change an allowance, change an AccessPolicy.
            type: object
          status:
            description: All amounts are credits.
            nullable: true
            properties:
              allowance:
                description: For this period. With none, it may spend any amount.
                nullable: true
                type: string
              balance:
                description: The allowance, less what is held and charged. Tasks that run to their end can take it below zero.
                nullable: true
                type: string
              charged:
                description: In this period, which without an allowance is the month.
                type: string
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
              held:
                description: The most that its running jobs and its reservations can still cost.
                type: string
              message:
                description: The same, in a sentence.
                type: string
              observedGeneration:
                description: The generation of the spec that this status answers.
                format: int64
                nullable: true
                type: integer
              policy:
                description: The AccessPolicy that holds for the namespace.
                nullable: true
                type: string
              reason:
                description: Why things are as they are, in one word.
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
