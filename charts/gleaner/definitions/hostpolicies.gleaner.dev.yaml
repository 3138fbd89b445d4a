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
        description: The terms on which desktops are lent. A desktop that no policy selects is not lent.
        properties:
          spec:
            description: The desktops that the policy applies to, its terms, and its hours.
            properties:
              calendars:
                description: |-
                  iCalendar files whose events close or open the desktops. If a calendar cannot be read, its last good copy is used. If
                  there is no copy, the desktops are closed.
                items:
                  properties:
                    configMap:
                      description: A ConfigMap in Gleaner's namespace that holds the calendar.
                      nullable: true
                      properties:
                        key:
                          description: The key in the object's data.
                          maxLength: 253
                          minLength: 1
                          type: string
                        name:
                          description: The object's name.
                          maxLength: 253
                          minLength: 1
                          pattern: ^[a-z0-9][-.a-z0-9]*$
                          type: string
                      required:
                      - key
                      - name
                      type: object
                    effect:
                      default: Close
                      description: Close closes the desktops during events, as for a timetable. Open adds the events to the `open` hours, as for holidays.
                      enum:
                      - Close
                      - Open
                      type: string
                    locations:
                      additionalProperties:
                        type: string
                      description: |-
                        Maps a LOCATION to a room, where their names differ. If this field is set, or any LOCATION is a room's name, an event with
                        a LOCATION applies only to that room. Otherwise every event applies to every desktop.
                      nullable: true
                      type: object
                    refreshEvery:
                      default: 5m
                      description: How often a URL is read again. A ConfigMap is read whenever it changes.
                      maxLength: 64
                      type: string
                      x-kubernetes-validations:
                      - message: must be a duration such as 90s, 1h30m or 2d
                        rule: self != '' && self.matches('^([0-9]{1,4}d)?([0-9]{1,6}h)?([0-9]{1,7}m)?([0-9]{1,9}s)?$')
                      - message: must not be zero
                        rule: "!self.matches('^([0.]+[dhms%])+$')"
                    url:
                      description: The calendar's http, https or webcal URL. Anyone who can list policies can see it.
                      maxLength: 4096
                      nullable: true
                      type: string
                      x-kubernetes-validations:
                      - message: must begin with https://, http:// or webcal://
                        rule: self.matches('(?i)^(https?|webcal)://')
                    urlFrom:
                      description: Reads the URL from a Secret, to keep the URL private.
                      nullable: true
                      properties:
                        secretKeyRef:
                          description: A Secret in Gleaner's namespace.
                          properties:
                            key:
                              description: The key in the object's data.
                              maxLength: 253
                              minLength: 1
                              type: string
                            name:
                              description: The object's name.
                              maxLength: 253
                              minLength: 1
                              pattern: ^[a-z0-9][-.a-z0-9]*$
                              type: string
                          required:
                          - key
                          - name
                          type: object
                      required:
                      - secretKeyRef
                      type: object
                  type: object
                  x-kubernetes-validations:
                  - message: needs exactly one of configMap, url and urlFrom
                    rule: "[has(self.configMap), has(self.url), has(self.urlFrom)].exists_one(given, given)"
                maxItems: 32
                type: array
              closed:
                description: |-
                  When the desktops may not be lent. This overrides anything that opens them. The closings of all the policies that select a
                  desktop apply together.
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
                maxItems: 256
                type: array
              handBack:
                default: 15m
                description: How long before a closing a desktop is handed back.
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: must be a duration such as 90s, 1h30m or 2d
                  rule: self != '' && self.matches('^([0-9]{1,4}d)?([0-9]{1,6}h)?([0-9]{1,7}m)?([0-9]{1,9}s)?$')
              hostSelector:
                description: Selects the desktops by node label. By default, all desktops.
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
              idleAfter:
                default: 5m
                description: How long a desktop must be unused before a job starts on it.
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
                description: How much of the desktop jobs may use.
                properties:
                  cpu:
                    default: 100%
                    description: The share of the desktop's CPUs.
                    maxLength: 64
                    type: string
                    x-kubernetes-validations:
                    - message: must be a percentage from 0% to 100%, with its sign
                      rule: self != '' && self.matches('^(100([.]00?)?|[0-9]{1,2}([.][0-9]{1,2})?)%$')
                    - message: must not be zero
                      rule: "!self.matches('^([0.]+[dhms%])+$')"
                  disk:
                    default: 50%
                    description: The share of the desktop's free disk space, for jobs' files.
                    maxLength: 64
                    type: string
                    x-kubernetes-validations:
                    - message: must be a percentage from 0% to 100%, with its sign
                      rule: self != '' && self.matches('^(100([.]00?)?|[0-9]{1,2}([.][0-9]{1,2})?)%$')
                    - message: must not be zero
                      rule: "!self.matches('^([0.]+[dhms%])+$')"
                  gpus:
                    default: true
                    description: Whether jobs may use the desktop's GPUs.
                    type: boolean
                  memory:
                    default: 60%
                    description: The share of the desktop's memory.
                    maxLength: 64
                    type: string
                    x-kubernetes-validations:
                    - message: must be a percentage from 0% to 100%, with its sign
                      rule: self != '' && self.matches('^(100([.]00?)?|[0-9]{1,2}([.][0-9]{1,2})?)%$')
                    - message: must not be zero
                      rule: "!self.matches('^([0.]+[dhms%])+$')"
                type: object
              mode:
                description: |-
                  Lend runs jobs on idle desktops. Observe reports their state, and runs no jobs. ClosingsOnly sets no terms, and only adds
                  its closings to those of other policies.
                enum:
                - Lend
                - Observe
                - ClosingsOnly
                type: string
              onActivity:
                default: Pause
                description: |-
                  What keyboard or mouse input does to a job. Pause freezes the job until the desktop is quiet again, and vacates it at a
                  login. Vacate kills the job at once. Nice lets the job continue at idle priority, even after a login.
                enum:
                - Pause
                - Vacate
                - Nice
                type: string
              open:
                description: When the desktops may be lent. By default, always.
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
                maxItems: 256
                nullable: true
                type: array
              pauseFor:
                default: 2m
                description: How long a job may stay frozen before it is vacated.
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: must be a duration such as 90s, 1h30m or 2d
                  rule: self != '' && self.matches('^([0-9]{1,4}d)?([0-9]{1,6}h)?([0-9]{1,7}m)?([0-9]{1,9}s)?$')
              power:
                description: Whether desktops are woken for work, and put to sleep when there is none. By default, neither.
                properties:
                  sleepAfter:
                    description: Puts an idle desktop to sleep after this long without work. By default, desktops are not put to sleep.
                    maxLength: 64
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 90s, 1h30m or 2d
                      rule: self != '' && self.matches('^([0-9]{1,4}d)?([0-9]{1,6}h)?([0-9]{1,7}m)?([0-9]{1,9}s)?$')
                    - message: must not be zero
                      rule: "!self.matches('^([0.]+[dhms%])+$')"
                  wake:
                    default: false
                    description: |-
                      Whether a sleeping desktop is woken for work, by wake-on-LAN. One desktop
                      of each subnet is then kept awake, to send the packets.
                    type: boolean
                type: object
              price:
                description: What the desktops cost. By default they are free.
                nullable: true
                properties:
                  byDemand:
                    description: Multiplies every price by a factor that rises with the share of the policy's desktops that are granted.
                    nullable: true
                    properties:
                      least:
                        description: The factor when no desktop is granted, such as 0.5.
                        format: double
                        maximum: 1000.0
                        minimum: 0.0
                        type: number
                      most:
                        description: The factor when all desktops are granted, such as 2. The factor rises from `least` in four equal steps.
                        format: double
                        maximum: 1000.0
                        minimum: 0.0
                        type: number
                    required:
                    - least
                    - most
                    type: object
                    x-kubernetes-validations:
                    - message: least must not be more than most
                      rule: self.least <= self.most
                  perCpuHour:
                    description: |-
                      Credits per CPU-hour, to three decimal places. An Exclusive job pays for all the CPUs that a desktop lends, and a Shared
                      job only for its own.
                    maximum: 1000000000.0
                    minimum: 0.0
                    type: number
                  periods:
                    description: Different prices for certain hours. Where periods overlap, the first applies.
                    items:
                      properties:
                        hours:
                          description: The hours in which the price applies, in the policy's `timeZone`.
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
                        perCpuHour:
                          description: Credits per CPU-hour during these hours.
                          maximum: 1000000000.0
                          minimum: 0.0
                          type: number
                      required:
                      - hours
                      - perCpuHour
                      type: object
                    maxItems: 16
                    type: array
                required:
                - perCpuHour
                type: object
              priority:
                default: 0
                description: If several policies select a desktop, the highest priority sets its terms. Ties go to the first policy by name.
                format: int32
                type: integer
              remoteLogins:
                default:
                  effect: InUse
                description: How remote logins, such as over SSH, are treated.
                properties:
                  effect:
                    default: InUse
                    description: InUse treats a remote login as somebody using the desktop, regardless of `whileLoggedIn`.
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
                    description: The share of all CPUs that the desktop's own programs use.
                    maxLength: 64
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a percentage from 0% to 100%, with its sign
                      rule: self != '' && self.matches('^(100([.]00?)?|[0-9]{1,2}([.][0-9]{1,2})?)%$')
                  io:
                    description: The share of time in which some of the desktop's own programs are waiting for disk I/O.
                    maxLength: 64
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a percentage from 0% to 100%, with its sign
                      rule: self != '' && self.matches('^(100([.]00?)?|[0-9]{1,2}([.][0-9]{1,2})?)%$')
                  memory:
                    description: The share of memory that the desktop's own programs use, excluding caches.
                    maxLength: 64
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a percentage from 0% to 100%, with its sign
                      rule: self != '' && self.matches('^(100([.]00?)?|[0-9]{1,2}([.][0-9]{1,2})?)%$')
                type: object
              stopAbove:
                description: |-
                  A job is paused while the desktop's own load is above this. The job is vacated instead if the memory threshold is
                  exceeded, or if `onActivity` is Vacate.
                properties:
                  cpu:
                    description: The share of all CPUs that the desktop's own programs use.
                    maxLength: 64
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a percentage from 0% to 100%, with its sign
                      rule: self != '' && self.matches('^(100([.]00?)?|[0-9]{1,2}([.][0-9]{1,2})?)%$')
                  io:
                    description: The share of time in which some of the desktop's own programs are waiting for disk I/O.
                    maxLength: 64
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a percentage from 0% to 100%, with its sign
                      rule: self != '' && self.matches('^(100([.]00?)?|[0-9]{1,2}([.][0-9]{1,2})?)%$')
                  memory:
                    description: The share of memory that the desktop's own programs use, excluding caches.
                    maxLength: 64
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a percentage from 0% to 100%, with its sign
                      rule: self != '' && self.matches('^(100([.]00?)?|[0-9]{1,2}([.][0-9]{1,2})?)%$')
                type: object
              timeZone:
                description: The time zone of `open`, `closed` and `price`, such as Europe/Paris. It also applies to calendar times that have no zone.
                maxLength: 64
                minLength: 1
                nullable: true
                type: string
              whileLoggedIn:
                default: Never
                description: "Whether a desktop can be idle while somebody is logged in: Never, WhenLocked, or WhenQuiet (no keyboard or mouse input)."
                enum:
                - Never
                - WhenLocked
                - WhenQuiet
                type: string
            required:
            - mode
            type: object
            x-kubernetes-validations:
            - fieldPath: .timeZone
              message: is required with open or closed hours
              rule: has(self.timeZone) || (!has(self.open) || size(self.open) == 0) && !has(self.closed)
            - fieldPath: .timeZone
              message: is required with a price's periods
              rule: has(self.timeZone) || !has(self.price) || !has(self.price.periods)
            - fieldPath: .price
              message: a ClosingsOnly policy sets no terms, so it takes no price
              rule: self.mode != 'ClosingsOnly' || !has(self.price)
            - fieldPath: .power
              message: a ClosingsOnly policy sets no terms, so it takes no power
              rule: self.mode != 'ClosingsOnly' || !has(self.power)
            - fieldPath: .mode
              message: a ClosingsOnly policy opens nothing, so it takes no open hours and no calendar with effect Open
              rule: self.mode != 'ClosingsOnly' || !has(self.open) && (!has(self.calendars) || self.calendars.all(c, c.effect == 'Close'))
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
              desktops:
                description: The number of desktops that take their terms from this policy or, in ClosingsOnly mode, their closings.
                format: int32
                minimum: 0.0
                type: integer
              message:
                description: The reason for the current state, in a sentence.
                type: string
              observedGeneration:
                description: The generation of the spec that this status reflects.
                format: int64
                nullable: true
                type: integer
              reason:
                description: The reason for the current state, in one word.
                type: string
              unmatchedRooms:
                description: The rooms of the policy's desktops that no event in its campus-wide calendars mentions.
                items:
                  type: string
                type: array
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
