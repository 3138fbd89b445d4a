# shellcheck shell=bash
# Prometheus, and the tool that tests its rules. Debian's server cannot ask Kubernetes for targets, and conda-forge lacks the tool.

recipe prometheus debian conda.sh
build_prometheus() {
  conda_install "$1/prefix" "${ENTRY[prometheus]}" prometheus=2
  debian_derive "$1/root"
  debian_run "$1/root" sh -c 'apt-get download prometheus && dpkg --extract prometheus_*.deb /unpacked'
  mkdir bin
  mv prefix/bin/prometheus root/unpacked/usr/bin/promtool bin/
  rm -r prefix root
}
