.PHONY: demo test test-long lint unit bench image package crds released

demo:
	e2e/demo

# PARTS chooses some of the parts of these three, as in `make bench PARTS="launch sweep"`. Each script's --help lists them.
test test-long bench:
	e2e/$@ $(PARTS)

lint unit:
	e2e/test $@

image:
	packaging/image

# IMAGE is where the image will be pushed, for install.yaml.
package:
	packaging/package $(if $(IMAGE),--image $(IMAGE))

crds:
	REWRITE_CRDS=1 cargo test --workspace --test generated

# Adds today's fields, flags, metrics, objects and store to those that every later version must keep.
released: export RECORD_RELEASED = 1
released:
	e2e/test released::
	e2e/with-lab cargo run --locked --example specimen
