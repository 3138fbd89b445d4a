# shellcheck shell=bash
# Importing an additional image on desktops.

# load_image NAME [DESK...]
load_image() {
  local name=$1 desk
  shift
  [[ $name =~ ^(gromacs|hdf5|openfoam|scipy)$ ]] || refuse "load takes gromacs, hdf5, openfoam or scipy, not '$name'"
  campus_require
  local desks=("$@")
  (($#)) || mapfile -t desks < <(campus_desks)
  for desk in "${desks[@]}"; do
    desk_require "$desk"
    [[ $desk != "$VM" ]] || refuse "$VM takes no further images"
  done
  prepare "$name"
  as_root load_everywhere "$name" "${desks[@]}"
}

# load_everywhere NAME DESK...
load_everywhere() {
  lock "$CAMPUS_LOCK"
  printf '%s\n' "${@:2}" | sort --unique | xargs --max-args=1 --max-procs="$(nproc)" "$CALL" load_on "$1" || exit 1
}

# load_on NAME DESK: does nothing if the desktop already has the image with the same digest.
load_on() {
  cache_resolve
  local image=lab.local/$1:1 archive=${ENTRY[$1]}/image.tar ctr=(node_run "$2" ctr --namespace k8s.io) digest held
  digest=$(tar --extract --to-stdout --file "$archive" index.json | jq --raw-output '.manifests[0].digest')
  held=$("${ctr[@]}" images list "name==$image")
  [[ $held != *"$digest"* ]] || return 0
  say "loading $image on $2"
  "${ctr[@]}" images import - <"$archive" >/dev/null && return
  # A failed import can leave an image that is named but not unpacked, and the next call would take it for loaded.
  "${ctr[@]}" images remove "$image" &>/dev/null || true
  fail "could not load $image on $2"
}
