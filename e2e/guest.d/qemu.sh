# shellcheck shell=bash
# The part of e2e/guest that runs outside the guest. It runs as root, because only root can read the whole cache.

# guest_run TARGET_DIR COMMAND...
guest_run() {
  local target=$1 name shares=("$CHECKOUT" "$LAB_CACHE") variables=(HOME=/root "CARGO_TARGET_DIR=$1")
  shift
  if [[ -d $target ]]; then shares+=("$target"); fi
  for name in "${!LAB_@}"; do variables+=("$name=${!name}"); done

  GUEST_WORK=$(mktemp --directory /var/tmp/gleaner-guest.XXXXXX)
  trap guest_clean_up EXIT
  cd "$GUEST_WORK" || exit
  mkdir job
  cp "$CHECKOUT/e2e/guest.d/run" job/
  printf '%s\0' "${shares[@]}" >job/shares
  printf '%s\0' env --chdir="$CHECKOUT" "${variables[@]}" "$@" >job/command

  local status=0
  guest_boot "${shares[@]}" || status=$?
  if [[ -s job/status ]]; then exit "$(<job/status)"; fi
  tail --lines=30 console >&2 || true
  ((status == 124)) || fail "the guest stopped before the command ended"
  say "the guest was stopped after $LAB_GUEST_TIMEOUT s; LAB_GUEST_TIMEOUT sets that limit"
  exit 124
}

guest_clean_up() {
  local job
  for job in $(jobs -p); do kill "$job" 2>/dev/null || true; done
  rm -rf "$GUEST_WORK"
}

# guest_boot SHARE...: returns when the guest has powered off and all its output has been forwarded.
guest_boot() {
  local shares=("$@") index stream status=0
  say "booting the guest ($(qemu_accelerator))"
  qemu_command guest console systemd.unit=job.service
  local options=(
    -nic none -smp "$(nproc)" -m 6G -device virtio-serial-pci
    -virtfs "local,path=job,mount_tag=job,security_model=none"
  )
  for index in "${!shares[@]}"; do
    options+=(-virtfs "local,path=${shares[index]//,/,,},mount_tag=share$index,security_model=none,readonly=on,multidevs=remap")
  done
  for stream in stdout stderr; do
    mkfifo "$stream"
    options+=(-chardev "file,id=$stream,path=$stream" -device "virtserialport,chardev=$stream,name=$stream")
  done

  cat stdout &
  cat stderr >&2 &
  # QEMU runs in the background, so that a signal reaches the trap at once. The shell opens the pipes for QEMU, so that their
  # readers see an end of file even if QEMU never starts.
  timeout --kill-after=10 "$LAB_GUEST_TIMEOUT" "${QEMU[@]}" "${options[@]}" 3>stdout 4>stderr &
  wait $! || status=$?
  wait
  return "$status"
}
