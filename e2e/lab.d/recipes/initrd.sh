#!/busybox sh
# shellcheck shell=sh
# The initial RAM disk's only program: mounts the first disk, and starts the system on it.
set -e

while read -r module; do /busybox insmod "/modules/$module"; done </modules/order
/busybox mount -t devtmpfs devtmpfs /dev
/busybox mount -t ext4 -o noatime,noinit_itable /dev/vda /root
/busybox mount -o move /dev /root/dev
# The kernel passes unknown parameters of its command line, such as firmware=, as environment variables.
exec /busybox switch_root /root "${firmware:-/sbin/init}"
