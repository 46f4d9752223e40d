# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2154
# The kernels in Debian's backports, which keeps two series at a time, or in a root of sid's, in sid itself.
# Source this after arch.sh.

# backports TOOL ARGUMENT...: runs an apt tool on that suite alone. BSDPIPE_BACKPORTS is a line for sources.list.
backports() {
	local state=${TMPDIR:-/tmp}/backports-$arch line
	local options=(-o Dir::Etc::SourceList="$state/sources.list" -o Dir::Etc::SourceParts=-
		-o Dir::State::Lists="$state/lists" -o Dir::Cache="$state" -o APT::Sandbox::User=root
		-o APT::Architecture="$arch" -o APT::Architectures="$arch")
	if [[ ! -d $state ]]; then
		mkdir -p "$state/lists/partial"
		line=$(awk '$1 == "deb" { print $1, $2, $3 ($3 == "sid" ? "" : "-backports"), "main"; exit }' /etc/apt/sources.list)
		echo "${BSDPIPE_BACKPORTS:-$line}" >"$state/sources.list"
		apt-get "${options[@]}" -qq update >&2
	fi
	"$1" "${options[@]}" "${@:2}"
}

# extract DIR VERSION PACKAGE...: puts the packages' files in DIR/debian.
extract() {
	local dir=$1 version=$2 package
	for package in "${@:3}"; do
		(cd "$dir" && backports apt-get download "$package=$version") || return
		dpkg-deb --extract "$dir/$package"_*.deb "$dir/debian" || return
		rm "$dir/$package"_*.deb
	done
}

# release_of VERSION FLAVOUR: what `uname -r` gives on that kernel.
release_of() {
	local debian=13
	! grep -q ' sid ' /etc/apt/sources.list || debian=14
	echo "${1%%-*}+deb$debian-$2"
}

# versions_of FLAVOUR: those that have both a source and an image, newest first. Nothing checks that the two agree.
versions_of() {
	local source listed
	for source in $(backports apt-cache pkgnames linux-source-); do
		for listed in $(backports apt-cache madison "$source" | cut -d '|' -f 2); do
			! backports apt-cache show "linux-binary-unsigned-$(release_of "$listed" "$1")=$listed" 2>/dev/null |
				grep . >/dev/null || echo "$listed"
		done
	done | sort -ruV
}

# newest_version WANTED FLAVOUR, where WANTED is a series or a whole version.
newest_version() {
	local versions
	versions=$(versions_of "$2")
	grep -m 1 "^${1//./\\.}[.-]" <<<"$versions" ||
		die "trixie-backports has no Linux $1 for $2: use one that it holds ($(xargs <<<"${versions:-none}"))"
}

# choose_series FLAVOUR TESTED...: the newest tested series that the archive holds, or else its newest.
choose_series() {
	local held series newest=${*: -1}
	held=$(versions_of "$1" | cut -d . -f 1,2)
	[[ $held ]] || die "trixie-backports lists no kernel for $1: check the network, and BSDPIPE_MIRROR"
	if ! series=$(grep -m 1 -xFf <(printf '%s\n' "${@:2}") <<<"$held"); then
		series=${held%%$'\n'*}
		say "the archive no longer has Linux $newest, so this uses its newest, $series, which bsdpipe was not tested with"
	elif [[ $series != "$newest" ]]; then
		say "the archive does not have Linux $newest, so this uses $series"
	fi
	echo "$series"
}
