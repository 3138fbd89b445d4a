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
    - jsonPath: .status.openUntil
      name: Open-Until
      type: string
    - jsonPath: .status.card.cpus
      name: CPUs
      type: integer
    - jsonPath: .status.card.memory
      name: Memory
      type: string
    - jsonPath: .status.card.gflops
      name: Gflops
      type: number
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.orders.keepAwake
      name: Keeper
      priority: 1
      type: boolean
    - jsonPath: .spec.orders.called
      name: Called
      priority: 1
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
              open:
                description: |-
                  When it may be lent in the coming weeks, in order. Outside these, and
                  past the last, it is Closed.
                items:
                  properties:
                    from:
                      description: When it begins. With none, it has begun.
                      format: date-time
                      nullable: true
                      type: string
                    until:
                      description: When the desktop is handed back. With none, nothing closes it.
                      format: date-time
                      nullable: true
                      type: string
                  type: object
                type: array
              orders:
                description: What it is to do about its own sleep and its neighbours', under a policy's `power`.
                properties:
                  called:
                    description: Since when it is being woken. That wake does not count as somebody's activity.
                    format: date-time
                    nullable: true
                    type: string
                  keepAwake:
                    description: Whether it is the one that stays awake for its subnet, while nobody is at it.
                    type: boolean
                  sleep:
                    description: When it was told to go to sleep. It does so once, and not with a login or an inhibitor.
                    format: date-time
                    nullable: true
                    type: string
                  wake:
                    description: The hardware addresses to which it sends wake-on-LAN packets.
                    items:
                      type: string
                    type: array
                type: object
              probing:
                description: Whom it measures the network with, while it is lent and idle.
                nullable: true
                properties:
                  dailyBytes:
                    description: The most bytes that it sends and receives for that in a day.
                    format: uint64
                    minimum: 0.0
                    type: integer
                  peers:
                    description: The only desktops that it probes, and the only ones that it answers.
                    items:
                      properties:
                        address:
                          description: Its node's address.
                          type: string
                        name:
                          description: Its node's name.
                          type: string
                      required:
                      - address
                      - name
                      type: object
                    maxItems: 16
                    type: array
                required:
                - dailyBytes
                - peers
                type: object
              terms:
                description: The terms in force. With none, the desktop is Closed.
                nullable: true
                properties:
                  idleAfter:
                    default: 5m
                    description: How long a desktop must have been left alone before a job starts on it.
                    maxLength: 64
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 90s, 1h30m or 2d
                      rule: self != '' && self.matches('^([0-9]{1,4}d)?([0-9]{1,6}h)?([0-9]{1,7}m)?([0-9]{1,9}s)?$')
                  lend:
                    default:
                      cpu: 100%
                      disk: 50%
                      gpus: true
                      memory: 60%
                    description: How much of the desktop jobs may have.
                    properties:
                      cpu:
                        default: 100%
                        description: The share of its CPUs.
                        maxLength: 64
                        type: string
                        x-kubernetes-validations:
                        - message: must be a percentage from 0% to 100%, with its sign
                          rule: self != '' && self.matches('^(100([.]00?)?|[0-9]{1,2}([.][0-9]{1,2})?)%$')
                        - message: must not be zero
                          rule: '!self.matches(''^([0.]+[dhms%])+$'')'
                      disk:
                        default: 50%
                        description: The share of its free disk, for a job's files.
                        maxLength: 64
                        type: string
                        x-kubernetes-validations:
                        - message: must be a percentage from 0% to 100%, with its sign
                          rule: self != '' && self.matches('^(100([.]00?)?|[0-9]{1,2}([.][0-9]{1,2})?)%$')
                        - message: must not be zero
                          rule: '!self.matches(''^([0.]+[dhms%])+$'')'
                      gpus:
                        default: true
                        description: Whether jobs may use its GPUs.
                        type: boolean
                      memory:
                        default: 60%
                        description: The share of its memory.
                        maxLength: 64
                        type: string
                        x-kubernetes-validations:
                        - message: must be a percentage from 0% to 100%, with its sign
                          rule: self != '' && self.matches('^(100([.]00?)?|[0-9]{1,2}([.][0-9]{1,2})?)%$')
                        - message: must not be zero
                          rule: '!self.matches(''^([0.]+[dhms%])+$'')'
                    type: object
                  mode:
                    description: Lend runs jobs on idle desktops. Observe reports their state, and runs no jobs. ClosingsOnly sets no terms, and only adds its closings to others'.
                    enum:
                    - Lend
                    - Observe
                    - ClosingsOnly
                    type: string
                  onActivity:
                    default: Pause
                    description: |-
                      What a touch of keyboard or mouse does to a job. Pause freezes it until
                      the desk is quiet again, and vacates it at a login. Vacate kills it at
                      once. Nice lets it run on at idle priority, through a login too.
                    enum:
                    - Pause
                    - Vacate
                    - Nice
                    type: string
                  pauseFor:
                    default: 2m
                    description: How long a job may stay frozen before it is vacated.
                    maxLength: 64
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 90s, 1h30m or 2d
                      rule: self != '' && self.matches('^([0-9]{1,4}d)?([0-9]{1,6}h)?([0-9]{1,7}m)?([0-9]{1,9}s)?$')
                  policy:
                    description: The HostPolicy that sets them.
                    type: string
                  power:
                    description: Whether it is woken for work, and put to sleep without. By default, neither.
                    properties:
                      sleepAfter:
                        description: An idle desktop that has had no work for so long is put to sleep. By default, none is.
                        maxLength: 64
                        nullable: true
                        type: string
                        x-kubernetes-validations:
                        - message: must be a duration such as 90s, 1h30m or 2d
                          rule: self != '' && self.matches('^([0-9]{1,4}d)?([0-9]{1,6}h)?([0-9]{1,7}m)?([0-9]{1,9}s)?$')
                        - message: must not be zero
                          rule: '!self.matches(''^([0.]+[dhms%])+$'')'
                      wake:
                        default: false
                        description: |-
                          Whether a sleeping desktop is woken for work, by wake-on-LAN. One desktop
                          of each subnet is then kept awake, to send the packets.
                        type: boolean
                    type: object
                  remoteLogins:
                    default:
                      effect: InUse
                    description: What a login over the network means.
                    properties:
                      effect:
                        default: InUse
                        description: InUse counts it like a login at the desk, whatever `whileLoggedIn` says.
                        enum:
                        - InUse
                        - Ignore
                        type: string
                      exempt:
                        description: Accounts whose remote logins never count, such as a configuration tool's.
                        items:
                          maxLength: 256
                          minLength: 1
                          type: string
                        maxItems: 256
                        type: array
                    type: object
                  startBelow:
                    description: A job starts only when the desktop's own load has been below this for `idleAfter`.
                    properties:
                      cpu:
                        description: The share of all its CPUs that the desktop's own programs use.
                        maxLength: 64
                        nullable: true
                        type: string
                        x-kubernetes-validations:
                        - message: must be a percentage from 0% to 100%, with its sign
                          rule: self != '' && self.matches('^(100([.]00?)?|[0-9]{1,2}([.][0-9]{1,2})?)%$')
                      io:
                        description: The share of the time in which some of them wait for a disk.
                        maxLength: 64
                        nullable: true
                        type: string
                        x-kubernetes-validations:
                        - message: must be a percentage from 0% to 100%, with its sign
                          rule: self != '' && self.matches('^(100([.]00?)?|[0-9]{1,2}([.][0-9]{1,2})?)%$')
                      memory:
                        description: The share of its memory that they use, caches aside.
                        maxLength: 64
                        nullable: true
                        type: string
                        x-kubernetes-validations:
                        - message: must be a percentage from 0% to 100%, with its sign
                          rule: self != '' && self.matches('^(100([.]00?)?|[0-9]{1,2}([.][0-9]{1,2})?)%$')
                    type: object
                  stopAbove:
                    description: |-
                      A job is paused while the desktop's own load is above this. It is vacated
                      if that is for memory, or if `onActivity` is Vacate.
                    properties:
                      cpu:
                        description: The share of all its CPUs that the desktop's own programs use.
                        maxLength: 64
                        nullable: true
                        type: string
                        x-kubernetes-validations:
                        - message: must be a percentage from 0% to 100%, with its sign
                          rule: self != '' && self.matches('^(100([.]00?)?|[0-9]{1,2}([.][0-9]{1,2})?)%$')
                      io:
                        description: The share of the time in which some of them wait for a disk.
                        maxLength: 64
                        nullable: true
                        type: string
                        x-kubernetes-validations:
                        - message: must be a percentage from 0% to 100%, with its sign
                          rule: self != '' && self.matches('^(100([.]00?)?|[0-9]{1,2}([.][0-9]{1,2})?)%$')
                      memory:
                        description: The share of its memory that they use, caches aside.
                        maxLength: 64
                        nullable: true
                        type: string
                        x-kubernetes-validations:
                        - message: must be a percentage from 0% to 100%, with its sign
                          rule: self != '' && self.matches('^(100([.]00?)?|[0-9]{1,2}([.][0-9]{1,2})?)%$')
                    type: object
                  whileLoggedIn:
                    default: Never
                    description: |-
                      Whether a desktop at which somebody is logged in can be idle: Never,
                      WhenLocked, or WhenQuiet, which is when keyboard and mouse lie still.
                    enum:
                    - Never
                    - WhenLocked
                    - WhenQuiet
                    type: string
                required:
                - mode
                - policy
                type: object
              termsGeneration:
                description: The generation in which its terms or its hours last changed. It is lent once its status has observed that.
                format: int64
                nullable: true
                type: integer
            type: object
          status:
            description: Written by the desktop's agent, or by the operator when the agent is gone.
            nullable: true
            properties:
              assessment:
                description: How waking it has gone. The operator writes this.
                properties:
                  failedWakes:
                    description: How many calls in a row it has not answered.
                    format: uint8
                    maximum: 255.0
                    minimum: 0.0
                    nullable: true
                    type: integer
                  obstacle:
                    description: Why it cannot be woken, though it sleeps and its policy allows that.
                    maxLength: 256
                    nullable: true
                    type: string
                  retryAt:
                    description: After such a call, it is not called again before this.
                    format: date-time
                    nullable: true
                    type: string
                  wakingTime:
                    description: How long it takes from a call until it can be lent, as measured.
                    maxLength: 64
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 90s, 1h30m or 2d
                      rule: self != '' && self.matches('^([0-9]{1,4}d)?([0-9]{1,6}h)?([0-9]{1,7}m)?([0-9]{1,9}s)?$')
                  woken:
                    description: Whether it is awake because it was called.
                    type: boolean
                type: object
              card:
                description: What the desktop is made of.
                nullable: true
                properties:
                  architecture:
                    description: The processor's architecture, such as amd64.
                    type: string
                  cpuFeatures:
                    description: What the processor can do, as Linux names it.
                    items:
                      type: string
                    type: array
                  cpuModel:
                    description: The processor's name.
                    nullable: true
                    type: string
                  cpus:
                    description: How many logical CPUs it has.
                    format: int32
                    minimum: 0.0
                    type: integer
                  freeDisk:
                    description: The free space where jobs keep their files, to within a tenth.
                    nullable: true
                    type: string
                  gflops:
                    description: |-
                      The Gflop/s of one core at multiplying matrices, times its cores.
                      It is measured once after each boot, when the desktop is first lent.
                    format: double
                    nullable: true
                    type: number
                  lends:
                    additionalProperties:
                      maxLength: 32
                      minimum: 0.0
                      pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,2})?$
                      x-kubernetes-preserve-unknown-fields: true
                    description: |-
                      What a job can have: the node's allocatable resources, less what pods
                      other than jobs' request, and at most what its policy lends.
                    maxProperties: 64
                    type: object
                  linkSpeed:
                    description: The speed of its network link, in bits a second, if the link has one.
                    nullable: true
                    type: string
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
              declinesSleep:
                description: Whether it was told to sleep, and a session or a program keeps it awake.
                type: boolean
              giveBackSeconds:
                description: 'How long the last give-back took: from the agent''s noticing somebody, until the jobs stood still or were gone.'
                format: double
                nullable: true
                type: number
              message:
                description: The same, in a sentence.
                type: string
              network:
                description: Where it is on the network, and what it has measured there.
                nullable: true
                properties:
                  hardwareAddress:
                    description: That of its network card, by which it is woken.
                    maxLength: 64
                    nullable: true
                    type: string
                  readings:
                    description: What it has measured. A figure stays until it has clearly changed.
                    items:
                      properties:
                        bandwidth:
                          description: The bits a second that came from it.
                          maxLength: 64
                          nullable: true
                          type: string
                          x-kubernetes-validations:
                          - message: must be a number of bits a second, such as 900M or 2G
                            rule: self != '' && self.matches('^([0-9]{1,15}|[0-9]{1,6}([.][0-9]{1,3})?([kMG]|[KMG]i))$')
                        latency:
                          description: The shortest round trip.
                          maxLength: 64
                          type: string
                          x-kubernetes-validations:
                          - message: must be a time such as 500us or 2ms
                            rule: self != '' && self.matches('^[0-9]{1,7}([.][0-9]{1,3})?(us|µs|ms|s)$')
                        peer:
                          description: The other desktop.
                          maxLength: 253
                          type: string
                      required:
                      - latency
                      - peer
                      type: object
                    maxItems: 16
                    type: array
                  subnet:
                    description: That of its link, such as 10.1.2.0/24.
                    maxLength: 64
                    nullable: true
                    type: string
                type: object
              observedGeneration:
                description: The generation of the spec that this status answers.
                format: int64
                nullable: true
                type: integer
              openUntil:
                description: While it is open, when it will be handed back.
                format: date-time
                nullable: true
                type: string
              pods:
                additionalProperties:
                  enum:
                  - RunsOn
                  - Paused
                  - GivenBack
                  - Withdrawn
                  type: string
                description: What the agent has done with each job pod, by its UID, unless that simply runs on an idle desktop.
                type: object
              reason:
                description: Why things are as they are, in one word.
                type: string
              since:
                description: Since when it has been in that state.
                format: date-time
                nullable: true
                type: string
              state:
                description: Jobs start only on a desktop that is Idle, under a policy that lends it.
                enum:
                - Idle
                - InUse
                - Closed
                - Asleep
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
