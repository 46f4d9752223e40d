# SPDX-License-Identifier: GPL-2.0
# What users type. The work is done in the toolchain root, by vm/inside.mk.

MAKEFLAGS += --no-print-directory

# CMD and SHARE are taken as typed: make does not expand them.
unexport CMD SHARE
export BSDPIPE_CMD := $(value CMD)
export BSDPIPE_SHARE := $(value SHARE)

settings = $(foreach name,KERNEL CPUS MEMORY ICOUNT ERMS PIN TIMEOUT MINUTES ARGS,$(name)='$($(name))')
# Other programs put an ARCH in the environment, so only one that was typed counts. Some kernels imply it.
arch := $(if $(filter command line,$(origin ARCH)),$(ARCH),$(if $(filter 16k,$(KERNEL))$(findstring arm64,$(KERNEL)),arm64))
enter = vm/enter --arch '$(arch)' --suite '$(filter sid,$(KERNEL))' $${BSDPIPE_SHARE:+--share "$$BSDPIPE_SHARE"} env $(settings) BSDPIPE_CMD="$$BSDPIPE_CMD"
inside = $(enter) make --silent --file vm/inside.mk
running = /lib/modules/$$(uname -r)/build

PREFIX ?= /usr/local
MODULES ?= /lib/modules
export DESTDIR PREFIX MODULES KDIR
userspace_sources := $(wildcard Cargo.*) include/uapi/bsdpipe.h scripts/check-kernel \
	$(shell find userspace -name target -prune -o -type f -print)

.PHONY: module run test test-debug soak vm bench experiments doc rust-analyzer lint format clean help
.PHONY: userspace install uninstall dkms-install dkms-uninstall deb test-install test-long bench-build bench-native

module: ## Build bsdpipe.ko for KDIR, else for the running kernel if it can take it, else for the test kernel
ifneq ($(KDIR),)
	@scripts/build-for '$(KDIR)'
else
	@if [ -z '$(arch)' ] && scripts/check-kernel >/dev/null 2>&1; then scripts/build-for $(running); else $(inside) bsdpipe.ko; fi
endif

run: ## Boot the test VM, move checked data on both paths, and print the speed beside Linux's pipe
test: ## Run every test. [ARGS='words in the names of those to run in the VM'] [ARCH=arm64] [KERNEL=rt|16k|7.2|sid]
test-debug: ## Run the VM's tests under KASAN, lockdep and kmemleak
soak: ## Run mixed traffic under signals and memory pressure in the VM. [MINUTES=45] [ARCH=arm64] [KERNEL=debug|rt|16k|7.2]
vm: ## Run CMD='...' in the test VM, or give a shell. [SHARE=DIR] [ARCH=arm64] [KERNEL=debug|rt|16k|7.2] [CPUS=n] [MEMORY=3G] [ICOUNT=1] [ERMS=1] [PIN=1] [TIMEOUT=s]
bench: ## Run the benchmark in the test VM, and leave its results and charts in build/bench. [ARGS='...']
experiments: ## Repeat the five BSD experiments in the test VM, and leave their results and charts in build/experiments
bench-native: ## Run the benchmark's streams on a model, the module's core on host threads, into build/bench-native. [ARGS='...']
bench bench-native experiments: export BSDPIPE_SHARE = build/$@
# These run compiled programs on the host, or a compiler in the guest.
bench-native bench-build rust-analyzer: arch :=
bench: | build/bench
bench-native: | build/bench-native
experiments: | build/experiments
doc: ## Render the module's and the library's documentation in build/doc
lint: ## Check formatting and run the linters
format: ## Format the Rust source
run test test-debug soak vm bench bench-native experiments doc lint format:
	@$(inside) $@

bench-build: ## Time a parallel build of part of the kernel in the test VM, with takeover=all against off. [ICOUNT=1] [ARGS='--pairs 10']
	@$(inside) module
	@$(enter) vm/bench-build $(ARGS)

rust-analyzer: ## Describe the module to vm/rust-analyzer, the language server for an editor
	@$(inside) module
	@vm/enter --host-paths env $(settings) vm/rust-project >src/rust-project.json

build/bench build/bench-native build/experiments:
	@mkdir -p $@

# What Debian's cargo links might not run on another distribution.
CARGO ?= $(shell command -v dpkg-query >/dev/null || command -v cargo)
userspace: build/prefix.done ## Build the command and what is installed with it. [CARGO=cargo uses the host's own]
build/prefix.done: $(userspace_sources)
	@$(if $(CARGO),,vm/enter) make --silent -C userspace prefix $(if $(CARGO),CARGO='$(CARGO)')
	@touch $@

install: userspace $(if $(KDIR),module) ## Install the command, and with KDIR the module. [PREFIX=/usr/local] [DESTDIR=]
uninstall: ## Remove what `make install` put there, given the same settings
install uninstall:
	@scripts/install $@

dkms-install: ## Give the module's source to DKMS, which builds it for each kernel, now and later. [DESTDIR= only copies it]
dkms-uninstall: ## Take the source and its modules out of DKMS again
dkms-install dkms-uninstall:
	@scripts/dkms-install $(@:dkms-%=%)

deb: ## Build the Debian packages into dist/. [ARCH=arm64] [KERNEL=RELEASE, the ready-built module's]
	@vm/enter --arch '$(arch)' --packages debian/root.txt env KERNEL='$(KERNEL)' debian/make-packages

test-install: deb ## Install the packages in a clean Debian, boot it, use them and purge them; try `cargo install`
	@{ install-tests/run || echo 'test the run to its end ... FAILED'; } | vm/tally installed-amd64

test-long: ## Run all that CI leaves out, which takes most of a day. [ARGS='words in the names of the steps']
	@vm/long-runs $(ARGS)

clean: ## Remove what was built in this checkout; the cache stays
	rm -rf build dist bsdpipe.ko

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-14s %s\n", $$1, $$2 }' Makefile
