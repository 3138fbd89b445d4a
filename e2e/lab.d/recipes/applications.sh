# shellcheck shell=bash
# Images of real applications. They are large, so only 'e2e/lab load' asks for these entries.

# This uses Debian's GROMACS, since conda-forge's MPI build would bring in the whole CUDA toolkit.
recipe gromacs debian images.sh "$OCI_WRITER"
build_gromacs() {
  debian_derive "$1/base" gromacs openmpi-bin
  mkdir root
  image_write gromacs base "PATH=$SYSTEM_PATH" OMPI_MCA_mpi_yield_when_idle=1
  rm -r base
}

recipe hdf5 debian images.sh "$OCI_WRITER"
build_hdf5() {
  debian_derive "$1/base" python3-h5py-mpi sqlite3 gcc libc6-dev libopenmpi-dev
  mkdir root
  image_write hdf5 base "PATH=$SYSTEM_PATH" OMPI_MCA_mpi_yield_when_idle=1
  rm -r base
}

recipe openfoam debian conda.sh images.sh "$OCI_WRITER"
build_openfoam() {
  local prefix=root/opt/conda
  mkdir -p root/opt
  conda_install "$PWD/$prefix" /opt/conda openfoam=2412
  # The programs look for the MPI library here, and otherwise load a dummy library that cannot run in parallel.
  ln --symbolic mpich-3.3 "$prefix/lib/sys-mpich"
  # The image has no compiler and no man.
  rm -r "$prefix"/{conda-meta,include,man,share/man,lib/*.a}
  image_write openfoam "${ENTRY[debian]}/root" "PATH=/opt/conda/bin:$SYSTEM_PATH" MPIR_CVAR_ENABLE_HEAVY_YIELD=1 \
    WM_PROJECT_DIR=/opt/conda FOAM_ETC=/opt/conda/etc FOAM_TUTORIALS=/opt/conda/tutorials FOAM_MPI=sys-mpich
}

# For the benchmark of the shared directory, which compares it with sshfs.
recipe scipy debian images.sh "$OCI_WRITER"
build_scipy() {
  debian_derive "$1/base" python3-scipy sshfs openssh-sftp-server socat
  debian_run "$1/base" python3 -m compileall -q /usr/lib/python3/dist-packages/{numpy,scipy}
  mkdir root
  image_write scipy base "PATH=$SYSTEM_PATH"
  rm -r base
}
