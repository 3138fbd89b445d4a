# shellcheck shell=bash
# The speed of the nodes' links. It belongs to the cable, so it outlasts a power cut.

readonly SHAPE=$STATE/shape # Holds the Mbit/s, if there is a limit.

# shape_set MBITS|off
shape_set() {
  lock "$CAMPUS_LOCK"
  shape_record "$1"
  campus_each shape_node
}

shape_record() { if [[ $1 == off ]]; then rm -f "$SHAPE"; else echo "$1" >"$SHAPE"; fi; }

shape_node() {
  lock "$STATE/nodes/$1/power.lock"
  if daemon_find "$1"; then shape_link "$1" "$REPLY"; fi
}

# shape_link NODE PID: a queue holds back only what leaves, so each end of the cable has one.
shape_link() {
  shape_device "$1" "${ON_CAMPUS[@]}"
  shape_device eth0 nsenter --target "$2" --net
}

# shape_device DEVICE WORD...: the words run a command in the device's namespace.
shape_device() {
  local device=$1 mbits
  shift
  if [[ -e $SHAPE ]]; then
    mbits=$(<"$SHAPE")
    # A burst of 10 ms makes up for timers that a busy machine serves late.
    "$@" tc qdisc replace dev "$device" root tbf rate "${mbits}mbit" burst $((mbits * 1250 + 1514)) latency 50ms
  elif [[ $("$@" tc qdisc show dev "$device" root) == *tbf* ]]; then
    "$@" tc qdisc delete dev "$device" root
  fi
}
