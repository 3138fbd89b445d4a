# shellcheck shell=bash
# Room for a program that stands in for thousands of desktops.

# crowd_exec COMMAND...: runs it as an administrator on desk-1's network, from where it reaches what a launcher does.
crowd_exec() {
  # These would miss the heartbeats that stand-ins do not send, and put a second agent on each.
  daemon_stop controllers
  daemon_stop scheduler
  pki_kubeconfig "$PKI/crowd.conf" /O=system:masters/CN=lab-crowd
  node_find desk-1 || fail "desk-1 is powered off"
  ulimit -n hard
  exec nsenter --target "$REPLY" --net env --unset={http,https}_proxy --unset={HTTP,HTTPS}_PROXY \
    KUBECONFIG="$PKI/crowd.conf" "$@"
}
