# shellcheck shell=bash
# The linters of the lab's own Python, with the library whose types it uses.

recipe linters conda.sh
build_linters() { conda_install "$1/prefix" "${ENTRY[linters]}/prefix" ruff=0 mypy 'py-rattler>=0.15,<1'; }
