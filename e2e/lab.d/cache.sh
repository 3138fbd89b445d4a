# shellcheck shell=bash
# The cache holds directories that are built once. Each is named after a digest of all its inputs.

declare -a RECIPES=()
declare -A RECIPE_FILES=() RECIPE_NEEDS=()
declare -A ENTRY=() # Maps each recipe to its directory in the cache.

# recipe NAME [INPUT...]: declares that the function build_NAME fills the directory it is given.
# An input is an earlier recipe, or a file relative to recipes/. The file that declares the recipe is an input too.
recipe() {
  local name=$1 input
  shift
  RECIPES+=("$name")
  RECIPE_FILES[$name]=${BASH_SOURCE[1]##*/}
  RECIPE_NEEDS[$name]=''
  for input; do
    if [[ -v RECIPE_NEEDS[$input] ]]; then
      RECIPE_NEEDS[$name]+=" $input"
    else
      RECIPE_FILES[$name]+=" $input"
    fi
  done
}

# Fills ENTRY.
cache_resolve() {
  ((${#ENTRY[@]} == 0)) || return 0
  local name input digest
  for name in "${RECIPES[@]}"; do
    digest=$(
      for input in ${RECIPE_NEEDS[$name]}; do echo "${ENTRY[$input]##*/}"; done
      for input in ${RECIPE_FILES[$name]}; do echo "$(<"$PARTS/recipes/$input")"; done
    )
    digest=$(sha256sum <<<"$digest")
    ENTRY[$name]=$LAB_CACHE/$name-${digest:0:12}
  done
}

# cache_has NAME...
cache_has() {
  local name
  for name; do [[ -d ${ENTRY[$name]} ]] || return; done
}

# cache_fill NAME...: builds the missing entries in parallel.
cache_fill() {
  cache_resolve
  cache_has "$@" && return
  mkdir -p "$LAB_CACHE"
  # Each build has its own mount namespace, so its mounts disappear however the build ends.
  printf '%s\n' "$@" | xargs --max-args=1 --max-procs=0 unshare --mount "$CALL" cache_build || exit 1
}

cache_build() {
  local name=$1 log=$LAB_CACHE/$1.log needs entry
  cache_resolve
  entry=${ENTRY[$name]}
  cache_has "$name" && return
  read -ra needs <<<"${RECIPE_NEEDS[$name]}"
  cache_fill "${needs[@]}"

  lock "$LAB_CACHE/$name.lock"
  cache_has "$name" && return # Someone else built it while we waited.
  say "building $name"
  rm -rf --one-file-system "$LAB_CACHE/$name.partial"
  mkdir "$LAB_CACHE/$name.partial"
  if ! "$CALL" cache_run_recipe "$name" "$LAB_CACHE/$name.partial" >"$log" 2>&1 </dev/null; then
    tail --lines=20 "$log" >&2
    fail "could not build $name; the whole log is $log"
  fi
  mv "$LAB_CACHE/$name.partial" "$entry"
}

cache_run_recipe() {
  cache_resolve
  cd "$2" || exit
  "build_$1" "$2"
}
