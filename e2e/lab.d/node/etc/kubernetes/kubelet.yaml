apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration

tlsCertFile: /etc/kubernetes/kubelet.crt
tlsPrivateKeyFile: /etc/kubernetes/kubelet.key
authentication:
  anonymous: {enabled: false}
  webhook: {enabled: true}
  x509: {clientCAFile: /etc/kubernetes/ca.crt}
authorization: {mode: Webhook}

cgroupDriver: "@CGROUP_DRIVER@"
clusterDNS: ["@DNS@"]
clusterDomain: cluster.local
nodeLeaseDurationSeconds: @LEASE_SECONDS@

# Swap, the OOM killer and the disk belong to the machine. A garbage-collected image could not be pulled again.
failSwapOn: false
oomScoreAdj: 0
evictionHard: {memory.available: 50Mi}
imageGCHighThresholdPercent: 100
