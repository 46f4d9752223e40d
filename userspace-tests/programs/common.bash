# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# What the scripts in this folder share. A case is a function, which fails at its first failing command.
set -u

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
# shellcheck source=userspace-tests/programs/checks.bash
source "$here/checks.bash"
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
