# SPDX-License-Identifier: GPL-2.0
programs += $(BUILD)/bin/measure-c $(BUILD)/bin/measure-rust

$(BUILD)/bin/measure-c: measure/measure.c
	$(link_c)

$(cargo_built): $(shell find ../userspace/bench/rig -name '*.rs' -o -name Cargo.toml)
$(BUILD)/bin/measure-rust: $(cargo_built)
	$(install_rust)
