# shellcheck shell=bash
# Slurm, which benchmarks and tests compare with Gleaner.

recipe slurm debian
build_slurm() {
  # slurm-wlm-emulator is unusable here: its daemons need front-end nodes, which the packaged library refuses.
  debian_derive "$1/root" slurmctld slurmd slurm-client mount
  # A running cluster mounts its writable layer here.
  mkdir scratch
}
