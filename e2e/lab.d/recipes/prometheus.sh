# shellcheck shell=bash
# Prometheus, and the tool that tests its rules. They are Debian's, since conda-forge's package lacks the second.

recipe prometheus debian
build_prometheus() {
  debian_derive "$1/root"
  debian_run "$1/root" sh -c 'apt-get download prometheus && dpkg --extract prometheus_*.deb /unpacked'
  mkdir bin
  mv root/unpacked/usr/bin/{prometheus,promtool} bin/
  rm -r root
}
