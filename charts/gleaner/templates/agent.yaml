apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "gleaner.namespaced" (list . "gleaner-agent") | nindent 2 }}
spec:
  # Any share of the desktops may be switched off, and must not stall a rollout.
  updateStrategy:
    rollingUpdate: {maxUnavailable: 100%}
  selector:
    matchLabels: {app.kubernetes.io/name: gleaner-agent}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: gleaner-agent
        {{- include "gleaner.labels" . | nindent 8 }}
    spec:
      serviceAccountName: gleaner-agent
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      nodeSelector: {gleaner.dev/desktop: "true"}
      tolerations: [{operator: Exists}]
      priorityClassName: system-node-critical
      # To find each job's launcher, and signal it from outside its container.
      hostPID: true
      enableServiceLinks: false
      terminationGracePeriodSeconds: 5
      securityContext:
        # Root owns the cgroups' files.
        runAsUser: 0
        runAsGroup: 0
        seccompProfile: {type: RuntimeDefault}
        # Ubuntu's profile for containers refuses them the system bus.
        appArmorProfile: {type: Unconfined}
      containers:
        - name: agent
          image: {{ include "gleaner.image" . | quote }}
          command: [gleaner-agent]
          args: [--cgroups=/desktop/cgroup]
          env:
            - {name: GLEANER_NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: DBUS_SYSTEM_BUS_ADDRESS, value: "unix:path=/desktop/dbus/system_bus_socket"}
          resources: {{ toJson .Values.agent.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: [KILL]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: cgroup, mountPath: /desktop/cgroup}
            - {name: dbus, mountPath: /desktop/dbus, readOnly: true}
            - {name: state, mountPath: /run/gleaner}
      volumes:
        - {name: cgroup, hostPath: {path: /sys/fs/cgroup, type: Directory}}
        # The directory and not the socket, which a restart of the bus replaces.
        - {name: dbus, hostPath: {path: /run/dbus, type: DirectoryOrCreate}}
        - {name: state, hostPath: {path: /run/gleaner, type: DirectoryOrCreate}}
