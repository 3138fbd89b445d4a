.PHONY: demo test test-long lint unit bench image package crds released

# The tests share Cargo's debug build with the lab. All else runs the release build.
test test-long: export LAB_PROFILE = dev

END_TO_END = cargo test --locked --workspace --test lab

demo:
	e2e/demo

test: lint unit
	$(END_TO_END) --no-run
	e2e/with-lab $(END_TO_END) -- --test-threads=1

# The slow end-to-end tests, the lab itself on a virtual machine with pure cgroup v2, and fuzzing.
test-long:
	e2e/lab prepare
	e2e/with-lab $(END_TO_END) -- --test-threads=1 --ignored
	e2e/guest e2e/guest.d/try-lab
	e2e/fuzz 60

lint:
	e2e/lint

unit:
	cargo test --locked --workspace

bench:
	cargo bench --locked --workspace --bench plan --bench dashboard
	e2e/with-lab cargo bench --locked --workspace --bench launch --bench desk --bench files --bench sweep --bench queue --bench network
	e2e/lab build
	cargo bench --locked --workspace --bench scale

image:
	packaging/image

# IMAGE is where the image will be pushed, for install.yaml.
package:
	packaging/package $(if $(IMAGE),--image $(IMAGE))

crds:
	REWRITE_CRDS=1 cargo test --workspace --test generated

# Adds today's messages, fields, flags, metrics, objects and store to those that every later version must keep.
released: export LAB_PROFILE = dev
released: export RECORD_RELEASED = 1
released:
	cargo test --workspace --test released
	e2e/with-lab $(END_TO_END) -- released::
	e2e/with-lab cargo run --locked --example specimen
