# shellcheck shell=bash
# The disk of e2e/guest: an ordinary Debian machine, with its own kernel and what the lab needs.

recipe guest debian ../packages.sh ../../guest.d/job.service
build_guest() {
  cp --archive --reflink=auto "${ENTRY[debian]}/root" root
  # The initial RAM disk has only to find the real one, and is much quicker to make for knowing that.
  mkdir -p root/etc/initramfs-tools/conf.d root/usr/share/initramfs-tools/modules.d
  printf '%s\n' MODULES=list COMPRESS=gzip >root/etc/initramfs-tools/conf.d/guest
  printf '%s\n' virtio_pci virtio_blk virtio_console ext4 crc32c_generic 9p 9pnet_virtio \
    >root/usr/share/initramfs-tools/modules.d/guest
  debian_install "$1/root" linux-image-amd64 initramfs-tools systemd-sysv dbus procps "${MACHINE_PACKAGES[@]}"

  echo guest >root/etc/hostname
  echo '127.0.0.1 localhost guest' >root/etc/hosts
  echo 'job /job 9p trans=virtio,version=9p2000.L 0 0' >root/etc/fstab
  mkdir root/job
  install --mode=644 "$PARTS/../guest.d/job.service" root/etc/systemd/system/

  mv root/boot/vmlinuz-* kernel
  mv root/boot/initrd.img-* initrd
  mke2fs -q -t ext4 -O ^has_journal -d root disk 32G
  rm -r root
}
