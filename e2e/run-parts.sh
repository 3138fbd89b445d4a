# shellcheck shell=bash
# Runs the named parts of a long task, and prints a summary.
# The script that sources this sets ALL_PARTS, and defines `run_part NAME`.

# The exit code with which a part says that this machine cannot run it.
readonly SKIPPED=77

# Other people's logs, calendars and manifests, which are kept beside the checkout.
has_outside_data() { [[ -d ../shared/data ]]; }

is_part() {
  local part
  for part in "${ALL_PARTS[@]}"; do [[ $part != "$1" ]] || return 0; done
  return 1
}

# refuse MESSAGE: the arguments make no sense.
refuse() {
  printf '%s: %s\n\n%s\n' "$0" "$1" "$(usage)" >&2
  exit 2
}

# choose_parts [NAME...]: sets CHOSEN to the named parts, or to all parts if none is named.
choose_parts() {
  local name
  for name; do
    is_part "$name" && continue
    if [[ $name == -h || $name == --help ]]; then usage && exit; fi
    refuse "'$name' is not one of: ${ALL_PARTS[*]}"
  done
  # shellcheck disable=SC2034 # The caller reads it.
  if (($#)); then CHOSEN=("$@"); else CHOSEN=("${ALL_PARTS[@]}"); fi
}

# run_parts NAME...: runs the parts one after another, prints the summary and exits.
run_parts() {
  begin_summary
  record_parts "$@"
  end_with_summary
}

begin_summary() {
  SCRATCH=$(mktemp --directory)
  SUMMARY=$SCRATCH/summary
  BACKGROUND_GROUP='' # A process group that must not outlive this script.
  trap '[[ -z $BACKGROUND_GROUP ]] || kill -s TERM -- "-$BACKGROUND_GROUP" || true; rm -rf "$SCRATCH"' EXIT
  # Ctrl-C ends the whole run, and not only the part.
  trap 'exit 130' INT
}

# record_parts NAME...: runs each part, even if an earlier part has failed, and adds its result to the summary.
record_parts() {
  local name began result
  for name; do
    printf '\n== %s\n' "$name"
    began=$SECONDS
    # Under `if` or `||`, Bash would ignore a failing command inside the part.
    set +e
    (
      set -e
      run_part "$name"
    )
    case $? in
      0) result=passed ;;
      "$SKIPPED") result=skipped ;;
      *) result=FAILED ;;
    esac
    set -e
    printf '%-16s %-8s %s\n' "$name" "$result" "$(minutes $((SECONDS - began)))" >>"$SUMMARY"
  done
}

has_failed() { grep --quiet FAILED "$SUMMARY"; }

# Exits with 1 if any part has failed.
end_with_summary() {
  printf '\n== Summary\n%s\n%-25s %s\n' "$(<"$SUMMARY")" "in all" "$(minutes $SECONDS)"
  if has_failed; then exit 1; fi
  exit 0
}

minutes() { printf '%3d min %2d s' $(($1 / 60)) $(($1 % 60)); }

# skip_part REASON
skip_part() {
  echo "skipped: $1"
  exit "$SKIPPED"
}

# run_lab_tests shared|exclusive [OPTION...]: runs that level's tests in a new lab. The options are passed to nextest.
run_lab_tests() {
  local desks=6
  # With twice the desktops, twice as many tests run at once. Each node needs up to 32 inotify instances.
  if [[ $1 == shared ]] && (($(</proc/sys/fs/inotify/max_user_instances) >= 13 * 32)); then desks=12; fi
  e2e/lab prepare
  e2e/with-lab --desks "$desks" e2e/nextest run --test lab --filterset "test(/^$1::/)" "${@:2}"
}
