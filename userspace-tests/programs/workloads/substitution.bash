# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# What bash adds: process substitution, here-strings, coprocesses and timed reads.
set -eu

cmp <(cat "$DATA") <(cat "$DATA") && echo same
cat "$DATA" > >(cksum)
wait $!
mapfile -t lines < <(head -n 500 "$DATA")
cksum <<<"${lines[*]}"

coproc doubler { while read -r number; do echo $((2 * number)); done; }
child=$! from=${doubler[0]} to=${doubler[1]}
read -r -t 0.05 -u "$from" || echo "a read with nothing to read gave $?"
for number in {1..50}; do
	echo "$number" >&"$to"
	read -r -u "$from" answer
	echo "$answer"
done
exec {to}>&-
wait $child
