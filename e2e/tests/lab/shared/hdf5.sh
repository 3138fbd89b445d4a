#!/bin/bash
# A job's script, in which two hosts use one directory. Each part prints one line.
#SBATCH --nodes=2 --ntasks-per-node=2 --time=10
set -eu

mpirun python3 -c '
import h5py
from mpi4py import MPI
world = MPI.COMM_WORLD
with h5py.File("rows.h5", "w", driver="mpio", comm=world) as file:
    file.create_dataset("rows", (world.size, 100001), dtype="i")[world.rank] = world.rank + 1'
python3 -c 'import h5py; print("result of HDF5:", h5py.File("rows.h5")["rows"][:].sum())'

sqlite3 counts.db 'create table counts(total); insert into counts values (0)'
srun sh -ec 'seq 50 | sed "s/.*/update counts set total = total + 1;/" | sqlite3 -bail -cmd ".timeout 120000" counts.db'
echo "result of SQLite: $(sqlite3 counts.db 'select total from counts; pragma integrity_check' | xargs)"

for version in 1 2; do
  echo "int puts(const char *); int main(void) { puts(\"$version\"); }" | mpicc -o program -x c -
  echo "result of version $version: $(mpirun ./program | xargs)"
done
