# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034
# What the scripts share. The DKMS package ships this folder, so nothing in it may need vm/.

checkout=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

# Other users, the guest's among them, must be able to read what is made here.
umask 022

say() { printf 'bsdpipe: %s\n' "$*" >&2; }

die() {
	say "$@"
	exit 1
}

# digest: a short name for standard input, to key a cache by.
digest() { sha256sum | cut -c 1-12; }

# The version of bsdpipe, which every part takes from this one line.
bsdpipe_version() { sed -n 's/^version = "\(.*\)"$/\1/p' "$checkout/Cargo.toml"; }

# release_in KDIR: what `uname -r` gives on that kernel.
release_in() { sed -n 's/^#define UTS_RELEASE "\(.*\)"$/\1/p' "$1/include/generated/utsrelease.h"; }

# unpack_linux ARCHIVE DIR [PATTERN...]: unpacks the kernel's source, less those files and a half that no build here uses.
unpack_linux() {
	local unused=({drivers/{gpu/drm/amd,net/{ethernet,wireless}},sound}'/*.[ch]' 'arch/*/boot/dts/*.dts*'
		Documentation/devicetree tools/perf "${@:3}")
	mkdir "$2"
	tar -x -f "$1" -C "$2" --strip-components=1 --no-same-owner "${unused[@]/#/--exclude=$(basename "$1" .tar.xz)/}"
}

# once DIR COMMAND...: runs `COMMAND... DIR` to fill DIR, unless that has succeeded before.
#
# The stamp is written last and under a lock, so an interrupted run starts again and a simultaneous one waits.
once() {
	local dir=$1
	shift
	[[ ! -e $dir.done ]] || return 0
	mkdir -p "$(dirname "$dir")"
	(
		flock --nonblock 9 || {
			say "waiting for another run to finish $dir"
			flock 9
		}
		[[ ! -e $dir.done ]] || exit 0
		rm -rf "$dir"
		mkdir "$dir"
		"$@" "$dir" >&2
		touch "$dir.done"
	) 9>"$dir.lock"
}

# quietly TITLE COMMAND...: shows one line of progress, and the command's output only if it fails.
quietly() {
	local title=$1 log line status=0 start=$SECONDS shown=$SECONDS
	shift
	log=$(mktemp)
	say "$title"
	"$@" 2>&1 | tee "$log" | while IFS= read -r line; do
		((SECONDS - shown >= 10)) || continue
		shown=$SECONDS
		printf '  %4d s  %.70s\n' $((SECONDS - start)) "$line" >&2
	done || status=$?
	# A parallel make goes on for a while after its error.
	((status == 0)) || tail -n 200 "$log" >&2
	rm -f "$log"
	return "$status"
}
