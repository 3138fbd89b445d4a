# shellcheck shell=bash
# What the two virtual machines, desk-vm and e2e/guest, have in common.

qemu_is_possible() { [[ $(uname -m) == x86_64 ]]; }

qemu_provide() {
  qemu_is_possible || fail "the virtual machines run the machine's own binaries, and need x86_64"
  machine_provide qemu-system-x86 e2fsprogs
}

# A machine that is itself virtual may have /dev/kvm without hardware virtualization.
qemu_accelerator() {
  if [[ -c /dev/kvm ]] && grep --quiet --word-regexp --extended-regexp 'vmx|svm' /proc/cpuinfo; then
    echo kvm
  else
    echo tcg
  fi
}

# qemu_command RECIPE CONSOLE_FILE KERNEL_WORDS: sets the array QEMU to the command that boots the recipe's disk.
# What is written to that disk is thrown away.
qemu_command() {
  cache_resolve
  local accelerator cpu=host words="console=ttyS0 quiet panic=-1 mitigations=off nokaslr"
  accelerator=$(qemu_accelerator)
  if [[ $accelerator == tcg ]]; then
    # With one thread for each virtual CPU, the guest has been seen to lock up with both CPUs spinning.
    accelerator=tcg,thread=single
    # Programs use wider vector instructions if the CPU has them, and those are slower to emulate than plain code.
    cpu=qemu64,+ssse3,+sse4.1,+sse4.2,+popcnt
    # Emulation is too uneven for the kernel's checks of its timers, and every other clock is slow to read.
    words+=" tsc=reliable no_timer_check nowatchdog cryptomgr.notests init_on_alloc=0"
  fi
  # With the machine type q35, the BIOS does not restore power management after a sleep. With vmport, the mouse would be absolute.
  # shellcheck disable=SC2034 # The caller reads it.
  QEMU=(
    qemu-system-x86_64 -nodefaults -no-user-config -no-reboot -display none
    -machine "pc,vmport=off" -accel "$accelerator" -cpu "$cpu"
    -kernel "${ENTRY[kernel]}/kernel" -initrd "${ENTRY[kernel]}/initrd" -append "$words $3"
    -drive "file=${ENTRY[$1]}/disk,format=raw,if=virtio,snapshot=on"
    -serial "file:$2" -device virtio-rng-pci
  )
}

# qemu_write_disk DIRECTORY FILE: the file is sparse.
qemu_write_disk() { mke2fs -q -t ext4 -O ^has_journal,^metadata_csum,uninit_bg -d "$1" "$2" 32G >/dev/null; }
