# shellcheck shell=bash
# Telling the user, and waiting. Standard output is left to the commands that the lab runs.

say() { printf 'lab: %s\n' "$*" >&2; }

fail() {
  say "$@"
  exit 1
}

# refuse MESSAGE: the caller asked for something that makes no sense.
refuse() {
  say "$@"
  exit 2
}

# A command under `await` exits with this status when waiting longer cannot help.
readonly STOP_WAITING=99

# await WHAT COMMAND...: repeats a command until it succeeds, or says what did not happen in time.
await() {
  local what=$1 start=$SECONDS output
  shift
  until output=$("$@" 2>&1); do
    if (($? == STOP_WAITING || SECONDS - start >= LAB_TIMEOUT)); then
      say "gave up after $((SECONDS - start)) s of waiting for $what${output:+:$'\n'$output}"
      return 1
    fi
    # Polls less often as the wait grows, to leave the CPU to whatever is awaited.
    sleep "$((50 + (SECONDS - start) * 125))e-3"
  done
}
