# shellcheck shell=bash
# SeaweedFS, the lab's S3 server. Only 'e2e/lab s3 up' asks for this entry.

recipe seaweedfs conda.sh
build_seaweedfs() {
  # Version 4.18 accepts one write, and then stalls further writes until the server has run for 15 s.
  conda_install "$1/prefix" "${ENTRY[seaweedfs]}" seaweedfs=4.09
  mv prefix/bin/weed .
  rm -r prefix
}
