.PHONY: demo test test-long lint unit bench image crds

# The tests share Cargo's debug build with the lab. All else runs the release build.
test test-long: export LAB_PROFILE = dev

END_TO_END = cargo test --locked --workspace --test lab

demo:
	e2e/demo

test: lint unit
	$(END_TO_END) --no-run
	e2e/with-lab $(END_TO_END) -- --test-threads=1

# The tests that depend on cgroups, again under pure cgroup v2, in a virtual machine.
test-long:
	e2e/lab prepare
	e2e/lab build
	export LAB_GUEST_TIMEOUT=$${LAB_GUEST_TIMEOUT:-3600} && \
	tests=$$($(END_TO_END) --no-run --message-format=json | jq -r 'select(.profile.test).executable // empty') && \
	  e2e/guest sh -c 'e2e/lab up 2 && "$$0" --test-threads=1 cgroups::' "$$tests"

lint:
	e2e/lint

unit:
	cargo test --locked --workspace

bench:
	e2e/with-lab cargo bench --locked --workspace --bench launch

image:
	packaging/image

crds:
	REWRITE_CRDS=1 cargo test --workspace --test generated
