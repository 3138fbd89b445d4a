# shellcheck shell=bash
# The disk of e2e/guest: an ordinary Debian machine, with what the lab needs.

recipe guest debian kernel ../packages.sh ../../guest.d/job.service
build_guest() {
  debian_derive "$1/root" systemd-sysv udev kmod dbus procps "${MACHINE_PACKAGES[@]}"

  echo guest >root/etc/hostname
  echo '127.0.0.1 localhost guest' >root/etc/hosts
  echo 'job /job 9p trans=virtio,version=9p2000.L 0 0' >root/etc/fstab
  printf '%s\n' virtio_console 9pnet_virtio 9p >root/etc/modules-load.d/guest.conf
  mkdir root/job
  install --mode=644 "$PARTS/../guest.d/job.service" root/etc/systemd/system/
  kernel_write_disk
}
