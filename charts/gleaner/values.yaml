image:
  # Required: where you pushed the image.
  repository: ""
  # By default, the chart's appVersion.
  tag: ""
  # Secrets in Gleaner's namespace, as in a pod: [{name: registry}].
  pullSecrets: []

# The HostPolicy gleaner-default, which selects every desktop and is below all others.
defaultPolicy:
  # Observe reports each desktop's state and runs no jobs. Lend runs jobs.
  mode: Observe
  # How long a desktop must have been left alone before a job starts on it.
  idleAfter: 5m

# The levels that `placement.within` can name, from widest to tightest, each with its node label.
topology:
  - {name: site, label: gleaner.dev/site}
  - {name: building, label: gleaner.dev/building}
  - {name: room, label: gleaner.dev/room}
  - {name: switch, label: gleaner.dev/switch}

network:
  # Whether desktops that are lent and idle measure latency and bandwidth to a few others, on TCP port 7477.
  measure: true
  # The most that one desktop sends and receives for that in a day.
  dailyTraffic: 512Mi
  # The bits a second of the uplinks that you know, by a domain's labels from the widest: {north/library/a: 10G}.
  uplinks: {}

# The campus's time zone, such as Europe/Paris, so that its rooms' habits hold when the clocks change.
timeZone: UTC

queue:
  # How much of one namespace's waiting work is promised a start, as hosts times walltime in hours. Its
  # oldest job always is. More makes starts surer, and waits longer on average.
  promisedHostHours: 50
  # The chance of interruption that a job accepts, unless it names its own. Less wastes less work,
  # and holds more of it back for the night. With 100% such jobs start as soon as they fit.
  maxRisk: 20%
  # How many jobs with `sharing: Shared` one desktop takes.
  jobsPerHost: 4

# What holds the namespaces' files, jobs' logs and checkpoints, the plan, the rooms' history, and the last good copy of each calendar.
store:
  # How much one namespace may keep, and the same for some by name: {physics: 100Gi}.
  # The results of jobs that have already started may bring the total to twice that.
  quota: 5Gi
  quotas: {}
  # The volume. Uninstalling keeps it, and an upgrade grows it if its class allows that.
  size: 20Gi
  # By default, the cluster's default class.
  storageClassName: ""
  # Mounts the volume although there is a bucket, for `gleaner store copy volume`.
  mountVolume: false
  # With a bucket, an S3 service takes the volume's place. Move an existing store there first, with `gleaner store copy`.
  s3:
    bucket: ""
    # A folder in the bucket that is Gleaner's alone.
    prefix: ""
    # Such as https://s3.example.edu. By default, Amazon's.
    endpoint: ""
    region: us-east-1
    # A Secret in Gleaner's namespace, with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
    credentialsSecret: ""

# A prepare and a cleanup that stand around every job's own, in its container and as its user:
# {prepare: {command: [sh, -c, "..."], timeout: 1m}}
scripts: {}

# The groups that may list desktops and policies, and reach the broker. The
# broker shows them only the namespaces that they may edit.
userGroups:
  - system:authenticated

# The namespaces that may put pods other than jobs on a desktop, beside kube-system and Gleaner's own: [kube-flannel, monitoring].
# Such a pod can be root under a person's session, so name only those in which nobody but administrators can create pods.
trustedNamespaces: []

# Where any node of the cluster may show its static pods. A desktop can forge such a pod, so name only those that have some.
staticPodNamespaces:
  - kube-system

dashboard:
  # `gleaner dashboard` always works, under the caller's own rights. With true, the Service gleaner-dashboard
  # also shows every namespace's jobs to whoever reaches it, such as an Ingress with a login, and any pod.
  open: false

monitoring:
  # A PodMonitor for the operator and the agents, and a PrometheusRule. Both need the Prometheus Operator.
  podMonitor: false
  alerts: false
  # A ConfigMap with the label grafana_dashboard, which Grafana's sidecar looks for.
  grafana: false
  # On those three, for whatever selects them: {release: prometheus}.
  labels: {}

# Of the operator and the agents: text or json.
logFormat: text

operator:
  # As in a container.
  resources:
    requests: {cpu: 100m, memory: 128Mi}
  # As in a pod, also for those of `helm test` and `helm uninstall`. None of them runs on a desktop, whatever these say.
  # With no selector they run on a control-plane node, or on one with the label node-restriction.kubernetes.io/gleaner-operator.
  # A selector replaces that rule, so choose a label that no kubelet can give itself.
  nodeSelector: {}
  tolerations:
    - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}

agent:
  # Whether it reads keyboards and mice, of which it keeps only the time of the last touch.
  # With false it is given no device, and a job runs on until a login.
  inputDevices: true
  # As in a pod, for desktops with taints of your own.
  tolerations: []
  # What the kubelet sets aside for it. It leaves its pod's cgroup, so limits would have no effect.
  resources:
    requests: {cpu: 50m, memory: 32Mi}
