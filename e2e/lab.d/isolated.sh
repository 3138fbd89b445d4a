# shellcheck shell=bash
# An isolated cluster, for one API test: a control plane with Gleaner's chart, and no nodes.
# The cluster has its own user, network, mount and PID namespaces. So it needs no cgroup, and nothing outlives its command. Any
# number of isolated clusters can run beside each other and beside the lab.

readonly ISOLATED_CONTROLLERS=serviceaccount,clusterrole-aggregation,garbagecollector

# isolated_exec COMMAND...: runs the command in a new cluster, and does not return.
isolated_exec() {
  local binaries snapshot
  binaries=$(cargo_binaries_dir "$CHECKOUT" "$LAB_PROFILE")
  [[ -x $binaries/gleaner-operator ]] || fail "Gleaner is not built; run 'e2e/lab build' first"
  prepare tools busybox
  machine_provide bubblewrap "${MACHINE_PACKAGES[@]}"
  snapshot=$(gleaner_build_dir)/etcd.tar
  (isolated_provide_snapshot "$snapshot")
  isolated_enter isolated_run "${ENTRY[tools]}" "${ENTRY[busybox]}" "$binaries" "$snapshot" "$@"
}

# isolated_enter FUNCTION [ARGUMENT...]: calls the function in new namespaces, and does not return.
isolated_enter() {
  # Some systems, such as Ubuntu 24.04, allow only root to create these namespaces.
  if ((EUID != 0)) && ! unshare --map-root-user --net true 2>/dev/null; then exec_as_root isolated_enter "$@"; fi
  exec unshare --map-root-user --net --mount --pid --fork --kill-child --mount-proc \
    sh -ec "mount -t tmpfs tmpfs /run; mkdir $ISOLATED_STATE; exec \"\$@\"" - \
    env PATH="$PATH:$SYSTEM_PATH" "$CALL" "$@"
}

# isolated_provide_snapshot FILE: makes sure that FILE holds etcd's data as of just after the chart's installation.
# A cluster that starts from this snapshot is ready sooner, and enforces the admission policies from its first request.
isolated_provide_snapshot() {
  local digest
  digest=$(directory_digest "$CHECKOUT/charts" "$PARTS")
  mkdir -p "${1%/*}"
  lock "$1.lock"
  [[ ! -e $1.digest || $(<"$1.digest") != "$digest" ]] || return 0
  rm -f "$1.digest"
  (isolated_enter isolated_print_snapshot "${ENTRY[tools]}") >"$1"
  echo "$digest" >"$1.digest"
}

# isolated_print_snapshot TOOLS: installs the chart in a new cluster, and prints etcd's data as a tar archive.
isolated_print_snapshot() {
  isolated_create "$1"
  isolated_start
  gleaner_install_chart isolated
  admin kubectl apply --filename="$PARTS/config/isolated.yaml" &>/dev/null ||
    fail "the API server refuses config/isolated.yaml"
  admin kubectl patch pod/gleaner-operator --namespace="$GLEANER_NAMESPACE" --subresource=status \
    --patch="{\"status\": {\"podIP\": \"$CONTROL_ADDRESS\"}}" >/dev/null
  await "the role edit to have Gleaner's rights" isolated_has_roles
  control_save
  tar --create --sparse --directory="$STATE/etcd.saved" .
}

isolated_has_roles() {
  local role
  for role in admin edit view; do
    [[ $(admin kubectl get "clusterrole/$role" --output=json) == *harvestjobs* ]] || return
  done
}

# isolated_run TOOLS BUSYBOX BINARIES SNAPSHOT COMMAND...
isolated_run() {
  isolated_create "$1"
  mkdir "$STATE/etcd"
  tar --extract --directory="$STATE/etcd" <"$4"
  ln --symbolic --target-directory="$STATE/bin" "$3"/gleaner{,-operator,-launcher,-setup}
  ln --symbolic gleaner "$STATE/bin/kubectl-gleaner"
  echo "$GLEANER_IMAGE:isolated" >"$STATE/release/name"
  # A job's user maps to the owner of these files, so they are made read-only.
  cp --recursive --no-dereference "$2/root" "$STATE/image"
  touch "$STATE/image/etc/hosts"
  chmod a-w "$STATE"/image/{bin,etc}
  pki_kubeconfig "$PKI/operator.conf" "/CN=system:serviceaccount:$GLEANER_NAMESPACE:gleaner-operator"
  isolated_start
  "${@:5}"
}

# isolated_create TOOLS: makes the cluster's directory, network and certificates.
isolated_create() {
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

isolated_start() {
  control_start_etcd
  control_start_api_server
  await "the API server" isolated_is_ready
  # With the default rate limit, the garbage collector would take seconds to start.
  control_start controllers kube-controller-manager --kubeconfig="$ADMIN/kubeconfig" \
    --leader-elect=false --secure-port=0 --kube-api-qps=-1 --controllers="$ISOLATED_CONTROLLERS"
}

isolated_is_ready() {
  daemon_expect etcd api-server && curl --disable --silent --fail --noproxy '*' --cacert "$PKI/ca.crt" "$API_SERVER/readyz"
}
