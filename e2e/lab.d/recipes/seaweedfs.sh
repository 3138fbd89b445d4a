# shellcheck shell=bash
# SeaweedFS, the lab's S3 server. Only 'e2e/lab s3 up' asks for this entry.

recipe seaweedfs conda.sh
build_seaweedfs() {
  # Not 4.18, which takes one write and then stalls the others until it is 15 s old.
  conda_install "$1/prefix" "${ENTRY[seaweedfs]}" seaweedfs=4.09
  mv prefix/bin/weed .
  rm -r prefix
}
