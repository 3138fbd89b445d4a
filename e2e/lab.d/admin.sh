# shellcheck shell=bash
# Access for the cluster's administrator, who is the user that brought the lab up. Requests go through the forwarded port.

readonly ADMIN=$STATE/admin

# admin_create UID
admin_create() {
  mkdir --mode=700 "$ADMIN"
  pki_kubeconfig "$ADMIN/kubeconfig" /O=system:masters/CN=lab-admin "https://127.0.0.1:$LAB_PORT"
  chown --recursive "$1" "$ADMIN"
}

# admin_exec COMMAND...: replaces this process with the command, so that input, signals and the exit code pass straight through.
admin_exec() {
  [[ -r $ADMIN/kubeconfig ]] || fail "the lab belongs to another user; 'e2e/lab up' makes it yours"
  # Root may use anyone's lab, but must not leave files there that the owner cannot replace.
  local cache=$ADMIN/cache-$EUID
  export PATH=$STATE/bin:$TOOLS:$PATH KUBECONFIG=$ADMIN/kubeconfig KUBECACHEDIR=$cache/kubectl \
    HELM_CACHE_HOME=$cache/helm/cache HELM_CONFIG_HOME=$cache/helm/config HELM_DATA_HOME=$cache/helm/data
  exec -- "$@"
}

admin() { (admin_exec "$@"); }
