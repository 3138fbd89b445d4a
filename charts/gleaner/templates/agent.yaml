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
      # Nothing evicts it. But a desktop that is off has a NoSchedule taint which is not tolerated here,
      # so it does not count as wanting an agent, and neither Helm nor Argo CD waits for it.
      tolerations:
        - {operator: Exists, effect: NoExecute}
        - {operator: Exists, key: gleaner.dev/desktop}
        {{- range .Values.agent.tolerations }}
        - {{ toJson . }}
        {{- end }}
      priorityClassName: system-node-critical
      # To find each job's launcher, and signal it from outside its container.
      hostPID: true
      # To measure the desktop's own link, and to send wake-on-LAN packets on it.
      hostNetwork: true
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
          command: [gleaner-tether, gleaner-agent]
          args:
            - --log-format={{ .Values.logFormat }}
            - --sys=/desktop/sys
            - --scratch=/scratch
            - --state=/run/gleaner
            - --credentials=/credentials
            - --metrics-token=/metrics/token
            {{- if .Values.agent.inputDevices }}
            - --input=/desktop/input
            {{- end }}
          env:
            - {name: GLEANER_NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: DBUS_SYSTEM_BUS_ADDRESS, value: "unix:path=/desktop/dbus/system_bus_socket"}
          ports:
            - {name: metrics, containerPort: 9476}
          readinessProbe:
            httpGet: {port: metrics, path: /readyz}
            timeoutSeconds: 10
          # It passes with no API server, since the agent must guard the desktop then too.
          livenessProbe:
            httpGet: {port: metrics, path: /livez}
            timeoutSeconds: 10
            periodSeconds: 60
          resources: {{ toJson .Values.agent.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            # KILL says go. The others reach a job's /dev/shm and empty it.
            capabilities: {drop: [ALL], add: [KILL, SYS_PTRACE, DAC_OVERRIDE, FOWNER]}
          volumeMounts:
            - {name: sys, mountPath: /desktop/sys, readOnly: true}
            - {name: cgroup, mountPath: /desktop/sys/fs/cgroup}
            - {name: dbus, mountPath: /desktop/dbus, readOnly: true}
            - {name: state, mountPath: /run/gleaner}
            - {name: credentials, mountPath: /credentials, readOnly: true}
            - {name: metrics, mountPath: /metrics, readOnly: true}
            - {name: scratch, mountPath: /scratch, readOnly: true}
            {{- if .Values.agent.inputDevices }}
            - {name: input, mountPath: /desktop/input, readOnly: true}
            {{- end }}
      volumes:
        - {name: sys, hostPath: {path: /sys, type: Directory}}
        - {name: cgroup, hostPath: {path: /sys/fs/cgroup, type: Directory}}
        # The directory and not the socket, which a restart of the bus replaces.
        - {name: dbus, hostPath: {path: /run/dbus, type: DirectoryOrCreate}}
        - {name: state, hostPath: {path: /run/gleaner, type: DirectoryOrCreate}}
        # The operator makes these two, and the agent must not have to wait for that.
        - {name: credentials, secret: {secretName: gleaner-agents, optional: true}}
        - {name: metrics, secret: {secretName: gleaner-metrics, optional: true}}
        # It stays empty, and shows how much room jobs' own such volumes have.
        - {name: scratch, emptyDir: {}}
        {{- if .Values.agent.inputDevices }}
        - {name: input, hostPath: {path: /dev/input, type: DirectoryOrCreate}}
        {{- end }}
