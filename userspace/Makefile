# SPDX-License-Identifier: GPL-2.0
# What `make install` copies to PREFIX, and the library's copy of the ABI.

BUILD ?= $(abspath ../build)
export CARGO_TARGET_DIR ?= $(BUILD)/cargo
CARGO ?= cargo

header := ../include/uapi/bsdpipe.h
bindgen := bindgen $(header) --use-core --generate-cstr --with-derive-default --no-prepend-enum-name \
	--no-doc-comments --no-layout-tests --allowlist-item 'bsdpipe_.*|BSDPIPE_.*' \
	--raw-line '// SPDX-License-Identifier: MIT OR Apache-2.0'

.PHONY: prefix bindings check-bindings check-packages

# CROSS_RUN runs a program of another architecture.
prefix: $(BUILD)/bin/bsdpipe
	rm -rf $(BUILD)/prefix
	install -D -t $(BUILD)/prefix/bin $<
	install -D -m 644 "$$($(CROSS_RUN) $< library)" $(BUILD)/prefix/lib/bsdpipe/libbsdpipe_preload.so
	install -D -m 644 "$$($(CROSS_RUN) $< library --extras)" $(BUILD)/prefix/lib/bsdpipe/libbsdpipe_extras.so
	install -D -m 644 -t $(BUILD)/prefix/include $(header)
	install -D -m 644 -t $(BUILD)/prefix/share/man/man4 bsdpipe.4
	$(CROSS_RUN) $< manuals $(BUILD)/prefix/share

# The tests' build makes this file too, and then it is not made again.
$(BUILD)/bin/bsdpipe: $(wildcard ../Cargo.*) ../scripts/check-kernel $(shell find . -name '*.rs' -o -name Cargo.toml)
	$(CARGO) build --locked --release --package bsdpipe-cli
	install -D $(CARGO_TARGET_DIR)/$(CARGO_BUILD_TARGET)/release/bsdpipe $@

bindings:
	$(bindgen) --output sys/src/generated.rs

check-bindings:
	$(bindgen) | diff sys/src/generated.rs - || { echo 'the header has changed: run make format' >&2; exit 1; }

# Each client crate builds from its package alone, and has its licences there.
check-packages:
	$(CARGO) package --quiet --locked --allow-dirty --package bsdpipe --package bsdpipe-sys
	for crate in bsdpipe bsdpipe-sys; do \
		test "$$($(CARGO) package --quiet --allow-dirty --list --package $$crate | grep -c ^LICENSE-)" = 2 || exit; done
	! grep -RL 'SPDX-License-Identifier: MIT OR Apache-2.0' bsdpipe sys --exclude='LICENSE-*' | grep .
