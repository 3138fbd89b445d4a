# shellcheck shell=bash
# The operating system that every node boots.

recipe system debian
build_system() {
  debian_derive "$1/root" systemd systemd-sysv dbus libpam-systemd containerd iptables iproute2 procps busybox-static
  debian_run "$1/root" useradd --create-home --shell /bin/bash student
  # These units would touch the kernel that the nodes share with the machine, or would run for no purpose.
  debian_run "$1/root" systemctl mask \
    systemd-{binfmt,modules-load,pstore,remount-fs,sysctl}.service systemd-journald-audit.socket \
    proc-sys-fs-binfmt_misc.automount dev-hugepages.mount sys-{fs-fuse-connections,kernel-{config,debug,tracing}}.mount \
    systemd-{suspend,hibernate,hybrid-sleep,suspend-then-hibernate}.service getty.target \
    {apt-daily,apt-daily-upgrade,dpkg-db-backup,e2scrub_all,fstrim}.timer e2scrub_reap.service
  rm -f root/var/lib/dbus/machine-id
}
