# Generated from the types in crds/src by `make crds`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: harvestjobs.gleaner.dev
spec:
  group: gleaner.dev
  names:
    categories:
    - gleaner
    kind: HarvestJob
    plural: harvestjobs
    shortNames:
    - hj
    singular: harvestjob
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .spec.hosts
      name: Hosts
      type: integer
    - jsonPath: .status.attempts
      name: Attempts
      type: integer
    - jsonPath: .status.tasks.succeeded
      name: Done
      type: integer
    - jsonPath: .status.tasks.total
      name: Tasks
      type: integer
    - jsonPath: .status.reason
      name: Reason
      type: string
    - jsonPath: .status.plannedStart
      name: Planned
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.cost
      name: Cost
      priority: 1
      type: string
    - jsonPath: .status.message
      name: Message
      priority: 1
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: A command, such as mpirun, that runs across idle desktops, or once for each task of a sweep.
        properties:
          spec:
            description: |-
              What to run, and on how much. Only `suspend`, `cancel`, `deadline`, `budget` and a sweep's `hosts` can be changed,
              and `walltime` and `resources` while the job is suspended.
            properties:
              after:
                description: Holds the job until these have ended. Its inputs are taken only then.
                items:
                  properties:
                    job:
                      description: The name of a HarvestJob in the same namespace. It need not exist yet.
                      maxLength: 253
                      minLength: 1
                      type: string
                    when:
                      default: Succeeded
                      description: How it must end. Finished is any end, a cancellation too. After another end, this job fails.
                      enum:
                      - Succeeded
                      - Failed
                      - Finished
                      type: string
                  required:
                  - job
                  type: object
                maxItems: 256
                type: array
              budget:
                description: The most credits that it may cost, over all attempts. With no deadline, it is done as early as that allows.
                maximum: 1000000000.0
                minimum: 0.0
                nullable: true
                type: number
              cancel:
                default: false
                description: Ends the job for good, and keeps its logs and outputs.
                type: boolean
                x-kubernetes-validations:
                - message: a cancelled job stays cancelled; apply it under another name to run it again
                  rule: self || !oldSelf
              checkpoint:
                description: Keeps the program's restart files, so that the next attempt finds them in place.
                nullable: true
                properties:
                  every:
                    default: 10m
                    description: The running time between two. One is also taken before a known closing.
                    maxLength: 64
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 90s, 1h30m or 2d
                      rule: self != '' && self.matches('^([0-9]{1,4}d)?([0-9]{1,6}h)?([0-9]{1,7}m)?([0-9]{1,9}s)?$')
                    - message: must not be zero
                      rule: '!self.matches(''^([0.]+[dhms%])+$'')'
                  grace:
                    default: 30s
                    description: How long a capture waits for files that are being written, and for an answer to the signal.
                    maxLength: 64
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 90s, 1h30m or 2d
                      rule: self != '' && self.matches('^([0-9]{1,4}d)?([0-9]{1,6}h)?([0-9]{1,7}m)?([0-9]{1,9}s)?$')
                  paths:
                    description: As in `outputs`, whose files are always captured too. By default, all that has changed in the working directory.
                    items:
                      maxLength: 1024
                      minLength: 1
                      type: string
                      x-kubernetes-validations:
                      - message: must be a relative path without `..`
                        rule: '!self.matches(''^/|(^|/)[.][.](/|$)'')'
                    maxItems: 256
                    type: array
                  signal:
                    description: Sent first, to the innermost processes on each host that handle it.
                    enum:
                    - SIGUSR1
                    - SIGUSR2
                    - SIGHUP
                    - SIGINT
                    - SIGTERM
                    - SIGALRM
                    - null
                    nullable: true
                    type: string
                type: object
              cleanup:
                description: |-
                  Runs on every host after the command, and before the outputs are collected. It does not
                  run after an interruption. If it fails, the status says so and the command's result stands.
                nullable: true
                properties:
                  command:
                    description: The program and its arguments, as they are written.
                    items:
                      type: string
                    minItems: 1
                    type: array
                  timeout:
                    default: 5m
                    description: The longest that it may run. The plan sets this much aside.
                    maxLength: 64
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 90s, 1h30m or 2d
                      rule: self != '' && self.matches('^([0-9]{1,4}d)?([0-9]{1,6}h)?([0-9]{1,7}m)?([0-9]{1,9}s)?$')
                    - message: must not be zero
                      rule: '!self.matches(''^([0.]+[dhms%])+$'')'
                required:
                - command
                type: object
              command:
                description: |-
                  The program and its arguments. It runs once, on the first host.
                  `$(NAME)` expands as in a pod.
                items:
                  type: string
                minItems: 1
                type: array
                x-kubernetes-validations:
                - message: must begin with the name of a program
                  rule: size(self) == 0 || self[0] != ''
              deadline:
                description: |-
                  It takes the cheapest desktops and hours that have it done by then, such as "2027-03-01T08:00:00Z".
                  If none does, it runs as soon as it can, and the status says so.
                format: date-time
                nullable: true
                type: string
              entrypoint:
                description: |-
                  Words put before the command, the job's scripts and every remote shell, for an
                  image whose own entrypoint sets up the environment.
                items:
                  type: string
                type: array
              env:
                description: Environment variables, as in a pod. They win over those that Gleaner sets, except `NVIDIA_VISIBLE_DEVICES`.
                items:
                  properties:
                    name:
                      type: string
                    value:
                      type: string
                    valueFrom:
                      properties:
                        configMapKeyRef:
                          properties:
                            key:
                              type: string
                            name:
                              type: string
                            optional:
                              type: boolean
                          required:
                          - key
                          - name
                          type: object
                        fieldRef:
                          properties:
                            apiVersion:
                              type: string
                            fieldPath:
                              type: string
                          required:
                          - fieldPath
                          type: object
                        fileKeyRef:
                          properties:
                            key:
                              type: string
                            optional:
                              type: boolean
                            path:
                              type: string
                            volumeName:
                              type: string
                          required:
                          - key
                          - path
                          - volumeName
                          type: object
                        resourceFieldRef:
                          properties:
                            containerName:
                              type: string
                            divisor:
                              nullable: true
                              x-kubernetes-int-or-string: true
                            resource:
                              type: string
                          required:
                          - resource
                          type: object
                        secretKeyRef:
                          properties:
                            key:
                              type: string
                            name:
                              type: string
                            optional:
                              type: boolean
                          required:
                          - key
                          - name
                          type: object
                      type: object
                  required:
                  - name
                  type: object
                type: array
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
                description: The image to run on every host. It needs no sshd, key or Gleaner code.
                maxLength: 1024
                minLength: 1
                pattern: ^\S+$
                type: string
              imagePullPolicy:
                description: As in a pod.
                enum:
                - Always
                - IfNotPresent
                - Never
                - null
                nullable: true
                type: string
              imagePullSecrets:
                description: As in a pod.
                items:
                  properties:
                    name:
                      type: string
                  required:
                  - name
                  type: object
                type: array
              inputs:
                description: |-
                  Files and folders that every host has in its working directory before anything
                  runs. They are taken as they are when the job is applied.
                items:
                  properties:
                    from:
                      description: Its path in the namespace's store, or among the outputs of `job`, which by default are all taken.
                      maxLength: 1024
                      minLength: 1
                      nullable: true
                      type: string
                      x-kubernetes-validations:
                      - message: must be a relative path without `..`
                        rule: '!self.matches(''^/|(^|/)[.][.](/|$)'')'
                    job:
                      description: Takes it from the outputs of this HarvestJob, and waits for that to succeed.
                      maxLength: 253
                      minLength: 1
                      nullable: true
                      type: string
                    to:
                      description: |-
                        The copy's own path in the working directory, by default the last name in `from`.
                        With `.`, a folder's files go into the working directory itself.
                      maxLength: 1024
                      minLength: 1
                      nullable: true
                      type: string
                      x-kubernetes-validations:
                      - message: must be a relative path without `..`
                        rule: '!self.matches(''^/|(^|/)[.][.](/|$)'')'
                  type: object
                  x-kubernetes-validations:
                  - message: must have from, job or both
                    rule: has(self.from) || has(self.job)
                maxItems: 256
                type: array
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
              mounts:
                description: Volumes, ConfigMaps and Secrets of the job's namespace, on every host.
                items:
                  properties:
                    claim:
                      description: The name of a PersistentVolumeClaim that is bound, and that every desktop can mount.
                      maxLength: 253
                      minLength: 1
                      nullable: true
                      type: string
                    configMap:
                      description: The name of a ConfigMap.
                      maxLength: 253
                      minLength: 1
                      nullable: true
                      type: string
                    path:
                      description: Where it is in the container.
                      maxLength: 1024
                      type: string
                      x-kubernetes-validations:
                      - message: must be a plain absolute path below /, and outside /.gleaner
                        rule: self.matches('^/[^/]') && !self.matches('^/[.]gleaner(/|$)|/[.][.]?(/|$)')
                    readOnly:
                      default: false
                      description: As in a pod.
                      type: boolean
                    secret:
                      description: The name of a Secret. Whoever gets root on one of the job's desktops can read it.
                      maxLength: 253
                      minLength: 1
                      nullable: true
                      type: string
                    subPath:
                      description: Mounts only this file or folder of it.
                      maxLength: 1024
                      minLength: 1
                      nullable: true
                      type: string
                      x-kubernetes-validations:
                      - message: must be a relative path without `..`
                        rule: '!self.matches(''^/|(^|/)[.][.](/|$)'')'
                  required:
                  - path
                  type: object
                  x-kubernetes-validations:
                  - message: must have one of claim, configMap and secret
                    rule: '[has(self.claim), has(self.configMap), has(self.secret)].exists_one(is, is)'
                maxItems: 32
                type: array
              outputs:
                description: |-
                  Files that are collected from every host when the command ends, after a failure too.
                  By default, all that have changed in the working directory. `gleaner fetch` downloads them.
                nullable: true
                properties:
                  exclude:
                    description: Those that are left out, in the same form.
                    items:
                      maxLength: 1024
                      minLength: 1
                      type: string
                      x-kubernetes-validations:
                      - message: must be a relative path without `..`
                        rule: '!self.matches(''^/|(^|/)[.][.](/|$)'')'
                    maxItems: 256
                    type: array
                  keep:
                    description: With false, no file is kept. A sweep then still keeps `results.csv` and what each task has printed.
                    nullable: true
                    type: boolean
                  paths:
                    description: |-
                      Files and folders in the working directory, or patterns such as `*.out` and `**/*.csv`.
                      By default, all that has changed there.
                    items:
                      maxLength: 1024
                      minLength: 1
                      type: string
                      x-kubernetes-validations:
                      - message: must be a relative path without `..`
                        rule: '!self.matches(''^/|(^|/)[.][.](/|$)'')'
                    maxItems: 256
                    type: array
                  to:
                    description: Their folder in the store. By default, and wherever they would replace other files, it is one of this job's alone.
                    maxLength: 1024
                    minLength: 1
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a relative path without `..`
                      rule: '!self.matches(''^/|(^|/)[.][.](/|$)'')'
                type: object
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
              prepare:
                description: |-
                  Runs on every host before the command, at every attempt, once the inputs
                  and the checkpoint are in place. If it fails, so does the job.
                nullable: true
                properties:
                  command:
                    description: The program and its arguments, as they are written.
                    items:
                      type: string
                    minItems: 1
                    type: array
                  timeout:
                    default: 5m
                    description: The longest that it may run. The plan sets this much aside.
                    maxLength: 64
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 90s, 1h30m or 2d
                      rule: self != '' && self.matches('^([0-9]{1,4}d)?([0-9]{1,6}h)?([0-9]{1,7}m)?([0-9]{1,9}s)?$')
                    - message: must not be zero
                      rule: '!self.matches(''^([0.]+[dhms%])+$'')'
                required:
                - command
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
              retries:
                default: 0
                description: |-
                  How often to start again after the job's own failure, or a task's. An interruption
                  is no failure, and is always followed by another attempt.
                format: int32
                maximum: 1000.0
                minimum: 0.0
                type: integer
              runAsGroup:
                description: The group id, by default the same as the user id. Never root.
                format: int32
                maximum: 2147483647.0
                minimum: 1.0
                nullable: true
                type: integer
              runAsUser:
                description: |-
                  The user id. By default it is 2100000000, which no account of a desktop has. Any other must be in the `userIds` of the
                  namespace's AccessPolicy. 1000 means the default unless it is listed there.
                format: int32
                maximum: 2147483647.0
                minimum: 1.0
                nullable: true
                type: integer
              runtimeClassName:
                description: |-
                  As in a pod. The runtime must run the job as processes of the desktop's
                  own kernel, or the agent cannot let it start.
                nullable: true
                type: string
              sharing:
                default: Exclusive
                description: |-
                  Exclusive has each host to itself. A Shared job is packed onto hosts
                  that other Shared jobs have, as far as their resources allow.
                enum:
                - Exclusive
                - Shared
                type: string
              slotsPerHost:
                description: |-
                  MPI ranks on each host, or a sweep's tasks at once. By default the whole CPUs in `resources`, or 1.
                  When it is set, `OMP_NUM_THREADS` divides the CPUs among the slots.
                format: int32
                maximum: 4096.0
                minimum: 1.0
                nullable: true
                type: integer
              suspend:
                default: false
                description: Gives the hosts back until it is unset. The job keeps its place in the queue, and its checkpoint.
                type: boolean
              sweep:
                description: Runs the command once for each combination of some parameters, on whatever hosts are free.
                nullable: true
                properties:
                  failedTasksOf:
                    description: |-
                      Waits for this sweep to end, and runs only the tasks that have not succeeded there, under the same indices.
                      With no parameters or table of its own, it has that sweep's.
                    maxLength: 253
                    minLength: 1
                    nullable: true
                    type: string
                  maxRunning:
                    description: The most tasks that run at once, on all hosts together.
                    format: int32
                    maximum: 10000000.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                  parameters:
                    description: Environment variables. There is a task for each combination of their values, of which the last varies fastest.
                    items:
                      properties:
                        files:
                          description: |-
                            A pattern for files of the store, such as `ligands/*.sdf`. The value is one file's
                            path, and the task has that file under that path in its own directory.
                          maxLength: 1024
                          minLength: 1
                          nullable: true
                          type: string
                          x-kubernetes-validations:
                          - message: must be a relative path without `..`
                            rule: '!self.matches(''^/|(^|/)[.][.](/|$)'')'
                        name:
                          description: The variable's name.
                          maxLength: 255
                          type: string
                        range:
                          description: Numbers at equal steps, in exact decimals.
                          nullable: true
                          properties:
                            from:
                              description: The first number.
                              x-kubernetes-preserve-unknown-fields: true
                            step:
                              description: Above zero, and 1 by default.
                              x-kubernetes-preserve-unknown-fields: true
                            to:
                              description: The last, if a step lands on it.
                              x-kubernetes-preserve-unknown-fields: true
                          required:
                          - from
                          - to
                          type: object
                        values:
                          description: A list. Quote a number to keep it as it is written, such as "7.50".
                          items:
                            x-kubernetes-preserve-unknown-fields: true
                          minItems: 1
                          nullable: true
                          type: array
                      required:
                      - name
                      type: object
                      x-kubernetes-validations:
                      - fieldPath: .name
                        message: must be a variable's name, of letters, digits and _, that begins with neither a digit nor GLEANER_
                        rule: self.name.matches('^[A-Za-z_][A-Za-z0-9_]*$') && !self.name.startsWith('GLEANER_')
                    maxItems: 64
                    minItems: 1
                    type: array
                  quorum:
                    description: A result counts when so many different desktops agree on it, byte for byte. 1 by default.
                    format: int32
                    maximum: 16.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                  table:
                    description: A CSV file with a variable in each column, and a case in each row. Each case is combined with all the parameters.
                    nullable: true
                    properties:
                      from:
                        description: Its path in the namespace's store.
                        maxLength: 1024
                        minLength: 1
                        type: string
                        x-kubernetes-validations:
                        - message: must be a relative path without `..`
                          rule: '!self.matches(''^/|(^|/)[.][.](/|$)'')'
                    required:
                    - from
                    type: object
                type: object
                x-kubernetes-validations:
                - message: must have parameters, a table or failedTasksOf
                  rule: has(self.parameters) || has(self.table) || has(self.failedTasksOf)
              virtualCluster:
                description: |-
                  Runs it on the hosts of this VirtualCluster of the same namespace. Unless it has checkpoints or is a sweep,
                  it fails at once if its `walltime` is longer than the time that is left there.
                maxLength: 253
                minLength: 1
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
              workingDir:
                description: |-
                  As in a pod. With none here or in the image, it is the job's home, which
                  is empty and writable. A directory inside the home is made for the job.
                nullable: true
                pattern: ^/
                type: string
            required:
            - command
            - image
            type: object
          status:
            description: How the job stands.
            nullable: true
            properties:
              attempts:
                description: How often the job has been given hosts, or a sweep one host.
                format: int32
                minimum: 0.0
                type: integer
              checkpoint:
                description: The checkpoint that a next attempt would go on from.
                nullable: true
                properties:
                  attempt:
                    description: The attempt that it was taken from.
                    format: int32
                    minimum: 0.0
                    type: integer
                  bytes:
                    description: Their size.
                    format: int64
                    type: integer
                  files:
                    description: How many files there are.
                    format: int64
                    type: integer
                  hosts:
                    description: How many hosts it has a part of. The next attempt gets as many.
                    format: int32
                    minimum: 0.0
                    type: integer
                  number:
                    description: Which of that attempt's it is.
                    format: int32
                    minimum: 0.0
                    type: integer
                  time:
                    description: When it was stored.
                    format: date-time
                    type: string
                  unfinished_file:
                    description: A file that was still being written when this checkpoint was taken.
                    nullable: true
                    type: string
                  warning:
                    description: Says if this checkpoint or a later one is doubtful, because a file was still being written.
                    nullable: true
                    type: string
                  work:
                    description: The running time that it keeps, which counts against the walltime.
                    maxLength: 64
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 90s, 1h30m or 2d
                      rule: self != '' && self.matches('^([0-9]{1,4}d)?([0-9]{1,6}h)?([0-9]{1,7}m)?([0-9]{1,9}s)?$')
                required:
                - attempt
                - bytes
                - files
                - hosts
                - number
                - time
                - work
                type: object
              completionTime:
                description: When the job ended.
                format: date-time
                nullable: true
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
              cost:
                description: The credits that it has been charged so far, if any.
                nullable: true
                type: string
              eligibleTime:
                description: Of a job with `after`, when those jobs had ended as it asks.
                format: date-time
                nullable: true
                type: string
              estimatedFinish:
                description: When a sweep will end, if it keeps its hosts and its tasks stay as long as they have been.
                format: date-time
                nullable: true
                type: string
              exitCode:
                description: The command's exit code, from the last attempt that succeeded or failed.
                format: int32
                nullable: true
                type: integer
              failures:
                description: How many attempts ended by the job's own failure.
                format: int32
                minimum: 0.0
                type: integer
              hostAttempts:
                description: A sweep's stay on one host is an attempt of its own. These are the numbers of those on `hostNames`.
                items:
                  format: int32
                  minimum: 0.0
                  type: integer
                type: array
              hostNames:
                description: The hosts of the current or last attempt. The first runs the command. Of a sweep, those that it holds now.
                items:
                  type: string
                type: array
              inputs:
                description: The inputs, once they have been found.
                nullable: true
                properties:
                  bytes:
                    description: Their size.
                    format: int64
                    type: integer
                  files:
                    description: How many files there are.
                    format: int64
                    type: integer
                required:
                - bytes
                - files
                type: object
              interruptions:
                description: How many attempts ended because a desktop was taken back or lost.
                format: int32
                minimum: 0.0
                type: integer
              lastCharge:
                description: How the last attempt that ended is charged.
                nullable: true
                properties:
                  attempt:
                    description: The attempt's number.
                    format: int32
                    minimum: 0.0
                    type: integer
                  charged:
                    description: 'How much of its time counts: all, the work that a checkpoint has kept, or nothing if it never began.'
                    enum:
                    - All
                    - Checkpointed
                    - Nothing
                    type: string
                required:
                - attempt
                - charged
                type: object
              logTail:
                description: The end of the output of the last attempt that failed.
                type: string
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
              outputs:
                description: The outputs, once they are safe.
                nullable: true
                properties:
                  bytes:
                    description: Their size.
                    format: int64
                    type: integer
                  files:
                    description: How many files there are.
                    format: int64
                    type: integer
                  path:
                    description: Their folder in the namespace's store.
                    type: string
                required:
                - bytes
                - files
                - path
                type: object
              outvoted:
                description: The desktops that have given a result which a quorum of others did not bear out.
                items:
                  type: string
                type: array
              pausedSince:
                description: While it is Paused, since when.
                format: date-time
                nullable: true
                type: string
              phase:
                description: Where the job is in its life. Succeeded, Failed and Cancelled are final.
                enum:
                - Pending
                - Starting
                - Running
                - Paused
                - Suspended
                - Succeeded
                - Failed
                - Cancelled
                type: string
              pinnedImage:
                description: Of a job with checkpoints, the digest that its image had at first. Later attempts keep to it.
                nullable: true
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
              refusals:
                description: How many attempts in a row could not start, through no fault of the job's.
                format: int32
                minimum: 0.0
                type: integer
              restingUntil:
                description: After several of those, the job asks for no hosts until this time.
                format: date-time
                nullable: true
                type: string
              restoredUnfinishedFile:
                description: A file that was still being written in a checkpoint that the job has gone on from.
                nullable: true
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
              runAsUser:
                description: The user id of the current or last attempt.
                format: int32
                minimum: 0.0
                nullable: true
                type: integer
              setAside:
                description: The desktops that a sweep no longer uses, since it could not start there, or they failed what others complete.
                items:
                  type: string
                type: array
              setAsideUntil:
                description: When those get another chance. So they do if the sweep is suspended.
                format: date-time
                nullable: true
                type: string
              startTime:
                description: When the command of the current or last attempt started.
                format: date-time
                nullable: true
                type: string
              tasks:
                description: A sweep's tasks. One counts when its result is in the store.
                nullable: true
                properties:
                  failed:
                    description: How many have used up their retries.
                    format: int32
                    minimum: 0.0
                    type: integer
                  succeeded:
                    description: How many have a result that counts.
                    format: int32
                    minimum: 0.0
                    type: integer
                  total:
                    description: How many there are.
                    format: int32
                    minimum: 0.0
                    type: integer
                required:
                - failed
                - succeeded
                - total
                type: object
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
              waitsForStore:
                description: Whether the job asks for no hosts because its namespace is over its quota, or its files are unavailable.
                type: boolean
            required:
            - attempts
            - failures
            - interruptions
            - phase
            - refusals
            type: object
        required:
        - spec
        title: HarvestJob
        type: object
    served: true
    storage: true
    subresources:
      status: {}
