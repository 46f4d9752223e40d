#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The differential suite with takeover=all and no launcher. It is a pass of its own, as switching takes seconds.
source "$(dirname "$0")/common.bash"

set_parameters takeover=all && "$build/tests/differential" --takeover "$@"
