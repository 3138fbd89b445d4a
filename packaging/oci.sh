# shellcheck shell=bash
# Writes OCI image archives with tar and sha256sum alone. The same files give the same bytes.

readonly OCI_MEDIA=application/vnd.oci.image

# oci_tar DIRECTORY OUTPUT [TAR_OPTION...]: writes a tar file that depends on neither timestamps nor directory order.
oci_tar() {
  local directory=$1 output=$2
  shift 2
  tar --create --file "$output" --directory "$directory" \
    --format=gnu --sort=name --mtime=@0 --numeric-owner "$@" .
}

# oci_archive NAME:TAG OUTPUT CONFIG LAYER...
# CONFIG is the JSON object that says how to run the image. The layers are tar files, lowest first.
oci_archive() (
  local name=$1 output=$2 run_config=$3
  shift 3
  local work layer blob architecture config manifest layers='' diff_ids=''
  architecture=$(oci_architecture)
  work=$(mktemp --directory "$output.XXXXXX")
  trap 'rm -rf "$work"' EXIT
  mkdir -p "$work/layout/blobs/sha256"

  for layer; do
    blob=$(oci_add_blob "$work/layout" <"$layer")
    layers+="${layers:+,}{$(oci_descriptor layer.v1.tar "$blob")}"
    diff_ids+="${diff_ids:+,}\"sha256:${blob##*/}\""
  done

  config=$(
    printf '{"architecture":"%s","os":"linux","config":%s,"rootfs":{"type":"layers","diff_ids":[%s]}}' \
      "$architecture" "$run_config" "$diff_ids" | oci_add_blob "$work/layout"
  )
  manifest=$(
    printf '{"schemaVersion":2,"mediaType":"%s","config":{%s},"layers":[%s]}' \
      "$OCI_MEDIA.manifest.v1+json" "$(oci_descriptor config.v1+json "$config")" "$layers" |
      oci_add_blob "$work/layout"
  )
  printf '{"schemaVersion":2,"mediaType":"%s","manifests":[{%s,"annotations":{"%s":"%s","%s":"%s"}}]}' \
    "$OCI_MEDIA.index.v1+json" "$(oci_descriptor manifest.v1+json "$manifest")" \
    io.containerd.image.name "$name" org.opencontainers.image.ref.name "${name##*:}" \
    >"$work/layout/index.json"
  printf '{"imageLayoutVersion":"1.0.0"}' >"$work/layout/oci-layout"

  # Some readers look for "index.json", and do not recognize "./index.json".
  oci_tar "$work/layout" "$work/archive" --owner=0 --group=0 --mode=u=rwX,go=rX,a-s --transform='s,^\./,,'
  mv "$work/archive" "$output"
)

# oci_add_blob LAYOUT: stores standard input under its digest, and prints the path.
oci_add_blob() {
  local blobs=$1/blobs/sha256 digest
  digest=$(tee "$blobs/incoming" | sha256sum)
  digest=${digest%% *}
  mv "$blobs/incoming" "$blobs/$digest"
  echo "$blobs/$digest"
}

# oci_descriptor TYPE BLOB: the members of the JSON object that points to a blob.
oci_descriptor() {
  printf '"mediaType":"%s","digest":"sha256:%s","size":%d' "$OCI_MEDIA.$1" "${2##*/}" "$(stat --format=%s "$2")"
}

oci_architecture() {
  case $(uname -m) in
    x86_64) echo amd64 ;;
    aarch64) echo arm64 ;;
    *)
      echo "images can be built on x86_64 and aarch64, not on $(uname -m)" >&2
      return 1
      ;;
  esac
}
