# shellcheck shell=bash
# Prometheus comes from conda-forge, because Debian's build lacks Kubernetes service discovery.
# promtool comes from Debian, because conda-forge lacks it.

recipe prometheus debian conda.sh
build_prometheus() {
  conda_install "$1/prefix" "${ENTRY[prometheus]}" prometheus=2
  debian_derive "$1/root"
  debian_run "$1/root" sh -c 'apt-get download prometheus && dpkg --extract prometheus_*.deb /unpacked'
  mkdir bin
  mv prefix/bin/prometheus root/unpacked/usr/bin/promtool bin/
  rm -r prefix root
}
