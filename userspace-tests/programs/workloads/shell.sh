# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh
# Here-documents, command substitution and pipelines, in any POSIX shell.
set -eu

# A shell writes a here-document that fits into a pipe before any reader exists.
for size in 1 4095 4096 8192 65535 65536 200000; do
	text=$(head -c $size "$DATA")
	cksum <<-END
		$text
	END
done

everything=$(cat "$DATA")
echo ${#everything}
printf '%s\n' "$everything" | cksum

printf 'one\ntwo\nthree\n' | {
	read -r first
	echo "$first, and then $(cat /dev/stdin)"
}
{ echo reopened >/dev/stdout; } | if [ -p /dev/stdin ]; then cat; fi
{ yes || echo "yes ended with $?" >status; } | head -n 1
cat status
