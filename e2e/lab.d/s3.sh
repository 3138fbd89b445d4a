# shellcheck shell=bash
# An S3 server beside the control plane, for testing Gleaner's store on S3.

readonly S3=$STATE/s3
readonly S3_PORT=8333
readonly S3_ENDPOINT=http://$CONTROL_ADDRESS:$S3_PORT
readonly S3_BUCKET=gleaner
readonly S3_ACCESS_KEY=lab
readonly S3_SECRET_KEY=lab-secret

s3_up() {
  campus_require
  prepare seaweedfs
  as_root s3_provide
  echo "$S3_ENDPOINT"
}

# Keeps a running server with its data, or else starts an empty server.
s3_provide() {
  lock "$CAMPUS_LOCK"
  cache_resolve
  if ! daemon_find s3; then
    s3_remove
    s3_start
  fi
  await "the S3 server" s3_is_ready || fail "see $STATE/logs/s3.log"
}

s3_start() {
  mkdir -p "$S3/data"
  cp "$PARTS/config/s3.json" "$S3/"
  fill_in "$S3/s3.json" "ACCESS_KEY=$S3_ACCESS_KEY" "SECRET_KEY=$S3_SECRET_KEY"
  control_start s3 unshare --mount "$CALL" s3_serve "${ENTRY[seaweedfs]}"
}

# s3_serve DIRECTORY: replaces this process with the server in that directory. It needs a mount namespace of its own.
s3_serve() {
  # SeaweedFS would leave sockets behind in /tmp, so it gets a private /tmp. That may hide the cache, so the program is started
  # through the working directory. It takes `env` to do so, because Bash's `exec` would make the path absolute.
  cd "$1" || exit
  mount -t tmpfs tmpfs /tmp
  # The components behind the S3 gateway check no signature, so they listen only on the control plane's loopback interface.
  exec env ./weed -logtostderr server -dir="$S3/data" -ip=127.0.0.1 \
    -master.telemetry=false -master.peers=none -volume.max=64 -volume.minFreeSpace=100MiB \
    -s3 -s3.config="$S3/s3.json" -s3.ip.bind="$CONTROL_ADDRESS" -s3.port="$S3_PORT" -s3.port.iceberg=0 -s3.iam=false
}

s3_is_ready() {
  local probe=$S3_BUCKET/lab-probe
  daemon_expect s3 || return
  { s3_request GET "$S3_BUCKET" || s3_request PUT "$S3_BUCKET"; } >/dev/null &&
    s3_request PUT "$probe" ready &&
    [[ $(s3_request GET "$probe") == ready ]] &&
    s3_request DELETE "$probe"
}

# s3_request METHOD PATH [BODY]
s3_request() {
  local digest
  # S3 requires the body's digest in a header, which curl adds by itself only from version 8 on.
  digest=$(printf %s "${3:-}" | sha256sum)
  "${ON_CAMPUS[@]}" curl --disable --silent --show-error --fail --noproxy '*' --max-time 10 \
    --aws-sigv4 aws:amz:us-east-1:s3 --user "$S3_ACCESS_KEY:$S3_SECRET_KEY" \
    --header "x-amz-content-sha256: ${digest%% *}" --request "$1" ${3:+--data-raw "$3"} "$S3_ENDPOINT/$2"
}

s3_down() {
  lock "$CAMPUS_LOCK"
  s3_remove
}

s3_remove() {
  daemon_stop s3
  rm -rf --one-file-system "$S3"
}
