# SPDX-License-Identifier: GPL-2.0
conformance_objects := $(patsubst %.c,$(BUILD)/%.o,$(wildcard conformance/*.c conformance/cases/*.c))

programs += $(BUILD)/tests/conformance

# Static, since it forks a thousand times and the emulator makes each mapping dear.
$(BUILD)/tests/conformance: LDLIBS := -static -luring
$(BUILD)/tests/conformance: $(conformance_objects)
	$(link_c)

$(conformance_objects): $(BUILD)/%.o: %.c $(wildcard conformance/*.h) ../include/uapi/bsdpipe.h
	mkdir -p $(@D) && $(CC) $(CFLAGS) -Iconformance -c -o $@ $<
