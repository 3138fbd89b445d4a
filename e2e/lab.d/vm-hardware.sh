# shellcheck shell=bash
# The hardware of desk-vm: QEMU, its monitor, and its two network cards.

# The second card is a private link to the lab's scripts. It carries commands and the time, and is never unplugged.
readonly VM_CABLE=vm-cable
readonly VM_CABLE_OUTSIDE=169.254.77.1
readonly VM_CABLE_INSIDE=169.254.77.2
readonly VM_CABLE_MAC=02:00:00:00:02:00

# The monitor's socket belongs to the administrator, so that a key press does not wait for sudo.
readonly VM_MONITOR=$ADMIN/vm-monitor

vm_power_on() {
  ln --symbolic "${ENTRY[cable]}/on" "$STATE/nodes/$VM/on"
  # Without a static ARP entry, a command could fail just after a boot or a sleep, while ARP recovers.
  "${ON_CAMPUS[@]}" ip -batch - <<END
tuntap add $VM mode tap
link set $VM master campus up
tuntap add $VM_CABLE mode tap
address add $VM_CABLE_OUTSIDE/30 dev $VM_CABLE
link set $VM_CABLE up
neighbour add $VM_CABLE_INSIDE lladdr $VM_CABLE_MAC dev $VM_CABLE
END
  qemu_command vm "$STATE/logs/$VM-console.log" "firmware=/opt/lab/firmware net.ifnames=0 audit=0"
  daemon_start "$VM" "${ON_CAMPUS[@]}" env "TMPDIR=$STATE/nodes/$VM" "${QEMU[@]}" -smp 2 -m 3G \
    -drive "file=$STATE/nodes/$VM/disk,format=raw,if=virtio,cache=unsafe" \
    -netdev "tap,id=campus,ifname=$VM,script=no,downscript=no" \
    -device "virtio-net-pci,netdev=campus,mac=$(node_mac "$VM"),romfile=" \
    -netdev "tap,id=cable,ifname=$VM_CABLE,script=no,downscript=no" \
    -device "virtio-net-pci,netdev=cable,mac=$VM_CABLE_MAC,romfile=" \
    -device qemu-xhci -monitor "unix:$VM_MONITOR,server=on,wait=off"
  await "QEMU to start" vm_has_monitor
  chown --reference="$ADMIN" "$VM_MONITOR"
}

vm_has_monitor() { daemon_expect "$VM" && [[ -S $VM_MONITOR ]]; }

vm_power_off() {
  daemon_stop "$VM"
  network_detach "$VM"
  network_detach "$VM_CABLE"
  rm -f "$VM_MONITOR"
}

vm_resume() {
  case $(vm_monitor info status) in
    *suspended*) vm_monitor system_wakeup ;;
    *paused*) vm_monitor cont ;;
  esac
}

# vm_monitor WORD...: prints QEMU's answer to one command. Fails if the answer is an error message.
vm_monitor() {
  local answer
  [[ $* != *[[:cntrl:]]* ]] || refuse "the monitor takes one command, on one line"
  daemon_find "$VM" || fail "$VM is powered off"
  [[ -w $VM_MONITOR ]] || fail "the lab belongs to another user; 'e2e/lab up' makes it yours"
  # QEMU closes the connection once it has answered all of its input.
  answer=$(socat -t "$LAB_TIMEOUT" STDIO "UNIX-CONNECT:$VM_MONITOR" <<<"$*") || fail "$VM's monitor does not answer"
  # Before the answer come a greeting and the command's echo, and after it a prompt.
  [[ $answer == *$'\n'*$'\n'* ]] || return 0 # QEMU has quit.
  answer=${answer#*$'\n'*$'\n'}
  answer=${answer%'(qemu) '}
  answer=${answer//$'\r'/}
  case $answer in
    Error:* | 'unknown command'* | 'invalid parameter'* | *'Try "help '*) fail "${answer%$'\n'}" ;;
    *) printf %s "$answer" ;;
  esac
}

# vm_exec [NAME=VALUE...] COMMAND...
vm_exec() {
  daemon_find "$VM" || fail "$VM is powered off"
  exec "${ON_CAMPUS[@]}" "$STATE/nodes/$VM/on" "$VM_CABLE_INSIDE" "$REPLY" "$@"
}
