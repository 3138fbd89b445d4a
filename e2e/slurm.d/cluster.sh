# shellcheck shell=bash
# Starting the cluster and filling its queue, from inside its namespaces.

# cluster_start HOSTS: sets CONTROLLER to the PID of slurmctld.
cluster_start() {
  say "starting $(sinfo --version) with $1 hosts"
  slurmctld -D &>/var/log/slurm/slurmctld </dev/null &
  CONTROLLER=$!
  slurmd -D -N desk1 &>/var/log/slurm/slurmd </dev/null &
  await "Slurm's hosts to be idle" cluster_is_idle "$1" || cluster_fail "could not start Slurm"
}

cluster_is_alive() { [[ -e /proc/$CONTROLLER ]] || return "$STOP_WAITING"; }

cluster_is_idle() { cluster_is_alive && [[ $(sinfo --noheader --format='%D %T') == "$1 idle" ]]; }

# Submits the jobs on standard input, and then lets them start. Sets SUBMITTED to their number.
cluster_submit() {
  local size minutes
  say "submitting the jobs"
  SUBMITTED=0
  while read -r size minutes; do
    ((++SUBMITTED))
    sbatch --quiet --nodes="$size" --time="$minutes" --output=/dev/null \
      --wrap='exec sleep infinity' </dev/null || cluster_fail "Slurm refused job $SUBMITTED"
  done
  cluster_open
}

cluster_open() { scontrol update PartitionName=all State=UP; }

# cluster_count STATE: prints how many jobs are in that state.
cluster_count() { squeue --noheader --states="$1" --format=%i | wc --lines; }

# cluster_fail MESSAGE: prints the end of the logs before failing, because the logs disappear with the cluster.
cluster_fail() {
  tail --lines=10 /var/log/slurm/{slurmctld,slurmd} >&2 || true
  fail "$@"
}
