# shellcheck shell=bash
# The test runner, the linters for Ansible and Python, and py-rattler, whose types the lab's Python code uses.

recipe linters conda.sh
build_linters() {
  conda_install "$1/prefix" "${ENTRY[linters]}/prefix" ruff=0 mypy 'py-rattler>=0.15,<1' ansible-lint=26 \
    'cargo-nextest>=0.9.132'
}
