# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# What the scripts in this folder share. A case is a function, which fails at its first failing command.
set -u

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
build=$here/../../build
export parameters=/sys/module/bsdpipe/parameters
export as_nobody='setpriv --reuid=65534 --regid=65534 --clear-groups'

suite=$(basename "$0" .sh)
patience=$((60 * ${BSDPIPE_TEST_SLOWDOWN:-1}))
scratch=$(mktemp -d)
chmod 755 "$scratch"
trap 'rm -rf "$scratch"' EXIT
cd "$scratch" || exit

# Any user can run these copies, and they start faster than from the checkout's shared folder.
install -D -t bin "$build/bin/bsdpipe" "$build"/programs/*
export PATH=$scratch/bin:$PATH witness=$scratch/bin/witness.so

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

in_time() { timeout --kill-after=5 "$patience" "$@"; }

# eventually COMMAND...: waits until it succeeds.
eventually() {
	local deadline=$((SECONDS + patience))
	until "$@"; do
		((SECONDS < deadline)) || fail "'$*' never succeeded" || return
		sleep 0.1
	done
}

# with_parameter NAME VALUE COMMAND...
with_parameter() {
	local file=$parameters/$1 before
	before=$(<"$file")
	echo "$2" >"$file"
	(
		trap 'echo "$before" >"$file"' EXIT
		"${@:3}"
	)
}

# Ends the case with the module loaded again, whatever happens.
reload_at_exit() { trap '[[ -d $parameters ]] || insmod /run/exchange/bsdpipe.ko' EXIT; }
