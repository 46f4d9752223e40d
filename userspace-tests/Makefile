# SPDX-License-Identifier: GPL-2.0
# The programs that run in the test VM. vm/inside.mk runs this file, with BUILD and cargo's settings.
#
# In $(BUILD), bin/ is on the guest's PATH, tests/ holds the test programs, and programs/ what the scripts run.

rust_programs := $(addprefix $(BUILD)/,bin/bsdpipe bin/measure-rust bin/scaling bin/soak bin/verdicts examples/checksum \
	examples/asynchronous tests/differential tests/library tests/module tests/neighbour tests/released tests/robustness tests/takeover)
c_programs := $(addprefix $(BUILD)/,bin/measure-c bin/static-relay examples/pair programs/leak programs/released-header \
	programs/sanitized-relay programs/splicefs programs/static-preload programs/witness.so tests/conformance tests/preload)

CC := $(CROSS_COMPILE)gcc
pkgconf := $(CROSS_COMPILE)pkgconf
header := ../include/uapi/bsdpipe.h
CFLAGS := -std=gnu17 -O2 -g -Wall -Wextra -Werror -D_GNU_SOURCE -DTEST_PAGE_SIZE=$(TEST_PAGE_SIZE) -I$(dir $(header))

.PHONY: all c-programs
all: $(rust_programs) c-programs
c-programs: $(c_programs)

$(rust_programs) &: $(wildcard ../Cargo.*) ../scripts/check-kernel $(shell find . ../userspace -name '*.rs' -o -name Cargo.toml)
	cargo build $(WORKSPACE) --examples $(addprefix --bin ,$(notdir $(filter-out $(BUILD)/examples/%,$(rust_programs))))
	$(foreach program,$(rust_programs),install -D \
		$(CARGO_TARGET_DIR)/$(CARGO_BUILD_TARGET)/release/$(findstring examples/,$(program:$(BUILD)/%=%))$(notdir $(program)) $(program) &&) :

$(c_programs): $(header)
	mkdir -p $(@D) && $(CC) $(CFLAGS) -o $@ $(filter %.c %.o,$^) $(LDLIBS)

$(BUILD)/bin/measure-c: measure/measure.c
$(BUILD)/programs/released-header: released/header.c

# As a user would compile it.
$(BUILD)/examples/pair: CFLAGS := $(filter-out -std=% -D%,$(CFLAGS))
$(BUILD)/examples/pair: ../userspace/examples/pair.c

$(BUILD)/programs/leak: programs/leak.c

$(BUILD)/bin/static-relay: LDLIBS := -static -s
$(BUILD)/programs/sanitized-relay: CFLAGS += -fsanitize=address
$(BUILD)/bin/static-relay $(BUILD)/programs/sanitized-relay: programs/relay.c

$(BUILD)/programs/splicefs: CFLAGS += $(shell $(pkgconf) --cflags fuse3)
$(BUILD)/programs/splicefs: LDLIBS = $(shell $(pkgconf) --libs fuse3)
$(BUILD)/programs/splicefs: programs/splicefs.c

$(BUILD)/programs/witness.so: CFLAGS += -shared -fPIC
$(BUILD)/programs/witness.so: programs/witness.c

objects_with = $(patsubst %.c,$(BUILD)/%.o,$(wildcard conformance/*.c conformance/$(1)/*.c))

# Static, since it forks a thousand times and the emulator makes each mapping dear.
$(BUILD)/tests/conformance: LDLIBS := -static -luring
$(BUILD)/tests/conformance: $(call objects_with,cases)

$(BUILD)/programs/static-preload: LDLIBS := -static -s
$(BUILD)/programs/static-preload $(BUILD)/tests/preload: $(call objects_with,preload)

# With -fexceptions, a cancelled thread runs its cleanups only if every frame can be unwound, as in C++.
$(BUILD)/conformance/%.o: conformance/%.c $(wildcard conformance/*.h conformance/*/*.h) $(header)
	mkdir -p $(@D) && $(CC) $(CFLAGS) -fexceptions -Iconformance -c -o $@ $<
