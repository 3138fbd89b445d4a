# shellcheck shell=bash
# Kubernetes and the programs around it.

recipe tools debian conda.sh
build_tools() {
  conda_install "$1/prefix" "${ENTRY[tools]}" \
    kubernetes-{server,node,client}=1.34.3 kubernetes-helm=4.2 coredns=1.8.4 cni-plugins=1.3.0
  # The directory goes on people's paths, where the packages' dependencies have no business.
  mkdir bin
  mv prefix/bin/{coredns,helm,kubectl,kubelet,kube-{apiserver,controller-manager,scheduler,proxy}} bin/
  mv prefix/lib/cni cni
  # With conda-forge's etcd or Debian 12's, the API server cannot answer a list from its cache.
  # The machine's own keys may be too old for Debian 13.
  mmdebstrap --mode=root --variant=extract --include=etcd-server \
    --keyring="${ENTRY[debian]}/root/usr/share/keyrings/debian-archive-keyring.gpg" \
    --aptopt='Acquire::Languages "none"' trixie "$1/root"
  mv root/usr/bin/etcd bin/
  rm -r prefix root
}
