# shellcheck shell=bash
# Starting, finding and ending the pool. The whole pool, including its files, lives in the namespaces of one process and ends with
# that process. So there is no state file that could go stale.

readonly POOL_PARTS=${BASH_SOURCE[0]%/*}
readonly POOL_LOCK=/run/gleaner-condor.lock

pool_up() {
  machine_provide iproute2 procps
  prepare condor
  lock "$POOL_LOCK"
  if pool_find && pool_is_current && pool_is_idle &>/dev/null; then return; fi

  pool_remove
  say "starting HTCondor"
  # The pipe closes when the pool has booted, or has failed to.
  env -i PATH="$SYSTEM_PATH" unshare --mount --net --pid --uts --ipc setsid --fork \
    "$POOL_PARTS/boot" "${ENTRY[condor]}" </dev/null 2>&1 | cat >&2
  pool_find || fail "could not boot HTCondor's desktop"
  await "HTCondor's slots to be idle" pool_is_idle || pool_fail
}

pool_down() {
  lock "$POOL_LOCK"
  pool_remove
}

pool_remove() {
  pool_find || return 0
  # The kernel kills all other processes of a PID namespace, even stopped ones, before the first process disappears.
  kill -KILL "$POOL"
  await "the pool to end" test ! -e "/proc/$POOL"
}

# If there is a pool, sets POOL to the PID of its first process.
pool_find() { POOL=$(pgrep --oldest --uid 0 --full --exact '/bin/bash /gleaner-condor-init'); }

pool_require() { pool_find || fail "HTCondor is not running; start it with 'e2e/condor up'"; }

pool_is_current() { cmp --silent "$POOL_PARTS/pool.conf" "/proc/$POOL/root/etc/condor/condor_config.local"; }

pool_is_idle() {
  local jobs
  pool_is_alive && jobs=$(pool_run condor_q -allusers -autoformat ClusterId) && [[ -z $jobs ]] &&
    [[ $(pool_run condor_status -autoformat State Activity | sort --unique) == 'Unclaimed Idle' ]]
}

pool_is_alive() { pool_pids condor_master >/dev/null || return "$STOP_WAITING"; }

# pool_pids NAME [PGREP-OPTION...]: prints the PIDs, as the machine sees them, of the pool's processes with that name.
# The kernel keeps only the first 15 characters of a name.
pool_pids() { pgrep --ns "$POOL" --nslist pid --exact "${@:2}" "${1:0:15}"; }

# pool_run COMMAND...
pool_run() { env -i PATH="$SYSTEM_PATH" nsenter --target "$POOL" --mount --net --pid --uts --ipc "$@"; }

pool_fail() {
  local logs=/proc/$POOL/root/var/log/condor
  tail --lines=10 "$logs"/{init,MasterLog,StartLog,SchedLog} >&2 || true
  fail "the full logs are in $logs until you run 'e2e/condor down'"
}
