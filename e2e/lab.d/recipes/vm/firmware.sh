#!/bin/busybox sh
# shellcheck shell=sh
# The first process of desk-vm: adds the node's own disk to the shared system, and starts systemd.
set -e

mkdir /disk
mount -t ext4 -o noatime,noinit_itable /dev/vdb /disk
cp -a /disk/upper/. /
for directory in containerd kubelet; do
  mkdir -p "/var/lib/$directory"
  mount -o bind "/disk/$directory" "/var/lib/$directory"
done
exec /lib/systemd/systemd
