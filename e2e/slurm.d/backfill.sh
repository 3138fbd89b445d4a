# shellcheck shell=bash
# Measuring slurmctld's backfill cycles, from inside the cluster's namespaces.

readonly MEASURED_CYCLES=3

backfill_measure() {
  local thread running waiting before spent measured=0 least peak
  thread=$(grep --files-with-matches --line-regexp bckfl /proc/"$CONTROLLER"/task/*/comm) ||
    cluster_fail "slurmctld has no backfill thread"
  thread=${thread%/comm}

  # The first cycle starts the jobs that fit into gaps. A cycle that starts any job is not measured.
  say "starting the jobs that fit"
  CYCLES=0
  backfill_await "$thread"
  while ((measured < MEASURED_CYCLES)); do
    running=$(cluster_count RUNNING)
    before=$CLOCK
    # Slurm skips a cycle when nothing has changed since the last cycle. Updating the partition counts as a change.
    cluster_open
    backfill_await "$thread"
    (($(cluster_count RUNNING) == running)) || continue

    waiting=$((SUBMITTED - running))
    backfill_verify "$waiting"
    spent=$((CLOCK - before))
    say "a cycle planned $PLANNED of $waiting jobs in $((spent / 1000000)) ms of processor time"
    if ((measured++ == 0 || spent < least)); then least=$spent; fi
  done

  peak=$(awk '$1 == "VmHWM:" { printf "%.1f", $2 / 1024 }' "/proc/$CONTROLLER/status")
  printf '%.6f %s %d %d\n' "${least}e-9" "$peak" "$running" "$PLANNED"
}

# backfill_await THREAD: waits for the end of the next cycle, and counts it in CYCLES. Sets CLOCK to
# the nanoseconds for which the thread has run, and REPORT to what sdiag says of the cycle.
backfill_await() {
  local deadline=$((SECONDS + 3600 + LAB_TIMEOUT)) # The hour is bf_max_time.
  until backfill_has_ended $((CYCLES + 1)) && [[ $(<"$1/stat") == *') S '* ]]; do
    ((SECONDS < deadline)) || cluster_fail "gave up waiting for a backfill cycle"
    sleep 0.25
  done
  read -r CLOCK _ <"$1/schedstat"
  backfill_has_ended $((++CYCLES)) || fail "the next cycle began before the thread's clock was read"
}

# backfill_has_ended COUNT: whether that many cycles have ended and none is under way. Sets REPORT.
backfill_has_ended() {
  local count
  REPORT=$(sdiag | sed --quiet '/^Backfilling stats/,/^$/p') || cluster_fail "slurmctld does not answer"
  count=$(backfill_statistic 'Total cycles')
  ((count <= $1)) || fail "a backfill cycle ended before it could be measured"
  ((count == $1)) && [[ $REPORT != *'in the middle of backfilling'* ]]
}

# backfill_statistic NAME: prints a number from REPORT.
backfill_statistic() { sed --quiet "s/^\t$1: *//p" <<<"$REPORT"; }

# backfill_verify WAITING: fails unless the last cycle covered that many jobs. Sets PLANNED.
backfill_verify() {
  local count
  count=$(cluster_count PENDING)
  ((count == $1)) || cluster_fail "$(($1 - count)) jobs neither run nor wait"
  count=$(backfill_statistic 'Last depth cycle')
  ((count == $1)) || fail "$1 jobs wait, but the cycle looked at $count"
  # A job counts as planned only if it also has hosts. A job beyond the backfill window has a start time but no hosts.
  PLANNED=$(squeue --noheader --states=PENDING --format='%S %Y' | awk '/^[0-9].* desk/' | wc --lines)
  # On some queues Slurm skips a job or two in every cycle. That only saves Slurm work, so 99% is enough.
  ((PLANNED * 100 >= $1 * 99)) || fail "$1 jobs wait, but only $PLANNED have a start time and hosts"
}
