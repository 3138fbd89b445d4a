# shellcheck shell=bash
# A containerd directory with the images imported and unpacked, so that no node has to do either.

readonly IMAGES=(busybox openmpi openmpi5 mpich)

recipe store system "${IMAGES[@]}"
build_store() {
  mkdir containerd
  unshare --mount --net --pid --fork --kill-child "$CALL" store_import "$1/containerd"
}

# Runs the nodes' own containerd, which ends with this process.
store_import() {
  cache_resolve
  local root=${ENTRY[system]}/root image
  mount --bind -o ro "$root" "$root"
  mount -t proc proc "$root/proc"
  mount -t tmpfs tmpfs "$root/run"
  mount -t tmpfs tmpfs "$root/tmp"
  mount --bind "$1" "$root/mnt"
  printf 'version = 2\ndisabled_plugins = ["io.containerd.grpc.v1.cri"]\n' >"$root/run/import.toml"

  PATH=$SYSTEM_PATH
  unset TMPDIR
  chroot "$root" containerd --config /run/import.toml --root /mnt &
  await "containerd" test -S "$root/run/containerd/containerd.sock"
  for image in "${IMAGES[@]}"; do
    chroot "$root" ctr --namespace k8s.io images import - <"${ENTRY[$image]}/image.tar"
  done
  kill $!
  wait $!
}
