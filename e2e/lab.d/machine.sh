# shellcheck shell=bash
# The machine that the lab runs on: becoming root, and its packages.

# as_root FUNCTION [ARGUMENT...]
as_root() { (exec_as_root "$@"); }

exec_as_root() {
  local name passed=("PATH=$PATH:$SYSTEM_PATH")
  for name in "${!LAB_@}"; do passed+=("$name=${!name}"); done
  if ((EUID == 0)); then exec env "${passed[@]}" "$CALL" "$@"; fi

  command -v sudo >/dev/null || fail "this needs root, and there is no sudo"
  # The variables for proxies and certificate bundles are passed by name, since every user can read a command line.
  exec sudo --preserve-env=http_proxy,https_proxy,no_proxy,HTTP_PROXY,HTTPS_PROXY,NO_PROXY \
    --preserve-env=SSL_CERT_FILE,CURL_CA_BUNDLE,REQUESTS_CA_BUNDLE,PIP_CERT,PIP_INDEX_URL \
    env "${passed[@]}" "$CALL" "$@"
}

# machine_provide PACKAGE...: installs the packages that are missing.
machine_provide() {
  command -v dpkg-query >/dev/null || fail "the lab needs Debian or Ubuntu"
  local package missing=()
  for package; do
    [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]} == 0)) || as_root machine_install "${missing[@]}"
}

machine_install() {
  # Apt gives up at once when another apt is reading its lists.
  lock /run/gleaner-lab-apt.lock
  say "installing $*"
  # A broken third-party apt source should not prevent an installation from the other sources.
  apt-get update -qq >&2 || true
  DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends \
    -o DPkg::Lock::Timeout=300 "$@" </dev/null >/dev/null
}

# lock FILE: waits for a lock, and holds it until this process and its children end.
lock() {
  local descriptor
  exec {descriptor}>"$1"
  flock "$descriptor"
}

# machine_check NODES: reports problems that would otherwise show only as a kubelet that never becomes ready.
machine_check() {
  local instances wanted=$((32 * $1))
  read -r instances </proc/sys/fs/inotify/max_user_instances
  ((instances >= wanted)) ||
    say "$1 nodes may run out of inotify instances; if so: sudo sysctl fs.inotify.max_user_instances=$wanted"
  [[ -z $(ss --no-header --listening --tcp "sport = :$LAB_PORT") ]] ||
    fail "port $LAB_PORT is in use; choose another with LAB_PORT"
}
