# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh
# tar makes its own pipes to and from the compressor.
set -eu

mkdir tree
split --bytes=300K "$DATA" tree/part-
for compressor in 'gzip -1' zstd; do
	tar --create --sort=name --mtime=@0 --use-compress-program="$compressor" tree | tee archive | cksum
	mkdir out
	tar --extract --use-compress-program="$compressor" --file archive --directory out
	cat out/tree/* | cmp - "$DATA"
	rm -r out
done
