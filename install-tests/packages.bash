# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034,SC2154
# A machine with Debian's kernel, for the packages in dist/. Source this as machine.bash is.

# shellcheck source=install-tests/machine.bash
source "$(dirname "$0")/machine.bash"

command_package=$(echo ./dist/bsdpipe_*.deb)
dkms_package=$(echo ./dist/bsdpipe-dkms_*.deb)
modules_package=$(echo ./dist/bsdpipe-modules-*.deb)
release=${modules_package#*bsdpipe-modules-} release=${release%%_*}
kernel_version=$(dpkg-deb --field "$modules_package" Depends | sed 's/.*(= \(.*\)).*/\1/')

with_tools() { "$checkout/vm/enter" --packages "$checkout/debian/root.txt" "$@"; }

# What is on the machine, less the package manager's own records and the key that DKMS made for all of its modules.
inventory() {
	find "$root" -printf '/%P\n' | grep -Ev '^/var/(cache|log|lib/(apt|dpkg|dkms/mok))' | sort
}

take_inventory() { inventory >"$work/inventory"; }

is_as_it_was() { inventory | diff "$work/inventory" -; }

install_kernel() {
	awk '$1 == "deb" { print $1, $2, $3 "-backports main"; exit }' "$root/etc/apt/sources.list" \
		>"$root/etc/apt/sources.list.d/backports.list" || return
	# In place of the options that leave documentation out.
	echo force-unsafe-io >"$root/etc/dpkg/dpkg.cfg.d/99mmdebstrap"
	apt_get update && apt_get install "linux-"{modules,binary-unsigned}"-$release=$kernel_version"
}

# make_machine LIST: with the packages of that list in install-tests/.
make_machine() {
	new_machine "install-tests/$1" || exit
	quietly "installing Linux $release in a clean Debian" install_kernel ||
		die "if the archive has dropped Linux $kernel_version, delete $cache to get its newest"
	take_inventory
}

has_no_trace() {
	exits_silently 0 find "$root" -mindepth 1 -iname '*bsdpipe*'
	exits_silently 1 grep -rl bsdpipe "$root"/{etc,"usr/lib/modules/$release"/modules.*,var/lib/dpkg/{status,triggers}}
}

# configured_as_in_the_manual COMMAND...: runs it with the group and the files in /etc of the manual's "Setting it up".
configured_as_in_the_manual() {
	cp -a "$root/etc" "$work/etc"
	on_machine sh -ec "$(sed -n '/^## Setting it up/,/^## /p' "$checkout/docs/install.md" |
		grep -E '^(echo .* sudo tee /etc/|sudo groupadd)' | sed 's/sudo //')" >/dev/null
	"$@"
	rm -r "${root:?}/etc"
	mv "$work/etc" "$root"
}
