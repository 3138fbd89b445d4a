# shellcheck shell=bash
# What a benchmark does at the pool's desktop.

# These daemons share library pages with the central daemons, so their PSS is lower than on a desktop that runs only them.
desktop_daemons() {
  local name
  pool_require
  for name in condor_{master,startd,procd,shared_port}; do
    # Takes the oldest process, because a daemon's child has the daemon's name until it calls exec.
    pool_pids "$name" --oldest || fail "$name is not running; see 'e2e/condor up'"
  done
}

desktop_job() {
  local jobs
  lock "$POOL_LOCK"
  pool_require
  jobs=$(pool_run condor_q -allusers -autoformat ClusterId)
  if [[ -z $jobs ]]; then
    pool_run setpriv --reuid=scientist --regid=scientist --clear-groups env --chdir=/home/scientist \
      condor_submit -terse - <"$POOL_PARTS/job.submit" >/dev/null
  fi
  await "the job to run" desktop_running_job || pool_fail
  desktop_running_job
}

desktop_running_job() {
  local starter
  pool_is_alive && starter=$(pool_pids condor_starter --oldest) &&
    pool_pids sleep --parent "$starter" --runstates R,S
}

# HTCondor treats the console's access time as the time of the last key press.
desktop_press() {
  local moment
  pool_require
  moment=$(date +%s.%N)
  touch -a "/proc/$POOL/root/dev/console"
  echo "$moment"
}
