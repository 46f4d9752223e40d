# SPDX-License-Identifier: GPL-2.0
# What the scripts in this folder run.

helpers := $(BUILD)/programs
programs += $(helpers)/calls $(helpers)/static-calls $(helpers)/witness.so $(helpers)/library-tests

# With -fexceptions, a cancelled thread runs its cleanups only if every frame can be unwound, as in C++.
$(helpers)/calls $(helpers)/static-calls: CFLAGS += -pthread -fexceptions
$(helpers)/static-calls: CFLAGS += -static -s
$(helpers)/calls $(helpers)/static-calls: $(wildcard programs/calls/*)
	$(link_c)

$(helpers)/witness.so: CFLAGS += -shared -fPIC
$(helpers)/witness.so: programs/witness.c
	$(link_c)

$(helpers)/library-tests: $(cargo_built)
	$(install_rust)
