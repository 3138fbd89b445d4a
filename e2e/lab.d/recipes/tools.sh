# shellcheck shell=bash
# Kubernetes and the programs around it.

recipe tools conda.sh
build_tools() {
  conda_install "$1/prefix" "${ENTRY[tools]}" \
    kubernetes-{server,node,client}=1.34.3 kubernetes-helm=4.2 etcd=3.4.16 coredns=1.8.4 cni-plugins=1.3.0
  # The directory goes on people's paths, where the packages' dependencies have no business.
  mkdir bin
  mv prefix/bin/{etcd,coredns,helm,kubectl,kubelet,kube-{apiserver,controller-manager,scheduler,proxy}} bin/
  mv prefix/lib/cni cni
  rm -r prefix
}
