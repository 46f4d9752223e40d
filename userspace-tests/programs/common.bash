# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# What the scripts in the test VM share. Each case starts in an empty folder, with the module as it was found.
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
build=$here/../../build
module=/run/exchange/bsdpipe.ko
export parameters=/sys/module/bsdpipe/parameters
page=$(getconf PAGESIZE)
export page capacity=$((16 * page))
export as_nobody='setpriv --reuid=65534 --regid=65534 --clear-groups'

if [[ ! -e $module || ! -d $parameters ]]; then
	echo "$0: this runs in the test VM, with the module loaded: use \`make test\`" >&2
	exit 2
fi
source "$here/../harness.bash"

# Tests multiply their time limits by this. Only the debug kernel has fault injection.
export BSDPIPE_TEST_SLOWDOWN=1
[[ ! -e /proc/self/fail-nth ]] || BSDPIPE_TEST_SLOWDOWN=6
patience=$((60 * BSDPIPE_TEST_SLOWDOWN))

# Any user can run these copies, and they start faster than from the checkout's shared folder.
chmod 755 "$scratch"
install -D -t "$scratch/bin" "$build/bin/bsdpipe" "$build"/programs/*
export PATH=$scratch/bin:$PATH witness=$scratch/bin/witness.so

# A script that prints which kind of pipe its shell makes.
export probe='echo x | { read -r _; grep -q "^bsdpipe_ring_bytes:.2$" /proc/self/fdinfo/0 && echo bsdpipe || echo linux; }'

# set_parameters NAME=VALUE...
set_parameters() {
	local setting
	for setting; do echo "${setting#*=}" >"$parameters/${setting%%=*}" || return; done
}

mapfile -t defaults < <(cd $parameters && grep --exclude=nodes '' -- * | sed 's/:/=/')

reset_module() { { [[ -d $parameters ]] || insmod $module; } && set_parameters "${defaults[@]}"; }

# Takeover's hooks outlast it for a moment, and would show in a test of how bsdpipe differs without them.
is_unhooked() { [[ $(<$parameters/takeover) != off ]] || ! grep -qs . /sys/kernel/tracing/enabled_functions; }

trap 'reset_module; rm -rf "$scratch"' EXIT

before_case() { reset_module && mkdir "$scratch/$BASHPID" && cd "$scratch/$BASHPID" || return; }

in_time() { timeout --kill-after=5 "$patience" "$@"; }
