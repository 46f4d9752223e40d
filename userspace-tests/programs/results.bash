# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# What the tests of the benchmark and of the experiments share.
# shellcheck source=userspace-tests/programs/common.bash
source "$(dirname "${BASH_SOURCE[0]}")/common.bash"

# Moves the case to a folder of its own, where its results are the only ones.
alone() { cd "$(mktemp -d -p "$scratch")" && chmod 777 .; }

# holds FILTER: jq finds it true of results.json.
holds() { jq --exit-status "$1" results.json || fail "not true: $1"; }

# refuses WORDS COMMAND...: the command fails, and its message holds the words.
refuses() {
	local message
	if message=$("${@:2}" 2>&1 >/dev/null); then fail "'${*:2}' succeeded"; fi
	contains "$message" "$1"
}

# reopens FILE...: `show` prints again what is in `table`, and makes these files again.
reopens() {
	local file
	bsdpipe bench show results.json --charts again | cmp table -
	for file in "$@"; do cmp "$file" "again/$file"; done
}
