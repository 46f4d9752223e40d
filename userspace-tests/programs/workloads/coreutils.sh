# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh
# Large and small writes, early exits, and programs that treat a pipe specially.
set -eu

dd if="$DATA" bs=1M status=none | cat | tee copy | dd bs=1000 status=none | sha256sum
cmp "$DATA" copy
base64 "$DATA" | base64 --decode | tr 0-9 a-j | tail -n 2
head -c 100000 "$DATA" | sort --reverse | cut -c 1-2 | uniq --count | tac | cksum
dd if="$DATA" bs=64K status=none | wc
dd if="$DATA" bs=64K status=none | split --bytes=1M --filter=cksum
seq inf | head -n 2
echo x | stat --dereference --format '%F %a %s' /dev/stdin
echo x | timeout 600 tail --follow
