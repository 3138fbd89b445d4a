# shellcheck shell=bash
# The linters of the Ansible role and of the lab's own Python, with the library whose types that uses; and the test runner.

recipe linters conda.sh
build_linters() {
  conda_install "$1/prefix" "${ENTRY[linters]}/prefix" ruff=0 mypy 'py-rattler>=0.15,<1' ansible-lint=26 \
    'cargo-nextest>=0.9.132'
}
