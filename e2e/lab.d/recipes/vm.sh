# shellcheck shell=bash
# The system disk of desk-vm: the other nodes' system, programs and images, and what real hardware needs.

# The programs at both ends of the private link to desk-vm. They are linked statically, so that they run on either side.
recipe cable compiler vm/wire.h vm/on.c vm/serve.c vm/follow-clock.c
build_cable() {
  local compiler=${ENTRY[compiler]}/root program
  mount --bind -o ro "$PARTS/recipes/vm" "$compiler/image"
  mount --bind "$1" "$compiler/mnt"
  for program in on serve follow-clock; do
    debian_run "$compiler" gcc -O2 -Wall -Wextra -Werror -static -pthread -o "/mnt/$program" "/image/$program.c"
  done
}

recipe vm system kernel cable tools store vm/firmware.sh
build_vm() {
  cp --archive --reflink=auto "${ENTRY[system]}/root" root
  debian_install "$1/root" udev kmod
  debian_run "$1/root" systemctl unmask systemd-{modules-load,suspend}.service
  # Under emulation, each of these units slows down the boot or a login, and the lab needs none of them.
  debian_run "$1/root" systemctl mask \
    systemd-{journal-flush,machine-id-commit,random-seed,sysusers,update-utmp,update-utmp-runlevel}.service \
    systemd-{firstboot,repart}.service {kmod-static-nodes,modprobe@,user@}.service systemd-tmpfiles-clean.timer
  rm -r root/usr/lib/systemd/system-generators root/var/lib/apt/lists/*
  install -D --target-directory=root/opt/lab/cable "${ENTRY[cable]}"/{serve,follow-clock}
  install -D --target-directory=root/opt/lab/tools/bin "${ENTRY[tools]}"/bin/{kubelet,kube-proxy}
  install "$PARTS/recipes/vm/firmware.sh" root/opt/lab/firmware
  kernel_write_disk "${ENTRY[tools]}/cni" /opt/lab/tools/cni "${ENTRY[store]}/containerd" /opt/lab/store
}
