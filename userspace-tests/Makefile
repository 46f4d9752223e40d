# SPDX-License-Identifier: GPL-2.0
# The programs that run in the test VM. vm/inside.mk runs this file, with BUILD and CARGO_TARGET_DIR set.
#
# Each folder's build.mk gives the rules for its programs and adds them to `programs`. Those in $(BUILD)/bin are on
# the guest's PATH; those in $(BUILD)/tests are test programs, which ./run runs. For example:
#
#   programs += $(BUILD)/bin/in-c $(BUILD)/bin/in-rust
#   $(BUILD)/bin/in-c: folder/in-c.c
#   	$(link_c)
#   $(BUILD)/bin/in-rust: $(cargo_built)
#   	$(install_rust)

CFLAGS := -std=gnu17 -O2 -g -Wall -Wextra -Werror -D_GNU_SOURCE -I../include/uapi

cargo_built := $(BUILD)/userspace-tests.stamp
cargo_inputs := Cargo.lock $(shell find . ../userspace/bsdpipe ../userspace/sys -name '*.rs' -o -name Cargo.toml)

link_c = mkdir -p $(@D) && $(CC) $(CFLAGS) -o $@ $(filter %.c %.o,$^) $(LDLIBS)
install_rust = install -D $(CARGO_TARGET_DIR)/release/$(@F) $@

.DEFAULT_GOAL := all
.PHONY: all lint format test

programs :=
include $(wildcard */build.mk)

all: $(programs)

$(cargo_built): $(cargo_inputs)
	cargo build --locked --release --workspace
	touch $@

# The C programs are checked as they are built, with warnings as errors.
lint: $(programs)
	cargo fmt --check
	cargo clippy --quiet --locked --release --workspace --all-targets -- --deny warnings

format:
	cargo fmt

# Nothing here runs on the host.
test:
