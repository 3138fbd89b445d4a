# Generated from the types in crds/src by `make crds`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: accesspolicies.gleaner.dev
spec:
  group: gleaner.dev
  names:
    categories:
    - gleaner
    kind: AccessPolicy
    plural: accesspolicies
    singular: accesspolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.priority
      name: Priority
      type: integer
    - jsonPath: .spec.weight
      name: Weight
      type: number
    - jsonPath: .status.namespaces
      name: Namespaces
      type: integer
    - jsonPath: .status.reason
      name: Reason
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
        description: The limits, share and allowance of namespaces. With none at all there are no limits; with any, a namespace that none selects gets nothing.
        properties:
          spec:
            description: Which namespaces the policy is for, and what each of them may have.
            properties:
              allowance:
                description: What each namespace may spend. By default, any amount.
                nullable: true
                properties:
                  credits:
                    description: How many. What is left at the end of a period is not carried over.
                    maximum: 1000000000.0
                    minimum: 0.0
                    type: number
                  per:
                    default: Month
                    description: 'It renews at midnight: each day, each Monday, or on the first of the month or the year.'
                    enum:
                    - Day
                    - Week
                    - Month
                    - Year
                    type: string
                required:
                - credits
                type: object
              egress:
                default: Anywhere
                description: Where their jobs may connect to. Cluster takes a network plugin that enforces NetworkPolicies.
                enum:
                - Anywhere
                - Cluster
                type: string
              firstCall:
                description: |-
                  The desktops on which they have first call. Others are promised none of
                  these, and start there only while no job of these namespaces waits for them.
                nullable: true
                properties:
                  matchExpressions:
                    description: Tests that its labels must all pass.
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
                    description: Labels that it must have, each with this value.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              hostSelector:
                description: The desktops that they may use, by node labels. By default, all of them.
                properties:
                  matchExpressions:
                    description: Tests that its labels must all pass.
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
                    description: Labels that it must have, each with this value.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              images:
                description: |-
                  The images that they may run; by default, any. One that ends in `*` stands for all whose full names
                  begin so, as in `docker.io/library/*`.
                items:
                  maxLength: 1024
                  minLength: 1
                  pattern: ^[^*\s]*\*?$
                  type: string
                maxItems: 256
                nullable: true
                type: array
              limits:
                default: {}
                description: For each namespace. What is not named has no limit.
                properties:
                  hostsAtOnce:
                    description: The most hosts of all of them together.
                    format: int32
                    minimum: 0.0
                    nullable: true
                    type: integer
                  hostsPerJob:
                    description: The most hosts of one job or VirtualCluster.
                    format: int32
                    minimum: 0.0
                    nullable: true
                    type: integer
                  reservationAhead:
                    description: How far ahead a reservation may begin, such as 7d.
                    maxLength: 64
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 90s, 1h30m or 2d
                      rule: self != '' && self.matches('^([0-9]{1,4}d)?([0-9]{1,6}h)?([0-9]{1,7}m)?([0-9]{1,9}s)?$')
                  reservationHosts:
                    description: The most hosts of one reservation. With 0 it can make none.
                    format: int32
                    minimum: 0.0
                    nullable: true
                    type: integer
                  waitingJobs:
                    description: How many of its jobs are in the queue. Later ones wait outside it.
                    format: int32
                    minimum: 1.0
                    nullable: true
                    type: integer
                  walltime:
                    description: The longest `walltime` of one.
                    maxLength: 64
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 90s, 1h30m or 2d
                      rule: self != '' && self.matches('^([0-9]{1,4}d)?([0-9]{1,6}h)?([0-9]{1,7}m)?([0-9]{1,9}s)?$')
                    - message: must not be zero
                      rule: '!self.matches(''^([0.]+[dhms%])+$'')'
                type: object
              namespaceSelector:
                description: The namespaces whose labels match. By default, all of them.
                properties:
                  matchExpressions:
                    description: Tests that its labels must all pass.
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
                    description: Labels that it must have, each with this value.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              periods:
                description: Other limits at some hours. Where two periods overlap, the first holds.
                items:
                  properties:
                    hours:
                      description: When it holds.
                      items:
                        description: A window in the week. It belongs to the day on which it starts.
                        properties:
                          days:
                            description: Days such as Mon-Fri or Sat,Sun. By default, every day.
                            maxLength: 64
                            type: string
                            x-kubernetes-validations:
                            - message: must be days such as Mon, Mon-Fri or Sat,Sun
                              rule: self != '' && self.matches('(?i)^((mon|fri|sun)(day)?|tue(sday)?|wed(nesday)?|thu(rsday)?|sat(urday)?)( *[-,] *((mon|fri|sun)(day)?|tue(sday)?|wed(nesday)?|thu(rsday)?|sat(urday)?))*$')
                          end:
                            description: The last date on which it holds.
                            format: date
                            nullable: true
                            type: string
                          from:
                            description: When it starts, such as "19:00". By default, at midnight.
                            maxLength: 64
                            type: string
                            x-kubernetes-validations:
                            - message: must be a time from 00:00 to 23:59
                              rule: self != '' && self.matches('^([01]?[0-9]|2[0-3]):[0-5][0-9]$')
                          start:
                            description: The first date on which it holds, such as "2027-01-11".
                            format: date
                            nullable: true
                            type: string
                          to:
                            description: When it ends, on the next day unless this is after `from`. By default, at midnight.
                            maxLength: 64
                            type: string
                            x-kubernetes-validations:
                            - message: must be a time from 00:00 to 24:00
                              rule: self != '' && self.matches('^(([01]?[0-9]|2[0-3]):[0-5][0-9]|24:00)$')
                        type: object
                      maxItems: 32
                      minItems: 1
                      type: array
                    limits:
                      description: What is not named stays as the policy's own `limits` have it.
                      properties:
                        hostsAtOnce:
                          description: The most hosts of all of them together.
                          format: int32
                          minimum: 0.0
                          nullable: true
                          type: integer
                        hostsPerJob:
                          description: The most hosts of one job or VirtualCluster.
                          format: int32
                          minimum: 0.0
                          nullable: true
                          type: integer
                        walltime:
                          description: The longest `walltime` of one.
                          maxLength: 64
                          nullable: true
                          type: string
                          x-kubernetes-validations:
                          - message: must be a duration such as 90s, 1h30m or 2d
                            rule: self != '' && self.matches('^([0-9]{1,4}d)?([0-9]{1,6}h)?([0-9]{1,7}m)?([0-9]{1,9}s)?$')
                          - message: must not be zero
                            rule: '!self.matches(''^([0.]+[dhms%])+$'')'
                      type: object
                  required:
                  - hours
                  - limits
                  type: object
                maxItems: 16
                type: array
              priority:
                default: 0
                description: Of the policies that select a namespace, the highest alone holds, and among equals the first by name.
                format: int32
                type: integer
              timeZone:
                description: The zone of `periods` and of the allowance, such as Europe/Paris. For the allowance it is UTC by default.
                maxLength: 64
                minLength: 1
                nullable: true
                type: string
              userIds:
                description: The values that `runAsUser` may have, besides the default. List no id that an account of a desktop has, unless that person may see the jobs.
                items:
                  properties:
                    from:
                      description: The first.
                      format: int32
                      minimum: 0.0
                      type: integer
                    to:
                      description: The last.
                      format: int32
                      minimum: 0.0
                      type: integer
                  required:
                  - from
                  - to
                  type: object
                  x-kubernetes-validations:
                  - message: from must not be more than to
                    rule: self.from <= self.to
                maxItems: 256
                nullable: true
                type: array
              weight:
                default: 1.0
                description: Each namespace's share of the desktops while others want them too. Twice the weight gets twice the host-hours.
                format: double
                maximum: 1000000.0
                type: number
                x-kubernetes-validations:
                - message: must be at least 0.001
                  rule: self >= 0.001
            type: object
            x-kubernetes-validations:
            - fieldPath: .timeZone
              message: is required with periods
              rule: has(self.timeZone) || !has(self.periods) || size(self.periods) == 0
          status:
            description: What the policy applies to, and what is wrong with it.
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
              message:
                description: The same, in a sentence.
                type: string
              namespaces:
                description: How many namespaces it holds for.
                format: int32
                minimum: 0.0
                type: integer
              observedGeneration:
                description: The generation of the spec that this status answers.
                format: int64
                nullable: true
                type: integer
              reason:
                description: Why things are as they are, in one word.
                type: string
            required:
            - namespaces
            type: object
        required:
        - spec
        title: AccessPolicy
        type: object
    served: true
    storage: true
    subresources:
      status: {}
