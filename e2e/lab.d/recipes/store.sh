# shellcheck shell=bash
# A containerd directory with the images imported and unpacked, so that no node has to do either.

readonly IMAGES=(busybox openmpi openmpi5 mpich)

recipe store system "${IMAGES[@]}"
build_store() {
  mkdir containerd
  unshare --mount --net --pid --fork --kill-child "$CALL" store_serve "$1/containerd" store_import
}

store_import() {
  local image
  for image in "${IMAGES[@]}"; do
    chroot "$1" ctr --namespace k8s.io images import - <"${ENTRY[$image]}/image.tar"
  done
}

# store_serve DIRECTORY FUNCTION: calls the function with a root in which the nodes' own containerd
# runs on that directory. It needs mount, network and PID namespaces of its own.
store_serve() {
  cache_resolve
  local root=${ENTRY[system]}/root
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
  "$2" "$root"
  kill $!
  wait $!
}
