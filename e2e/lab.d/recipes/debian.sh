# shellcheck shell=bash
# The Debian base that the nodes, the images and the guest all start from.

recipe debian dpkg.cfg
build_debian() {
  mmdebstrap --mode=root --variant=apt --skip=cleanup/apt/lists \
    --keyring=/usr/share/keyrings/debian-archive-keyring.gpg \
    --dpkgopt="$PARTS/recipes/dpkg.cfg" --aptopt='Acquire::Languages "none"' bookworm "$1/root"
  # These were copied from the machine, or stand in for files that will be.
  rm -f root/etc/{hostname,hosts,resolv.conf}
  touch root/etc/{hostname,hosts,resolv.conf}
  # Installing a package must not start its daemon.
  printf '#!/bin/sh\nexit 101\n' >root/usr/sbin/policy-rc.d
  chmod +x root/usr/sbin/policy-rc.d
}

# debian_derive ROOT PACKAGE...: makes ROOT a copy of the base with more packages.
debian_derive() {
  cp --archive --reflink=auto "${ENTRY[debian]}/root" "$1"
  debian_install "$@"
}

# debian_install ROOT PACKAGE...
debian_install() {
  local root=$1
  shift
  debian_run "$root" apt-get update -q
  debian_run "$root" apt-get install -qy --no-install-recommends "$@"
  debian_run "$root" apt-get clean
}

# debian_run ROOT COMMAND...: runs a command in ROOT, with the machine's view of the network.
debian_run() { unshare --mount --pid --fork --kill-child "$CALL" debian_enter "$@"; }

debian_enter() {
  local root=$1 file
  shift
  mount -t proc -o ro proc "$root/proc"
  for file in /etc/hosts /etc/resolv.conf; do
    if [[ -e $file ]]; then mount --bind -o ro "$file" "$root$file"; fi
  done
  exec env -u TMPDIR PATH="$SYSTEM_PATH" LC_ALL=C DEBIAN_FRONTEND=noninteractive chroot "$root" "$@"
}
