# shellcheck shell=bash
# The images that jobs run in: ordinary ones, which know nothing of Gleaner.
# Ranks spin while they wait, and the whole campus shares a few cores, so each MPI is told to yield.

readonly OCI_WRITER=../../../packaging/oci.sh
readonly HEAT=../../../manifests/examples/heat.c

recipe busybox system "$OCI_WRITER"
build_busybox() {
  mkdir -p root/{bin,etc,root}
  mkdir --mode=1777 root/tmp
  cp "${ENTRY[system]}/root/bin/busybox" root/bin/
  chroot root /bin/busybox --install -s /bin
  echo 'root:x:0:0:root:/root:/bin/sh' >root/etc/passwd
  echo 'root:x:0:' >root/etc/group
  oci_tar root layer.tar
  # With this default command, the image also serves as the pods' sandbox (pause) image.
  oci_archive lab.local/busybox:1 image.tar '{"Env":["PATH=/bin"],"Cmd":["sleep","infinity"]}' layer.tar
  rm layer.tar # The stand-in desktops run their pods in ./root.
}

recipe compiler debian
build_compiler() {
  debian_derive "$1/root" gcc libc6-dev
  # Installing Open MPI's headers would bring Fortran and a dozen other libraries' headers.
  debian_run "$1/root" sh -c 'apt-get download libopenmpi-dev && dpkg --extract libopenmpi-dev_*.deb /openmpi-dev'
  mkdir root/image
}

recipe hpcc debian
build_hpcc() { debian_derive "$1/root" openmpi-bin hpcc povray; }

recipe openmpi hpcc compiler mpi-hello.c mpi-io.c mpi-exchange.c "$HEAT" "$OCI_WRITER"
build_openmpi() {
  local libraries program
  libraries=usr/lib/$(uname -m)-linux-gnu
  mkdir root
  for program in mpi-hello.c mpi-io.c mpi-exchange.c "$HEAT"; do
    image_compile "$program" "${ENTRY[hpcc]}/root" "-I/openmpi-dev/$libraries/openmpi/include" \
      "/image/$libraries/libmpi.so.40" "-Wl,-rpath-link,/image/$libraries"
  done
  image_write openmpi "${ENTRY[hpcc]}/root" "PATH=$SYSTEM_PATH" OMPI_MCA_mpi_yield_when_idle=1
}

recipe openmpi5 debian compiler conda.sh mpi-hello.c mpi-io.c "$OCI_WRITER"
build_openmpi5() { image_from_conda openmpi5 openmpi=5.0 OMPI_MCA_mpi_yield_when_idle=1; }

recipe mpich debian compiler conda.sh mpi-hello.c mpi-io.c "$OCI_WRITER"
build_mpich() { image_from_conda mpich mpich=5.0 MPIR_CVAR_CH4_PROGRESS_THROTTLE=1; }

# image_from_conda NAME PACKAGE VARIABLE=VALUE
image_from_conda() {
  local program
  mkdir -p root/opt
  conda_install "$PWD/root/opt/conda" /opt/conda "$2"
  for program in mpi-hello.c mpi-io.c; do
    image_compile "$program" root -I/image/opt/conda/include -L/image/opt/conda/lib -lmpi \
      -Wl,-rpath-link,/image/opt/conda/lib -Wl,-rpath,/opt/conda/lib
  done
  image_write "$1" "${ENTRY[debian]}/root" "PATH=/opt/conda/bin:$SYSTEM_PATH" "$3"
}

# image_compile SOURCE TREE FLAG...: adds a program to ./root. The compiler sees TREE as /image.
image_compile() {
  local compiler=${ENTRY[compiler]}/root source=$PARTS/recipes/$1 name=${1##*/}
  mkdir -p root/usr/local/bin
  mount --bind -o ro "$2" "$compiler/image"
  mount --bind root/usr/local/bin "$compiler/mnt"
  debian_run "$compiler" gcc -O2 -Wall -Wextra -Werror -o "/mnt/${name%.c}" -x c - -x none "${@:3}" <"$source"
  umount "$compiler/image" "$compiler/mnt"
}

# image_write NAME BASE VARIABLE=VALUE...: writes ./image.tar, with the tree BASE as its first layer and ./root as its second.
image_write() {
  local name=$1 base=$2 variables
  shift 2
  printf -v variables '"%s",' "$@"
  oci_tar "$base" base.tar --exclude='./var/lib/apt/lists/*' --exclude='./var/cache/apt/*' --exclude='./dev/*'
  oci_tar root top.tar
  oci_archive "lab.local/$name:1" image.tar "{\"Env\":[${variables%,}],\"Cmd\":[\"/bin/sh\"]}" base.tar top.tar
  rm -r root base.tar top.tar
}
