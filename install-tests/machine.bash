# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034,SC2154
# A machine to install on: a copy of a Debian root. It stays until the next run, for a look at what went wrong.
# Source this on the host, with `machine` set to its name.

# shellcheck source=vm/common.sh
source "$(dirname "$0")/../vm/common.sh"
# shellcheck source=vm/sandbox.sh
source "$checkout/vm/sandbox.sh"
# shellcheck source=userspace-tests/harness.bash
source "$checkout/userspace-tests/harness.bash"
cd "$checkout" || exit

suite=$machine
work=$checkout/build/test-$machine
root=$work/root

# new_machine LIST: with the packages of that list.
new_machine() {
	local base
	base=$(vm/root "$1") &&
		rm -rf "$work" && mkdir -p "$work/exchange" &&
		cp -r --preserve=mode,timestamps,links "$base" "$root" &&
		install -D -m 644 -t "$root/etc/systemd/system" install-tests/guest.service
}

# on_machine COMMAND...: runs it there as root, which needs no privilege here. The checkout is /src, and read-only.
on_machine() {
	bwrap --unshare-user --uid 0 --gid 0 --cap-add ALL --bind "$root" / "${sandbox[@]}" \
		--ro-bind "$checkout" /src --chdir /src --setenv DEBIAN_FRONTEND noninteractive -- "$@" </dev/null
}

apt_get() { on_machine apt-get --yes --no-install-recommends -o APT::Sandbox::User=root -o Dpkg::Use-Pty=false "$@"; }

# boot SCRIPT NAME [ARGUMENT...]: boots Linux $release with those arguments. It runs install-tests/SCRIPT NAME.
boot() {
	cp "install-tests/$1" "$work/exchange/guest"
	cp userspace-tests/harness.bash "$work/exchange"
	echo "$2" >"$work/exchange/name"
	vm/enter install-tests/boot "${work#"$checkout"/}" "$release" "${@:3}" ||
		echo "test $suite: the machine boots as $2 and ends its tests ... FAILED"
}

# commands_under PAGE HEADING: the shell blocks of that section of docs/PAGE, for root to run.
commands_under() {
	awk -v heading="$2" '
		/^```/ { inside = $0 == "```sh"; next }
		inside { if (wanted) print; next }
		sub(/^#+ /, "") { wanted = $0 == heading }' "$checkout/docs/$1" | sed 's/sudo //g' | grep .
}
