# shellcheck shell=bash
# Kubernetes and the programs around it.

recipe tools conda.sh
build_tools() {
  conda_install "$1/prefix" "${ENTRY[tools]}" \
    kubernetes-{server,node,client}=1.34.3 kubernetes-helm=4.2 coredns=1.8.4 cni-plugins=1.3.0
  # The directory goes on people's paths, where the packages' dependencies have no business.
  mkdir bin
  mv prefix/bin/{coredns,helm,kubectl,kubelet,kube-{apiserver,controller-manager,scheduler,proxy}} bin/
  mv prefix/lib/cni cni
  # Before etcd 3.5.13, the API server cannot answer a list from its cache. Only Debian 13 has one so new.
  mmdebstrap --mode=root --variant=extract --include=etcd-server \
    --keyring=/usr/share/keyrings/debian-archive-keyring.gpg \
    --aptopt='Acquire::Languages "none"' trixie "$1/root"
  mv root/usr/bin/etcd bin/
  rm -r prefix root
}
