# shellcheck shell=bash disable=SC2034 # The other parts read this.
# The Debian packages that a running lab needs, on the machine or in the guest.

readonly MACHINE_PACKAGES=(curl iproute2 jq openssl socat)
