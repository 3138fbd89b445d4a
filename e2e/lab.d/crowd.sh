# shellcheck shell=bash
# Running a program that simulates thousands of desktops.

# crowd_exec COMMAND...: runs the command as an administrator on desk-1's network, so that it can reach what a launcher can.
crowd_exec() {
  # Stand-ins send no heartbeats, so Kubernetes would mark their nodes as not ready. It would also put a second agent on each.
  daemon_stop controllers
  daemon_stop scheduler
  pki_kubeconfig "$PKI/crowd.conf" /O=system:masters/CN=lab-crowd
  node_find desk-1 || fail "desk-1 is powered off"
  ulimit -n hard
  exec nsenter --target "$REPLY" --net env --unset={http,https}_proxy --unset={HTTP,HTTPS}_PROXY \
    KUBECONFIG="$PKI/crowd.conf" "$@"
}
