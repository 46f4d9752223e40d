# SPDX-License-Identifier: GPL-2.0
# The top-level targets, as they run in the toolchain root.

SHELL := /bin/bash
.SHELLFLAGS := -eu -o pipefail -c
.NOTPARALLEL:

override KERNEL := $(or $(KERNEL),stock)
export KERNEL

# The test programs are compiled for one architecture and one page size.
has_16k_pages := $(filter %16k,$(KERNEL))
export TEST_PAGE_SIZE := $(if $(has_16k_pages),16384,4096)
# sid has other compilers, and another C library.
output := $(CURDIR)/build$(if $(filter sid,$(KERNEL)),/sid)
export BUILD := $(output)$(if $(has_16k_pages),/arm64-16k,$(if $(CROSS_COMPILE),/$(BSDPIPE_ARCH)))
export CARGO_TARGET_DIR := $(output)/cargo

# Another choice of packages would mean other features, and so compile the dependencies again.
export WORKSPACE := --locked --release --workspace
host_tests = cargo test $(WORKSPACE) --no-fail-fast || echo 'test cargo test ... FAILED'; \
	for script in host-tests/{setup,targets}; do $$script || echo "test $$script ... FAILED"; done;
# Tests that run beside others. grep keeps their lines whole.
beside = { $(1) } | grep --line-buffered -a '' &
guest_tests = TIMEOUT=$(or $(TIMEOUT),3600) CMD='$(1) userspace-tests/run $(2)' vm/boot || \
	echo 'test the run in the VM ... FAILED';
# A VM keeps little more than one core busy, so two share the tests. The second starts after $(1).
shared_tests = CLAIMS=$$claims $(call guest_tests,,$(ARGS))
two_vms = claims=$$(mktemp -d); $(call beside,$(shared_tests)) $(call beside,$(1) $(shared_tests))
# Most hardware copies with `rep movsb`, which stops at a fault in another way. Under KVM the host decides.
has_erms = grep -qwE "erms|bsdpipe_vm=kvm" /proc/cpuinfo /proc/cmdline &&
bad_buffers = bad_buffer sequences_agree/pair a_faulting_ unmapping_the_buffer truncating_the_file
erms_tests = { ERMS=1 $(call guest_tests,$(has_erms),$(bad_buffers)) } | sed '/ \.\.\. /s/^test /&ERMS=1 /';
tally = vm/tally $(KERNEL)-$(BSDPIPE_ARCH)
kbuild = kernel=$$(vm/kernel $(KERNEL)); mkdir -p $(1); \
	flock $(1) $(MAKE) -C $$kernel/build M=$(CURDIR) MO=$(1) $(if $(filter debug,$(KERNEL)),LLVM=1) \
	$(if $(filter sid,$(KERNEL)),KRUSTFLAGS=-Dwarnings KCFLAGS=-Werror)

.PHONY: module bsdpipe.ko programs vm run test test-debug soak bench bench-native experiments doc lint format

module:
	{ $(call kbuild,$(BUILD)/$(KERNEL)) modules; } >&2

bsdpipe.ko: module
	cp $(BUILD)/$(KERNEL)/$@ $@

programs:
	$(MAKE) -C userspace-tests --jobs=$$(nproc) >&2

vm: module programs
	CMD="$$BSDPIPE_CMD" vm/boot

run: module programs
	PIN=$(or $(PIN),1) CMD=userspace-tests/demo vm/boot

# A part that fails does not stop the others, and the count is the last line either way.
# The host's tests give way to the VMs', some of which need two processors that really run.
# They are left out if the programs are not the host's own.
test: module programs
	{ $(call two_vms,$(if $(ARGS)$(filter arm64,$(BSDPIPE_ARCH)),,$(erms_tests))) \
		$(if $(ARGS)$(CROSS_COMPILE)$(has_16k_pages),,$(call beside,renice -n 5 $$BASHPID >/dev/null; $(host_tests))) wait; } | $(tally)

test-debug: export override KERNEL := debug
test-debug: TIMEOUT := $(or $(TIMEOUT),5400)
test-debug: module programs
	{ $(call two_vms,) wait; } | $(tally)

# More CPUs than most hosts have cores, so that tasks are stopped at any instruction.
soak: seconds = $$((60 * $(or $(MINUTES),45)))
soak: module programs
	CPUS=$(or $(CPUS),4) TIMEOUT=$$(($(seconds) + 1200)) CMD="soak --seconds $(seconds)" vm/boot

# The top Makefile shares build/bench. `show` and `compare` only read what is there.
bench: module programs
	PIN=$(or $(PIN),1) CMD='cd /share && bsdpipe bench $(if $(filter show compare,$(firstword $(ARGS))),,--output .) $(ARGS)' vm/boot

bench-native:
	cargo build $(WORKSPACE) --bin bench-native
	cd /share && $(CARGO_TARGET_DIR)/release/bench-native --output . $(ARGS)

experiments: module programs
	PIN=$(or $(PIN),1) vm/experiments $(ARGS)

doc:
	$(call kbuild,$(BUILD)/$(KERNEL)) BSDPIPE_DOC=y modules
	RUSTDOCFLAGS=-Dwarnings cargo doc --quiet --locked --release --no-deps --package bsdpipe
	rm -rf $(BUILD)/doc
	mkdir $(BUILD)/doc
	cp -r $(BUILD)/$(KERNEL)/doc $(BUILD)/doc/module
	cp -r $(CARGO_TARGET_DIR)/doc $(BUILD)/doc/library
	printf 'build/doc/%s/bsdpipe/index.html\n' module library

lint:
	rustfmt --check --edition 2021 src/bsdpipe.rs
	$(call kbuild,$(BUILD)/lint) CLIPPY=1 KRUSTFLAGS=-Dwarnings KCFLAGS=-Werror W=1 \
		src/bsdpipe.o $(patsubst %.c,%.o,$(wildcard src/sys/*.c))
	if grep -rnE '\bunsafe [{a-z]|bindings::' src --include='*.rs' --exclude-dir=sys --exclude=sys.rs; then \
		echo 'unsafe code and raw bindings belong in src/sys/' >&2; exit 1; fi
	vm/lint-scripts
	$(MAKE) -C userspace check-bindings check-packages
	$(MAKE) -C userspace-tests --jobs=$$(nproc) c-programs
	cargo fmt --all --check
	cargo clippy --quiet $(WORKSPACE) --all-targets -- --deny warnings

format:
	rustfmt --edition 2021 src/bsdpipe.rs
	$(MAKE) -C userspace bindings
	cargo fmt --all
