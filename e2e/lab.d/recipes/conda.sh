# shellcheck shell=bash
# Installing packages from conda-forge.

# conda_install DIRECTORY PREFIX PACKAGE...: installs into DIRECTORY, for use at the path PREFIX.
conda_install() (
  local directory=$1 prefix=$2
  shift 2
  lock "$LAB_CACHE/conda.lock"
  PATH+=:$LAB_CACHE/micromamba/bin
  command -v micromamba >/dev/null || conda_bootstrap
  # HOME is set because micromamba keeps a list of environments there. It copies instead of using hard links, which would let one
  # installation touch the files of another while tar reads them.
  HOME=$LAB_CACHE/conda micromamba create --yes --quiet --always-copy --root-prefix "$LAB_CACHE/conda" \
    --prefix "$directory" --relocate-prefix "$prefix" --override-channels --channel conda-forge "$@"
)

# Fetches micromamba, which is itself a conda-forge package, with an installer from PyPI.
conda_bootstrap() {
  local work=$LAB_CACHE/micromamba.partial
  rm -rf "$work"
  /usr/bin/python3 -m venv "$work/venv"
  "$work/venv/bin/pip" install --quiet --no-cache-dir 'py-rattler>=0.15,<1'
  XDG_CACHE_HOME=$work/cache "$work/venv/bin/python" "$PARTS/recipes/fetch_micromamba.py" "$work/prefix"
  mv "$work/prefix" "$LAB_CACHE/micromamba"
  rm -rf "$work"
}
