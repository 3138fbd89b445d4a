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
            description: The namespaces that the policy applies to, and the limits on each.
            properties:
              allowance:
                description: The credits that each namespace may spend. By default, unlimited.
                nullable: true
                properties:
                  credits:
                    description: The credits for each period. Unused credits are not carried over.
                    maximum: 1000000000.0
                    minimum: 0.0
                    type: number
                  per:
                    default: Month
                    description: "How often the allowance renews. It renews at midnight: daily, on Monday, or on the first of the month or the year."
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
                description: Where jobs may open connections to. Cluster requires a network plugin that enforces NetworkPolicies.
                enum:
                - Anywhere
                - Cluster
                type: string
              firstCall:
                description: |-
                  Selects desktops on which these namespaces take precedence. Jobs of other namespaces get no promised start on these
                  desktops, and start there only while no job of these namespaces is waiting for them.
                nullable: true
                properties:
                  matchExpressions:
                    description: Label requirements that must all be met.
                    items:
                      properties:
                        key:
                          description: The label to test.
                          type: string
                        operator:
                          description: How to test the label.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: The values for `In` and `NotIn`.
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
                    description: Labels that must all be present, with these values.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              hostSelector:
                description: Selects the desktops that the namespaces may use, by node label. By default, all desktops.
                properties:
                  matchExpressions:
                    description: Label requirements that must all be met.
                    items:
                      properties:
                        key:
                          description: The label to test.
                          type: string
                        operator:
                          description: How to test the label.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: The values for `In` and `NotIn`.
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
                    description: Labels that must all be present, with these values.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              images:
                description: |-
                  The images that jobs may run; by default, any. An entry that ends in `*` is a prefix of the full image name, as in
                  `docker.io/library/*`.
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
                description: The limits for each namespace separately. An omitted field means no limit.
                properties:
                  hostsAtOnce:
                    description: The most hosts for all the namespace's jobs and VirtualClusters together.
                    format: int32
                    minimum: 0.0
                    nullable: true
                    type: integer
                  hostsPerJob:
                    description: The most hosts for one job or VirtualCluster.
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
                    description: The most hosts in one reservation. 0 forbids reservations.
                    format: int32
                    minimum: 0.0
                    nullable: true
                    type: integer
                  waitingJobs:
                    description: The most jobs that the namespace may have in the queue. Further jobs wait outside the queue.
                    format: int32
                    minimum: 1.0
                    nullable: true
                    type: integer
                  walltime:
                    description: The longest `walltime` for one job or VirtualCluster.
                    maxLength: 64
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 90s, 1h30m or 2d
                      rule: self != '' && self.matches('^([0-9]{1,4}d)?([0-9]{1,6}h)?([0-9]{1,7}m)?([0-9]{1,9}s)?$')
                    - message: must not be zero
                      rule: "!self.matches('^([0.]+[dhms%])+$')"
                type: object
              namespaceSelector:
                description: Selects the namespaces by label. By default, all namespaces.
                properties:
                  matchExpressions:
                    description: Label requirements that must all be met.
                    items:
                      properties:
                        key:
                          description: The label to test.
                          type: string
                        operator:
                          description: How to test the label.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: The values for `In` and `NotIn`.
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
                    description: Labels that must all be present, with these values.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              periods:
                description: Different limits for certain hours. Where periods overlap, the first applies.
                items:
                  properties:
                    hours:
                      description: The hours in which the period applies.
                      items:
                        description: A weekly time window. It belongs to the day on which it starts.
                        properties:
                          days:
                            description: Days such as Mon-Fri or Sat,Sun. By default, every day.
                            maxLength: 64
                            type: string
                            x-kubernetes-validations:
                            - message: must be days such as Mon, Mon-Fri or Sat,Sun
                              rule: self != '' && self.matches('(?i)^((mon|fri|sun)(day)?|tue(sday)?|wed(nesday)?|thu(rsday)?|sat(urday)?)( *[-,] *((mon|fri|sun)(day)?|tue(sday)?|wed(nesday)?|thu(rsday)?|sat(urday)?))*$')
                          end:
                            description: The last date on which the window applies.
                            format: date
                            nullable: true
                            type: string
                          from:
                            description: The start time, such as "19:00". By default, midnight.
                            maxLength: 64
                            type: string
                            x-kubernetes-validations:
                            - message: must be a time from 00:00 to 23:59
                              rule: self != '' && self.matches('^([01]?[0-9]|2[0-3]):[0-5][0-9]$')
                          start:
                            description: The first date on which the window applies, such as "2027-01-11".
                            format: date
                            nullable: true
                            type: string
                          to:
                            description: The end time, which is on the next day unless it is later than `from`. By default, midnight.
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
                      description: The limits during these hours. An omitted field keeps its value from the policy's own `limits`.
                      properties:
                        hostsAtOnce:
                          description: The most hosts for all the namespace's jobs and VirtualClusters together.
                          format: int32
                          minimum: 0.0
                          nullable: true
                          type: integer
                        hostsPerJob:
                          description: The most hosts for one job or VirtualCluster.
                          format: int32
                          minimum: 0.0
                          nullable: true
                          type: integer
                        walltime:
                          description: The longest `walltime` for one job or VirtualCluster.
                          maxLength: 64
                          nullable: true
                          type: string
                          x-kubernetes-validations:
                          - message: must be a duration such as 90s, 1h30m or 2d
                            rule: self != '' && self.matches('^([0-9]{1,4}d)?([0-9]{1,6}h)?([0-9]{1,7}m)?([0-9]{1,9}s)?$')
                          - message: must not be zero
                            rule: "!self.matches('^([0.]+[dhms%])+$')"
                      type: object
                  required:
                  - hours
                  - limits
                  type: object
                maxItems: 16
                type: array
              priority:
                default: 0
                description: If several policies select a namespace, only the highest priority applies. Ties go to the first policy by name.
                format: int32
                type: integer
              timeZone:
                description: The time zone of `periods` and `allowance`, such as Europe/Paris. The allowance uses UTC by default.
                maxLength: 64
                minLength: 1
                nullable: true
                type: string
              userIds:
                description: |-
                  The values allowed for `runAsUser`, besides the default. Do not list the id of a desktop's account unless that account's
                  user may see the jobs.
                items:
                  properties:
                    from:
                      description: The first user id in the range.
                      format: int32
                      minimum: 0.0
                      type: integer
                    to:
                      description: The last user id in the range.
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
                description: Each namespace's fair share when desktops are contended. Twice the weight gets twice the host-hours.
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
            description: What the policy applies to, and any problem with the policy.
            nullable: true
            properties:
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
              message:
                description: The reason for the current state, in a sentence.
                type: string
              namespaces:
                description: The number of namespaces that the policy applies to.
                format: int32
                minimum: 0.0
                type: integer
              observedGeneration:
                description: The generation of the spec that this status reflects.
                format: int64
                nullable: true
                type: integer
              reason:
                description: The reason for the current state, in one word.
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
