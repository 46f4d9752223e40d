# SPDX-License-Identifier: GPL-2.0
suite_programs := $(addprefix $(BUILD)/,tests/module tests/trust tests/differential bin/soak bin/scaling)

programs += $(suite_programs)

$(suite_programs): $(cargo_built)
	$(install_rust)
