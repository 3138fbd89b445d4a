#!/bin/bash
#SBATCH -J "a job" --nodes=2-4 -n8 --ntasks-per-node 4 -c2 # a comment
#SBATCH --time=1-02:03:04 --mem-per-cpu=2G --gres=gpu:a100:2 --exclusive
#SBATCH -o %x-%4j.out --dependency=afterok:12:13,afterany:7 --export=ALL,A=1
srun ./solver
