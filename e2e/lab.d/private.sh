# shellcheck shell=bash
# A private cluster, for one API test: a control plane with Gleaner's chart, and no nodes.
# It lives in user, network, mount and PID namespaces of its own. So it needs no root,
# any number can run beside each other and beside the lab, and nothing outlasts its command.

readonly PRIVATE_CONTROLLERS=serviceaccount,clusterrole-aggregation,garbagecollector

# private_exec COMMAND...: becomes a process that runs the command in a new cluster.
private_exec() {
  local snapshot
  prepare tools busybox
  machine_provide bubblewrap "${MACHINE_PACKAGES[@]}"
  snapshot=$(gleaner_build_dir)/etcd
  (private_provide_snapshot "$snapshot")
  private_enter private_run "${ENTRY[tools]}" "${ENTRY[busybox]}" "$snapshot" "$@"
}

# private_enter FUNCTION [ARGUMENT...]: becomes a process that calls it in new namespaces.
private_enter() {
  exec unshare --map-root-user --net --mount --pid --fork --kill-child --mount-proc \
    sh -ec "mount -t tmpfs tmpfs /run; mkdir $PRIVATE_STATE; exec \"\$@\"" - \
    env PATH="$PATH:$SYSTEM_PATH" "$CALL" "$@"
}

# private_provide_snapshot DIRECTORY: keeps etcd's data there, as it is once the chart is installed.
# A cluster that starts from it is ready sooner, and enforces the admission policies from its first request.
private_provide_snapshot() {
  local design
  design=$(directory_digest "$CHECKOUT/charts" "$PARTS")
  mkdir -p "${1%/*}"
  lock "$1.lock"
  [[ ! -e $1.design || $(<"$1.design") != "$design" ]] || return 0
  rm -rf "$1" "$1.design"
  (private_enter private_make_snapshot "${ENTRY[tools]}" "$1")
  echo "$design" >"$1.design"
}

# private_make_snapshot TOOLS DIRECTORY
private_make_snapshot() {
  private_create "$1"
  private_start
  gleaner_install_chart private
  admin kubectl apply --filename="$PARTS/config/private.yaml" &>/dev/null ||
    fail "the API server refuses config/private.yaml"
  admin kubectl patch pod/gleaner-operator --namespace="$GLEANER_NAMESPACE" --subresource=status \
    --patch="{\"status\": {\"podIP\": \"$CONTROL_ADDRESS\"}}" >/dev/null
  await "the role edit to have Gleaner's rights" private_has_roles
  control_save
  cp --archive --sparse=always "$STATE/etcd.saved" "$2"
}

private_has_roles() {
  local role
  for role in admin edit view; do
    [[ $(admin kubectl get "clusterrole/$role" --output=json) == *harvestjobs* ]] || return
  done
}

# private_run TOOLS BUSYBOX SNAPSHOT COMMAND...
private_run() {
  local binaries
  binaries=$(cargo_binaries_dir "$CHECKOUT" "$LAB_PROFILE")
  [[ -x $binaries/gleaner-operator ]] || fail "Gleaner is not built; run 'e2e/lab build' first"
  private_create "$1"
  cp --archive --sparse=always "$3" "$STATE/etcd"
  ln --symbolic --target-directory="$STATE/bin" "$binaries"/gleaner{,-operator,-launcher}
  ln --symbolic gleaner "$STATE/bin/kubectl-gleaner"
  echo "$GLEANER_IMAGE:private" >"$STATE/release/name"
  # A job's user owns the copy, and must not be able to write there.
  cp --recursive --no-dereference "$2/root" "$STATE/image"
  chmod a-w "$STATE"/image/{bin,etc}
  pki_kubeconfig "$PKI/operator.conf" "/CN=system:serviceaccount:$GLEANER_NAMESPACE:gleaner-operator"
  private_start
  "${@:4}"
}

# private_create TOOLS: makes the cluster's directory, network and certificates.
private_create() {
  mkdir -p "$STATE"/{bin,logs,pids,release}
  ln --symbolic "$1" "$STATE/tools"
  ln --symbolic /proc/1/ns/net "$STATE/network"
  # The operator runs on this network too, so every Service's address leads here.
  ip -batch - <<END
link set lo up
link add campus address 02:00:00:00:01:00 up type bridge
address add $CONTROL_ADDRESS/24 dev campus
route add local $SERVICE_NET.0/24 dev lo
END
  daemon_start network sleep infinity
  pki_create
  admin_create 0
}

private_start() {
  control_start_etcd
  control_start_api_server
  await "the API server" private_is_ready
  # With the usual limit on its requests, the garbage collector would take seconds to start.
  control_start controllers kube-controller-manager --kubeconfig="$ADMIN/kubeconfig" \
    --leader-elect=false --secure-port=0 --kube-api-qps=-1 --controllers="$PRIVATE_CONTROLLERS"
}

private_is_ready() {
  daemon_expect etcd api-server && curl --disable --silent --fail --noproxy '*' --cacert "$PKI/ca.crt" "$API_SERVER/readyz"
}
