# shellcheck shell=bash
# Debian's kernel and its modules, for both virtual machines. Unpacking it is far quicker than installing it.

recipe kernel debian initrd.sh
build_kernel() {
  debian_derive "$1/root" busybox-static kmod
  local package version
  package=$(debian_run "$1/root" apt-cache depends linux-image-amd64 | awk '$1 == "Depends:" { print $2 }')
  version=${package#linux-image-}
  debian_run "$1/root" sh -c "apt-get download $package && dpkg --extract ${package}_*.deb /kernel"
  debian_run "$1/root" depmod --basedir /kernel "$version"

  # The uncompressed ELF kernel would boot sooner, but QEMU loads that file again over a kernel that wakes from sleep.
  mv "root/kernel/boot/vmlinuz-$version" kernel
  kernel_write_initrd "$1/root" "$version" >initrd
  mv root/kernel/lib/modules modules
  rm -r root
}

# kernel_write_initrd ROOT VERSION
kernel_write_initrd() {
  local module tree=$1/initrd
  mkdir -p "$tree"/{dev,modules,root}
  cp "$1/bin/busybox" "$tree/"
  install "$PARTS/recipes/initrd.sh" "$tree/init"
  debian_run "$1" modprobe --dirname /kernel --set-version "$2" --show-depends --all \
    virtio_pci virtio_blk crc32c_generic ext4 | awk '$1 == "insmod" && !seen[$2]++ { print $2 }' |
    while read -r module; do
      cp "$1$module" "$tree/modules/"
      echo "${module##*/}"
    done >"$tree/modules/order"
  debian_run "$1" sh -c 'cd /initrd && find . | busybox cpio -o -H newc'
}

# kernel_write_disk [DIRECTORY PATH]...: turns ./root into ./disk, with the modules and each DIRECTORY at its PATH.
kernel_write_disk() {
  local mounts=()
  set -- "${ENTRY[kernel]}/modules" /usr/lib/modules "$@"
  while (($#)); do
    mkdir -p "root$2"
    mount --bind -o ro "$1" "root$2"
    mounts+=("root$2")
    shift 2
  done
  qemu_write_disk root disk
  umount "${mounts[@]}"
  rm -r root
}
