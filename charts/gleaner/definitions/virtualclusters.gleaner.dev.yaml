# Generated from the types in crds/src by `make crds`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: virtualclusters.gleaner.dev
spec:
  group: gleaner.dev
  names:
    categories:
    - gleaner
    kind: VirtualCluster
    plural: virtualclusters
    shortNames:
    - vc
    singular: virtualcluster
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .spec.hosts
      name: Hosts
      type: integer
    - jsonPath: .status.plannedStart
      name: Planned
      type: string
    - jsonPath: .status.grant.endsAt
      name: Ends
      type: string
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
        description: A place in the queue for desktops, and then the desktops granted. Each HarvestJob has one.
        properties:
          spec:
            description: The hosts that are wanted, and for how long.
            properties:
              budget:
                description: The most credits that it may cost, over all attempts. With no deadline, it is done as early as that allows.
                maximum: 1000000000.0
                minimum: 0.0
                nullable: true
                type: number
              deadline:
                description: |-
                  It takes the cheapest desktops and hours that have it done by then, such as "2027-03-01T08:00:00Z".
                  If none does, it runs as soon as it can, and the status says so.
                format: date-time
                nullable: true
                type: string
              hosts:
                description: |-
                  How many desktops to hold, all at once: 1 by default. For a sweep, the
                  most that it holds at once, with no bound by default.
                format: int32
                maximum: 10000.0
                minimum: 1.0
                nullable: true
                type: integer
              image:
                description: The image that `gleaner shell` and `gleaner exec` run on its hosts. Those that hold it are preferred.
                maxLength: 1024
                minLength: 1
                nullable: true
                pattern: ^\S+$
                type: string
              job:
                description: |-
                  Set by the operator alone, on the VirtualCluster of a HarvestJob. One
                  without it holds its hosts for its walltime, for the jobs that name it.
                nullable: true
                properties:
                  appetite:
                    description: Makes it a sweep's, whose hosts come and go.
                    nullable: true
                    properties:
                      isOwed:
                        default: false
                        description: Whether it has had hosts, and lost them all. Its next is then its own for a time.
                        type: boolean
                      returned:
                        description: The hosts of its grant that it has no use for.
                        items:
                          type: string
                        type: array
                      shunned:
                        description: Those that it must not be given.
                        items:
                          type: string
                        type: array
                      taskSeconds:
                        description: About how long a task takes, in seconds.
                        format: int32
                        minimum: 0.0
                        type: integer
                      wanted:
                        description: It grows up to so many hosts.
                        format: int32
                        minimum: 0.0
                        type: integer
                      workSeconds:
                        description: With a deadline, a budget or a price, about how many seconds one host would need for the tasks that are left, once that is known.
                        format: int64
                        nullable: true
                        type: integer
                    required:
                    - taskSeconds
                    - wanted
                    type: object
                  extraTime:
                    description: What its own scripts may take beyond their default timeouts. A limit on walltime counts it.
                    maxLength: 64
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 90s, 1h30m or 2d
                      rule: self != '' && self.matches('^([0-9]{1,4}d)?([0-9]{1,6}h)?([0-9]{1,7}m)?([0-9]{1,9}s)?$')
                  image:
                    description: Hosts that hold this image are preferred.
                    nullable: true
                    type: string
                  inside:
                    description: The standing VirtualCluster whose hosts the job uses.
                    nullable: true
                    type: string
                  interval:
                    description: Of a job with checkpoints, the longest that it runs from one to the next.
                    maxLength: 64
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 90s, 1h30m or 2d
                      rule: self != '' && self.matches('^([0-9]{1,4}d)?([0-9]{1,6}h)?([0-9]{1,7}m)?([0-9]{1,9}s)?$')
                  kept:
                    description: What its checkpoint keeps.
                    nullable: true
                    properties:
                      hosts:
                        description: How many hosts it has a part of. The next attempt gets as many.
                        format: int32
                        minimum: 0.0
                        type: integer
                      work:
                        description: The running time that it keeps, which counts against the walltime.
                        maxLength: 64
                        type: string
                        x-kubernetes-validations:
                        - message: must be a duration such as 90s, 1h30m or 2d
                          rule: self != '' && self.matches('^([0-9]{1,4}d)?([0-9]{1,6}h)?([0-9]{1,7}m)?([0-9]{1,9}s)?$')
                    required:
                    - hosts
                    - work
                    type: object
                  mayOutlastCluster:
                    description: Whether the job starts even if its walltime outlasts its standing VirtualCluster, as one with checkpoints does.
                    type: boolean
                  overhead:
                    description: What the job's files and scripts may take, beyond its walltime.
                    maxLength: 64
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 90s, 1h30m or 2d
                      rule: self != '' && self.matches('^([0-9]{1,4}d)?([0-9]{1,6}h)?([0-9]{1,7}m)?([0-9]{1,9}s)?$')
                  released:
                    description: The job has finished with every grant up to this serial.
                    format: int32
                    minimum: 0.0
                    type: integer
                  sequence:
                    description: Orders the jobs that were applied within one second.
                    format: int64
                    type: integer
                  submittedAt:
                    description: When the job was applied, which is its place in the queue.
                    format: date-time
                    type: string
                  user:
                    description: The job's `runAsUser`.
                    format: int32
                    minimum: 0.0
                    nullable: true
                    type: integer
                  wants:
                    description: Whether the job wants hosts now, later or never again.
                    enum:
                    - Now
                    - Later
                    - Never
                    type: string
                required:
                - released
                - sequence
                - submittedAt
                - wants
                type: object
              maxRisk:
                description: |-
                  The chance of interruption that is acceptable, such as 30%. The work waits until
                  desktops are that safe. With 100% it starts as soon as it fits. By default it is the
                  administrator's for a job, and 100% for a VirtualCluster and the jobs inside one.
                maxLength: 64
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: must be a percentage from 0% to 100%, with its sign
                  rule: self != '' && self.matches('^(100([.]00?)?|[0-9]{1,2}([.][0-9]{1,2})?)%$')
              minHosts:
                description: Fewer than `hosts` will do, down to this many, if that starts it sooner.
                format: int32
                maximum: 10000.0
                minimum: 1.0
                nullable: true
                type: integer
              placement:
                description: |-
                  Which desktops will do. The tightest switch, room or building that fits
                  is preferred in any case.
                properties:
                  cpuFeatures:
                    description: |-
                      Only desktops whose processor has all of these, such as avx2. The names
                      are those of an IdleHost's `status.card.cpuFeatures`.
                    items:
                      maxLength: 63
                      minLength: 1
                      type: string
                    maxItems: 64
                    type: array
                  hostSelector:
                    description: Only desktops whose node labels match.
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
                  maxLatency:
                    description: The longest round trip between any two of its hosts, as measured, such as 500us or 2ms.
                    maxLength: 64
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a time such as 500us or 2ms
                      rule: self != '' && self.matches('^[0-9]{1,7}([.][0-9]{1,3})?(us|µs|ms|s)$')
                  minBandwidth:
                    description: The fewest bits a second between any two of its hosts, as measured, such as 900M.
                    maxLength: 64
                    nullable: true
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a number of bits a second, such as 900M or 2G
                      rule: 'type(self) == int ? self >= 0 && self < 1000000000000000 : self.matches(''^([0-9]{1,15}|[0-9]{1,6}([.][0-9]{1,3})?([kMG]|[KMG]i))$'')'
                  minBisection:
                    description: |-
                      The fewest bits a second between any half of its hosts and the other half, such as 2G.
                      It holds its share of each uplink that it spans, which no other job's minBisection can then count on.
                    maxLength: 64
                    nullable: true
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a number of bits a second, such as 900M or 2G
                      rule: 'type(self) == int ? self >= 0 && self < 1000000000000000 : self.matches(''^([0-9]{1,15}|[0-9]{1,6}([.][0-9]{1,3})?([kMG]|[KMG]i))$'')'
                  minGflops:
                    description: Only desktops whose `status.card.gflops` is at least this.
                    format: double
                    minimum: 0.0
                    nullable: true
                    type: number
                  within:
                    description: |-
                      All hosts must share one site, building, room or switch, or one of the
                      levels that the administrator has named in their place.
                    maxLength: 63
                    minLength: 1
                    nullable: true
                    type: string
                type: object
              resources:
                additionalProperties:
                  maxLength: 32
                  minimum: 0.0
                  pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,2})?$
                  x-kubernetes-preserve-unknown-fields: true
                description: |-
                  The request and limit on each host, of any Kubernetes resource, such as
                  `{cpu: 2, memory: 4Gi}`. Where cpu, memory or ephemeral-storage is not
                  named, the limit is all that the host lends, or under Shared one job's part of it.
                maxProperties: 64
                type: object
              sharing:
                default: Exclusive
                description: |-
                  Exclusive has each host to itself. A Shared job is packed onto hosts
                  that other Shared jobs have, as far as their resources allow.
                enum:
                - Exclusive
                - Shared
                type: string
              startAt:
                description: |-
                  Makes it a reservation for this time, such as "2027-03-01T19:00:00Z",
                  which is confirmed or refused at once.
                format: date-time
                nullable: true
                type: string
              walltime:
                default: 1h
                description: |-
                  The longest time that the work may run, such as 90s, 1h30m or 2d. For a sweep, each task.
                  Pauses do not count. Of earlier attempts, the work that a checkpoint keeps does.
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: must be a duration such as 90s, 1h30m or 2d
                  rule: self != '' && self.matches('^([0-9]{1,4}d)?([0-9]{1,6}h)?([0-9]{1,7}m)?([0-9]{1,9}s)?$')
                - message: must not be zero
                  rule: '!self.matches(''^([0.]+[dhms%])+$'')'
            type: object
          status:
            description: The allocator's answer.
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
              cost:
                description: The credits that it has been charged so far, if any.
                nullable: true
                type: string
              earliestStart:
                description: Of a reservation that is refused, the earliest `startAt` from then on that would have worked.
                format: date-time
                nullable: true
                type: string
              grant:
                description: The hosts that it holds.
                nullable: true
                properties:
                  draining:
                    description: Of a sweep, the hosts that get no more tasks, because they are too dear or its money is running out.
                    items:
                      type: string
                    type: array
                  endsAt:
                    description: |-
                      When the hosts are due back. A job's grant is extended while nothing else needs them.
                      A sweep has its first host until then, and any host for as long as nothing else needs it.
                    format: date-time
                    type: string
                  hostNames:
                    description: The hosts, of which neighbours stand together.
                    items:
                      type: string
                    type: array
                  price:
                    description: What the hosts together cost an hour when they were granted, unless they were free.
                    nullable: true
                    type: string
                  serial:
                    description: Counts this cluster's grants from 1. A job's attempt has the same number.
                    format: int32
                    minimum: 0.0
                    type: integer
                required:
                - endsAt
                - hostNames
                - serial
                type: object
              maxRisk:
                description: 'The chance of interruption that is accepted: the spec''s, or else the default.'
                maxLength: 64
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: must be a percentage from 0% to 100%, with its sign
                  rule: self != '' && self.matches('^(100([.]00?)?|[0-9]{1,2}([.][0-9]{1,2})?)%$')
              message:
                description: The same, in a sentence.
                type: string
              nearestBudget:
                description: If its budget is too small for its deadline, or for any, the nearest that would do.
                nullable: true
                type: string
              nearestDeadline:
                description: If its deadline cannot be met, the nearest that can.
                format: date-time
                nullable: true
                type: string
              observedGeneration:
                description: The generation of the spec that this status answers.
                format: int64
                nullable: true
                type: integer
              phase:
                description: |-
                  Reserved until its `startAt`, and Active while it holds hosts. Refused
                  means that the spec cannot be used, or the reservation cannot be had.
                enum:
                - Pending
                - Reserved
                - Active
                - Ended
                - Refused
                type: string
              plannedStart:
                description: While it waits, when it is expected to get its hosts. This is an estimate.
                format: date-time
                nullable: true
                type: string
              promisedStart:
                description: |-
                  No later submission makes it wait past this time. Whatever else does is
                  named in an Event.
                format: date-time
                nullable: true
                type: string
              reason:
                description: Why things are as they are, in one word.
                type: string
              risk:
                description: |-
                  The chance of interruption from its planned start, or of a job's current or last attempt.
                  There is none until the desktops have been watched for a day.
                maxLength: 64
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: must be a percentage from 0% to 100%, with its sign
                  rule: self != '' && self.matches('^(100([.]00?)?|[0-9]{1,2}([.][0-9]{1,2})?)%$')
              riskNow:
                description: While only that holds it back, the chance of interruption if it started now.
                maxLength: 64
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: must be a percentage from 0% to 100%, with its sign
                  rule: self != '' && self.matches('^(100([.]00?)?|[0-9]{1,2}([.][0-9]{1,2})?)%$')
              wait:
                description: What it waits for.
                nullable: true
                properties:
                  domain:
                    description: The name of that domain.
                    nullable: true
                    type: string
                  hosts:
                    description: How many hosts it is planned on.
                    format: int32
                    minimum: 0.0
                    type: integer
                  idle:
                    description: How many that would suit it are idle now, in its domain if it has one.
                    format: int32
                    minimum: 0.0
                    type: integer
                  level:
                    description: With `placement.within`, the level of the domain that it is planned in, such as room.
                    nullable: true
                    type: string
                required:
                - hosts
                - idle
                type: object
            required:
            - phase
            type: object
        required:
        - spec
        title: VirtualCluster
        type: object
    served: true
    storage: true
    subresources:
      status: {}
