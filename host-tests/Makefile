# SPDX-License-Identifier: GPL-2.0
# Tests of the module's source that need no kernel, and of the make targets.
# vm/inside.mk runs this, and sets CARGO_TARGET_DIR.

.PHONY: all lint format test

all:

lint:
	cargo fmt --check
	cargo clippy --quiet --locked --tests -- --deny warnings

format:
	cargo fmt

test:
	cargo test --locked
	./targets
