# shellcheck shell=bash
# HyperQueue, which the benchmarks compare with Gleaner. Only e2e/hyperqueue asks for this entry.

recipe hyperqueue
build_hyperqueue() {
  /usr/bin/python3 -m venv venv
  venv/bin/pip install --quiet --no-cache-dir --target packages hyperqueue==0.27.0
  rm -r venv
}
