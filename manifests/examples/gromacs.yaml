# GROMACS, which resumes from its own checkpoint. In the lab: e2e/lab load gromacs
apiVersion: gleaner.dev/v1
kind: HarvestJob
metadata:
  name: gromacs
spec:
  image: lab.local/gromacs:1
  hosts: 2
  walltime: 20m
  command:
    - sh
    - -ec
    - |
      # A box of water. A run of your own would bring md.tpr as an input.
      if [ ! -e md.tpr ]; then
        printf '%s\n' '#include "oplsaa.ff/forcefield.itp"' '#include "oplsaa.ff/spce.itp"' '[ system ]' water '[ molecules ]' >topol.top
        printf '%s\n' integrator=steep nsteps=100 coulombtype=PME >em.mdp
        printf '%s\n' nsteps=15000 dt=0.002 coulombtype=PME gen-vel=yes gen-seed=1 nstxout-compressed=100 >md.mdp
        gmx -quiet solvate -cs spc216 -box 3 -o conf.gro -p topol.top
        gmx -quiet grompp -f em.mdp -o em.tpr
        gmx -quiet mdrun -deffnm em -nt 1
        gmx -quiet grompp -f md.mdp -c em.gro -o md.tpr
      fi
      gleaner-sync push md.tpr
      mpirun gmx_mpi -quiet mdrun -deffnm md -ntomp 1 -cpi md.cpt -cpt 0.05
  outputs: {paths: ["md.*"]}
  # GROMACS needs its log and trajectories to resume, so the checkpoint holds every file that has changed.
  checkpoint: {every: 5s, grace: 2s}
