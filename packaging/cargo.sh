# shellcheck shell=bash
# Where Cargo leaves what it builds.

# cargo_target_dir CHECKOUT
cargo_target_dir() {
  (cd "$1" && realpath --canonicalize-missing "${CARGO_TARGET_DIR:-target}")
}

# cargo_binaries_dir CHECKOUT PROFILE
# The workspace sets an explicit target in order to link statically, so the path includes the host's triple.
cargo_binaries_dir() {
  local triple
  triple=$(cd "$1" && rustc -vV | sed -n 's/^host: //p')
  echo "$(cargo_target_dir "$1")/$triple/${2/#dev/debug}"
}

# cargo_workspace_version CHECKOUT
cargo_workspace_version() {
  sed -n '/^\[workspace\.package\]/,/^\[/ s/^version *= *"\([^"]*\)".*/\1/p' "$1/Cargo.toml"
}
