#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Differences from Linux's pipe that involve another driver.
# shellcheck disable=SC2317 # check_cases calls the functions.
# shellcheck source=userspace-tests/programs/common.bash
source "$(dirname "$0")/common.bash"

# Linux's pipe reaches the driver, which has no mount yet and says so.
case_splice_refuses_a_device_that_wants_pages() {
	local splice='import os; r, w = os.pipe(); os.write(w, b"x"); os.splice(r, os.open("/dev/fuse", os.O_RDWR), 1)'
	exits_with 1 python3 -c "$splice"
	contains "$output" 'Operation not permitted'
	exits_with 1 bsdpipe run -- python3 -c "$splice"
	contains "$output" 'Invalid argument'
}

check_cases
