# shellcheck shell=bash
# The lab's long-lived processes. A daemon's name is also the name of its cgroup, its log and its PID file.
# An isolated cluster has no cgroups: its PID namespace keeps track of its processes.

# daemon_start NAME COMMAND...
daemon_start() {
  # Linux divides CPU time between sessions first. If each daemon of an isolated cluster had its own session, the isolated
  # clusters would starve the lab.
  local detach=(setsid --fork)
  if is_isolated; then detach=(sh -c '"$@" &' -); fi
  env -i PATH="$TOOLS:$SYSTEM_PATH" "${detach[@]}" "$CALL" daemon_exec "$@" >>"$STATE/logs/$1.log" 2>&1 </dev/null
  await "$1 to start" test -s "$STATE/pids/$1"
}

daemon_exec() {
  local name=$1 descriptor
  shift
  # Closes the descriptors inherited from the caller, such as a lock, or a pipe whose reader waits for the end of file.
  for descriptor in /proc/self/fd/*; do
    descriptor=${descriptor##*/}
    if ((descriptor > 2)); then exec {descriptor}>&-; fi
  done
  cd "$STATE" || exit
  is_isolated || cgroups_join "$name"
  echo $$ >"$STATE/pids/$name"
  exec "$@"
}

# daemon_stop NAME
daemon_stop() {
  if ! is_isolated; then
    cgroups_remove "$1"
  elif daemon_find "$1"; then
    kill -s KILL "$REPLY"
  fi
  rm -f "$STATE/pids/$1"
}

# daemon_find NAME: if the daemon lives, sets REPLY to its PID. It forks nothing, for speed.
daemon_find() {
  local line condition
  [[ -s $STATE/pids/$1 ]] && read -r REPLY <"$STATE/pids/$1" || return
  read -r _ _ condition _ 2>/dev/null <"/proc/$REPLY/stat" && [[ $condition != Z ]] || return
  if is_isolated; then return 0; fi
  # A PID can be reused after its process has ended, so also check that the process is in the daemon's cgroup.
  while read -r line; do
    if [[ $line/ == 0::*/$CGROUP*/$1/* ]]; then return 0; fi
  done 2>/dev/null <"/proc/$REPLY/cgroup"
  return 1
}

# daemon_expect NAME...: for use under `await`. If one of the daemons has died, prints the end of its log and ends the wait.
daemon_expect() {
  local name
  for name; do
    daemon_find "$name" && continue
    echo "$name has stopped; $STATE/logs/$name.log ends with:"
    tail --lines=15 "$STATE/logs/$name.log"
    return "$STOP_WAITING"
  done
}
