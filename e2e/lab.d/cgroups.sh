# shellcheck shell=bash
# The lab's cgroups. Every process of the lab is in one of them, which is how the processes are found and killed.

readonly CGROUP=gleaner-lab
readonly CGROUP_MOUNT=/sys/fs/cgroup

cgroups_are_v2() { [[ -e $CGROUP_MOUNT/cgroup.controllers ]]; }

# Prints the lab's topmost cgroup in each hierarchy. It searches the hierarchies, so it needs no state file.
cgroups_roots() {
  # Other cgroups come and go during the search.
  find "$CGROUP_MOUNT" -type d \( -name "$CGROUP" -o -name "$CGROUP.service" \) -prune -print 2>/dev/null || true
}

cgroups_create() {
  if cgroups_are_v2; then cgroups_create_v2; else cgroups_create_hybrid; fi
  cgroups_roots >"$STATE/cgroups"
}

# Creates the lab's cgroups below the caller's, so that the caller's limits also apply to the lab.
cgroups_create_hybrid() {
  [[ -d $CGROUP_MOUNT/unified ]] || fail "the lab needs cgroup v2, alone or beside v1"
  local controllers path hierarchy
  while IFS=: read -r _ controllers path; do
    hierarchy=$CGROUP_MOUNT/${controllers#name=}
    [[ $controllers ]] || hierarchy+=unified
    if [[ -d $hierarchy ]]; then cgroup_make "$hierarchy${path%/}/$CGROUP"; fi
  done </proc/self/cgroup
}

# In v2, a cgroup that has processes cannot enable controllers for its children. So the lab cannot go below the caller's cgroup.
cgroups_create_v2() {
  local root=$CGROUP_MOUNT/$CGROUP controller
  if [[ -d /run/systemd/system ]]; then
    # Systemd owns the tree, and delegates a subtree only while the service's process lives.
    systemd-run --quiet --collect --unit="$CGROUP" --description="Gleaner's lab" --service-type=exec \
      --property=Delegate=yes --property=TasksMax=infinity sleep infinity
    root=$CGROUP_MOUNT$(systemctl show --value --property=ControlGroup "$CGROUP")
    mkdir "$root/lease"
    systemctl show --value --property=MainPID "$CGROUP" >"$root/lease/cgroup.procs"
  else
    mkdir "$root"
  fi
  for controller in cpu cpuset memory pids; do
    grep -qw "$controller" "$root/cgroup.controllers" || fail "$root is not given the $controller controller"
  done
  sed -E 's/[^ ]+/+&/g' "$root/cgroup.controllers" >"$root/cgroup.subtree_control"
}

cgroup_make() {
  mkdir -p "$1"
  # A v1 cpuset accepts no process until it has been assigned CPUs and memory nodes.
  if [[ -e $1/tasks && -e $1/cpuset.cpus ]]; then
    cat "$1/../cpuset.cpus" >"$1/cpuset.cpus"
    cat "$1/../cpuset.mems" >"$1/cpuset.mems"
  fi
}

# cgroups_join NAME: moves this process to the lab's cgroup NAME in every hierarchy.
cgroups_join() {
  local root
  while read -r root; do
    cgroup_make "$root/$1"
    echo "$BASHPID" >"$root/$1/cgroup.procs"
  done <"$STATE/cgroups"
}

# cgroups_remove [NAME]: kills all that is in the cgroup NAME, or in the whole lab, and removes it.
cgroups_remove() {
  local root groups=()
  while read -r root; do groups+=("$root${1:+/$1}"); done < <(cgroups_roots)
  await "the processes of ${1:-the lab} to end" cgroups_try_remove "${groups[@]}"
  # Systemd notices only a moment later that the service has ended, and until then the unit's name is taken.
  if [[ -z ${1:-} && -d /run/systemd/system ]]; then systemctl stop "$CGROUP" 2>/dev/null || true; fi
}

# A zombie keeps its PID namespace alive until the machine's init reaps it, and some inits are slow to do so.
cgroups_await_reaping() {
  local deadline=$((SECONDS + 10))
  while ((SECONDS < deadline)) && grep --quiet --no-messages "^0::.*/${CGROUP}[./]" /proc/[0-9]*/cgroup; do
    sleep 0.1
  done
}

cgroups_try_remove() {
  local group
  for group; do
    if [[ -e $group/cgroup.kill ]]; then echo 1 >"$group/cgroup.kill"; fi
  done
  # A process that the v1 freezer holds dies only once it is thawed.
  for group; do
    if [[ -e $group/freezer.state ]]; then find "$group" -name freezer.state -exec tee {} + <<<THAWED >/dev/null; fi
  done
  for group; do
    if [[ -d $group ]]; then find "$group" -type d -delete || return; fi
  done
}
