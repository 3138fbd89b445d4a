# shellcheck shell=bash
# Limiting the speed of the nodes' links and of the rooms' uplinks. A limit survives a power cut of the node.

# shape_set MBITS|off [NODE]
shape_set() {
  lock "$CAMPUS_LOCK"
  shape_nodes "$@"
}

shape_nodes() {
  local node
  for node in ${2:-$(campus_nodes)}; do echo "$1" >"$STATE/nodes/$node/shape"; done
  campus_each shape_node
}

shape_remove() {
  local room
  shape_nodes off
  for room in $(network_room_names); do shape_room "$room" off 0; done
}

shape_node() {
  lock "$STATE/nodes/$1/power.lock"
  if daemon_find "$1"; then shape_link "$1" "$REPLY"; fi
}

# shape_link NODE PID: a qdisc limits only outgoing traffic, so each end of the link gets one.
shape_link() {
  local file=$STATE/nodes/$1/shape
  [[ -e $file ]] || return 0
  shape_device "$(<"$file")" "$1" "${ON_CAMPUS[@]}"
  shape_device "$(<"$file")" eth0 nsenter --target "$2" --net
}

# shape_room ROOM MBITS|off MILLISECONDS: the delay applies in each direction.
shape_room() {
  local room=$1 device microseconds
  network_has_port "uplink-$room" || refuse "no room '$room' has an uplink"
  for device in "uplink-$room" "to-room-$room"; do shape_device "$2" "$device" "${ON_CAMPUS[@]}"; done

  if daemon_find "delay-$room"; then
    "${ON_CAMPUS[@]}" ip -batch - <<<"link set uplink-$room master room-$room"$'\n'"link delete line-$room"
    daemon_stop "delay-$room"
  fi
  microseconds=$(jq --null-input "$3 * 1000 | round")
  ((microseconds > 0)) || return 0
  # Not every kernel has netem. So the room's frames pass through a program that delays them, and then on to the uplink.
  daemon_start "delay-$room" "${ON_CAMPUS[@]}" nice --adjustment=-15 "$STATE/hardware/delay" "near-$room" "far-$room" "$microseconds"
  await "the delay of room $room" network_has_port "far-$room"
  "${ON_CAMPUS[@]}" ip -batch - <<END
link add line-$room up type bridge
link set far-$room master line-$room up
link set uplink-$room master line-$room
link set near-$room master room-$room up
END
}

# shape_device MBITS|off DEVICE WORD...: the words are the prefix that runs a command in the device's namespace.
shape_device() {
  local mbits=$1 device=$2
  shift 2
  if [[ $mbits != off ]]; then
    # A burst of 10 ms makes up for timers that a busy machine serves late.
    "$@" tc qdisc replace dev "$device" root tbf rate "${mbits}mbit" burst $((mbits * 1250 + 1514)) latency 50ms
  elif [[ $("$@" tc qdisc show dev "$device" root) == *tbf* ]]; then
    "$@" tc qdisc delete dev "$device" root
  fi
}

shape_check() {
  [[ $1 == off || ($1 =~ ^[1-9][0-9]{0,4}$ && $1 -le $MAX_MBITS) ]] ||
    refuse "a speed is off, or a whole number of Mbit/s from 1 to $MAX_MBITS, not '$1'"
}
