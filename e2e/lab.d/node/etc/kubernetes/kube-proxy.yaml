apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration

clientConnection: {kubeconfig: /etc/kubernetes/kube-proxy.conf}
mode: iptables
clusterCIDR: "@POD_RANGE@"
iptables: {localhostNodePorts: false}

# Zero leaves the machine's settings as they are.
oomScoreAdj: 0
conntrack: {maxPerCore: 0, tcpEstablishedTimeout: 0s, tcpCloseWaitTimeout: 0s}
