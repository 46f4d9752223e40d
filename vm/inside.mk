# SPDX-License-Identifier: GPL-2.0
# The top-level targets, as they run in the toolchain root.

SHELL := /bin/bash
.SHELLFLAGS := -eu -o pipefail -c
.NOTPARALLEL:

override KERNEL := $(or $(KERNEL),stock)
export KERNEL

# Each part has a Makefile with the targets all, lint, format and test.
parts := $(patsubst %/Makefile,%,$(wildcard userspace/Makefile userspace-tests/Makefile host-tests/Makefile))
export BUILD := $(CURDIR)/build
export CARGO_TARGET_DIR := $(BUILD)/cargo

each_part = for part in $(parts); do $(MAKE) -C $$part $(1); done
kbuild = kernel=$$(vm/kernel $(KERNEL)); mkdir -p $(1); \
	flock $(1) $(MAKE) -C $$kernel/build M=$(CURDIR) MO=$(1) $(if $(filter debug,$(KERNEL)),LLVM=1)

.PHONY: module bsdpipe.ko programs vm run test test-debug bench lint format

module:
	{ $(call kbuild,$(BUILD)/$(KERNEL)) modules; } >&2

bsdpipe.ko: module
	cp $(BUILD)/$(KERNEL)/$@ $@

programs:
	$(call each_part,all) >&2

vm: module programs
	CMD="$$BSDPIPE_CMD" vm/boot

run: module programs
	CMD=userspace-tests/demo vm/boot

test: module programs
	{ $(call each_part,test); CMD='userspace-tests/run $(ARGS)' vm/boot; } | vm/tally

# The top Makefile shares build/bench. `show` and `compare` only read what is there.
bench: module programs
	CMD='cd /share && bsdpipe bench $(if $(filter show compare,$(firstword $(ARGS))),,--output .) $(ARGS)' vm/boot

lint:
	$(call each_part,lint)

format:
	$(call each_part,format)
