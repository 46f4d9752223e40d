# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2154
# Tests in bash. Whoever sources this sets `suite` to their name, and `scratch` to a folder.

# check NAME COMMAND...: reports one test, with the command's output if it fails.
check() {
	local name=$1 status
	shift
	# In a condition, bash would ignore -e.
	(
		set -e -o pipefail
		"$@"
	) >"$scratch/log" 2>&1
	status=$?
	if ((status == 0)); then
		echo "test $suite: $name ... ok"
	else
		sed 's/^/    /' "$scratch/log"
		echo "test $suite: $name ... FAILED"
	fi
}

# step FUNCTION: checks it under its own name, for tests whose order matters.
step() { check "${1//_/ }" "$1"; }

# Checks each function named case_*, under the rest of its name.
check_cases() {
	local function name
	for function in $(compgen -A function case_); do
		name=${function#case_}
		check "${name//_/ }" "$function"
	done
}

fail() {
	echo "$*" >&2
	return 1
}

equal() { [[ $1 == "$2" ]] || fail "got '$1', expected '$2'"; }

contains() { [[ $1 == *"$2"* ]] || fail "got '$1', which lacks '$2'"; }

# exits_with STATUS COMMAND...: leaves what the command printed in $output.
exits_with() {
	local expected=$1 status=0
	shift
	output=$("$@" 2>&1) || status=$?
	((status == expected)) || fail "'$*' gave $status, not $expected: $output"
}
