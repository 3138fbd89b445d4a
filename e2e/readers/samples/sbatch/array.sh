#!/bin/sh
#SBATCH --array=1-99:2,200%5 --gpus=1 --ntasks-per-gpu=2 --mem=500M
#PBS -l walltime=1:00:00
./task
