# shellcheck shell=bash
# Slurm, which benchmarks and tests hold Gleaner against.

recipe slurm debian
build_slurm() {
  # Not slurm-wlm-emulator: its daemons need front ends, which the packaged library refuses.
  debian_derive "$1/root" slurmctld slurmd slurm-client mount
  # A running cluster mounts its writable layer here.
  mkdir scratch
}
