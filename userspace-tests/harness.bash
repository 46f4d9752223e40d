# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# The harness of every shell test. A case is a function named case_*, which fails at its first failing command.
# Bash overlooks a failure after `!`, before `&&`, and anywhere in a function that is called as a condition.
#
# It stands in for bats, which takes 2 seconds a test when emulated.
# Results are lines for vm/tally to count. A script's own status says only whether it reached its end.
set -u -o pipefail
shopt -s inherit_errexit

suite=$(basename "$0" .sh)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# A script may redefine these: the seconds that a wait may take, and what precedes each case.
patience=120
before_case() { :; }

# check NAME COMMAND...: reports one test, with the command's output if it fails.
check() {
	local status
	: >"$scratch/skipped"
	(
		set -eE
		trap 'echo "${BASH_SOURCE[0]##*/}:$LINENO: status $? from: $BASH_COMMAND" >&2' ERR
		before_case
		"${@:2}"
	) >"$scratch/log" 2>&1
	status=$?
	if ((status != 0)); then
		sed 's/^/    /' "$scratch/log"
		echo "test $suite: $1 ... FAILED"
	elif [[ -s $scratch/skipped ]]; then
		echo "test $suite: $1 ... ignored, $(<"$scratch/skipped")"
	else
		echo "test $suite: $1 ... ok"
	fi
}

# Checks the cases that have been defined since the last call, in the order of their lines.
check_cases() {
	local cases function title
	mapfile -t cases < <(shopt -s extdebug && for function in $(compgen -A function case_); do
		declare -F "$function"
	done | sort -n -k 2)
	((${#cases[@]} > 0)) || check 'has cases' false
	for function in "${cases[@]%% *}"; do
		title=${function#case_}
		check "${title//_/ }" "$function"
		unset -f "$function"
	done
}

fail() { echo "$*" >&2 && exit 1; }

skip() { echo "$*" >"$scratch/skipped" && exit 0; }

# Neither of these may expect nothing, which is what a failed command substitution gives.
equal() { [[ $2 && $1 == "$2" ]] || fail "got '$1', expected '$2'"; }
contains() { [[ $2 && $1 == *"$2"* ]] || fail "got '$1', which lacks '$2'"; }

# exits_with STATUS COMMAND...: leaves what the command printed in $output.
exits_with() {
	local status=0
	output=$("${@:2}" 2>&1) || status=$?
	((status == $1)) || fail "'${*:2}' gave $status, not $1: $output"
}

# exits_saying STATUS TEXT COMMAND...
exits_saying() { exits_with "$1" "${@:3}" && contains "$output" "$2"; }

# exits_silently STATUS COMMAND...
exits_silently() {
	exits_with "$@"
	[[ -z $output ]] || fail "'${*:2}' printed: $output"
}

# eventually COMMAND...: waits until it succeeds.
eventually() {
	local deadline=$((SECONDS + patience))
	until "$@"; do
		((SECONDS < deadline)) || fail "'$*' never succeeded"
		sleep 0.1
	done
}
