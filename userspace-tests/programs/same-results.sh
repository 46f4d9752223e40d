#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Real programs whose results hang on a pipe's size, slots and block size, with takeover=all.
#
# Each job runs on Linux's pipe and on bsdpipe, then on Linux's at 1 MiB and on a bulk pipe. It prints its result.
source "$(dirname "$0")/common.bash"

# Switching takes seconds, so it is done once.
set_parameters takeover=all
before_case() { mkdir "$scratch/$BASHPID" && cd "$scratch/$BASHPID" || return; }

# A pipeline's writer calls this first. It gives Linux's pipe its size, and notes what the pipe is.
prepare() {
	local key value kind=linux
	if [[ $WANTED == linux-1M ]]; then
		perl -e 'fcntl STDOUT, 1031, 1 << 20 or die "F_SETPIPE_SZ: $!"' && kind=$WANTED
	fi
	while read -r key value; do
		[[ $key != bsdpipe_takeover: || $value != 1 || $kind == bulk ]] || kind=bsdpipe
		[[ $key != bsdpipe_bulk: || $value != 1 ]] || kind=bulk
	done <"/proc/$BASHPID/fdinfo/1"
	echo "$kind" >>kinds
}

# await_wait WORD PID_FILE...: waits until each process is gone, or has the word in its wchan.
await_wait() {
	local file process
	for file in "${@:2}"; do
		until [[ -s $file ]]; do sleep 0.05; done
		process=/proc/$(<"$file")
		until [[ ! -e $process ]] || grep -qs "$1" "$process/wchan"; do sleep 0.05; done
	done
}

# noted PID_FILE COMMAND...: becomes the command, in a subshell.
noted() { echo $BASHPID >"$1" && exec "${@:2}"; }
export -f prepare await_wait noted

# result KIND FUNCTION [ARGUMENT...]: what the job prints, in an empty folder and on that kind of pipe.
result() {
	local -A option=([linux]=--linux [linux-1M]=--linux [bsdpipe]='' [bulk]=--bulk)
	export -f "${2?}"
	mkdir "$1"
	(cd "$1" && WANTED=$1 in_time bsdpipe run ${option[$1]:+"${option[$1]}"} -- bash -c '"$@"' job "${@:2}")
	equal "$(sort -u "$1/kinds")" "$1"
}

# gives EXPECTED 'KIND...' FUNCTION [ARGUMENT...]
gives() {
	local kind seen
	for kind in $2; do
		seen=$(result "$kind" "${@:3}")
		equal "$kind: $seen" "$kind: $1"
	done
}

# compare TITLE EXPECTED FUNCTION [ARGUMENT...]
compare() {
	check "$1" gives "$2" 'linux bsdpipe' "${@:3}"
	check "$1, bulk" gives "$2" 'linux-1M bulk' "${@:3}"
}

# The reader pauses in mid-stream, with the pipe full, until its `sleep` is killed.
paused_copy() {
	echo $$ >leader
	{ prepare && noted writer cat "$DATA"; } | {
		dd bs=128K count=48 iflag=fullblock status=none
		(noted pause sleep 10000)
		cat
	} >copy
	: >ended
}

checkpoint_and_restore() {
	local process
	setsid --fork bash -c paused_copy </dev/null &>log
	await_wait nanosleep pause
	await_wait pipe writer
	pgrep --session "$(<leader)" >job
	criu dump --tree "$(<leader)" --images-dir . --log-file dump.log &>/dev/null || { tail dump.log && exit; }
	# The restored processes need their numbers again.
	while read -r process; do
		while [[ -e /proc/$process ]]; do sleep 0.05; done
	done <job
	criu restore --restore-detached --images-dir . --log-file restore.log &>/dev/null ||
		{ tail restore.log && exit; }
	kill "$(<pause)"
	until [[ -e ended ]]; do sleep 0.05; done
	if cmp "$DATA" copy 2>&1; then echo whole; fi
}

export -f paused_copy
export DATA=$scratch/data
seq 1200000 >"$DATA"
if [[ -e /proc/sys/kernel/ns_last_pid ]]; then
	# CRIU probes TCP on the loopback interface, and the guest boots with that down. 0x8914 is SIOCSIFFLAGS.
	perl -e 'socket S, 2, 2, 0 and ioctl S, 0x8914, $_ = pack "a16 s x22", "lo", 1 or die "lo: $!"'
	compare 'CRIU saves and restores a pipeline in mid-stream' whole checkpoint_and_restore
else
	check 'CRIU saves and restores a pipeline in mid-stream' skip 'for want of CONFIG_CHECKPOINT_RESTORE'
fi

# Without iflag=fullblock, dd counts a short read as a block. The reader runs first, and so empties the pipe.
header_and_blocks() {
	taskset --pid --cpu-list 0 $$ >/dev/null
	{ prepare && echo header && noted writer dd if=/dev/zero bs=128K count=16 status=none; } | {
		await_wait pipe writer
		chrt --fifo 1 dd bs=4096 skip=7B count=512 of=copy status=none
		cat >/dev/null
	}
	stat --format %s copy
}
compare 'dd finds whole blocks behind a header' $((2 << 20)) header_and_blocks

for letter in a b c; do
	printf -v line "$letter%.0s" {1..99}
	awk -v line="${line:0:63}" 'BEGIN { for (i = 0; i < 10000; i++) print line }' >"$scratch/$letter.64"
	awk -v line="$line" 'BEGIN { for (i = 0; i < 3000; i++) print line }' >"$scratch/$letter.100"
done
export LINES_IN=$scratch

# Starts once each writer is blocked or done, and frees room in odd amounts. It counts the lines of one letter each.
count_whole_lines() {
	await_wait pipe a b c
	dd bs=3000 status=none | LC_ALL=C grep -cxE "a{$1}|b{$1}|c{$1}"
}
export -f count_whole_lines

# stdio writes a block at a time, which is a whole number of these lines.
three_writers() {
	{
		prepare
		for letter in a b c; do noted $letter cut -b 1- "$LINES_IN/$letter.64" & done
		wait
	} | count_whole_lines 63
}
compare 'lines from three of cut stay whole' 30000 three_writers

# three_relays LENGTH: each write is 10 whole lines of that length, and pv splices them on.
three_relays() {
	{
		prepare
		for letter in a b c; do
			{ prepare && noted $letter dd if="$LINES_IN/$letter.$1" bs=$((10 * $1)) status=none; } |
				pv --quiet &
		done
		wait
	} | count_whole_lines $(($1 - 1))
}
check 'lines that three of pv relay stay whole' gives 9000 'linux bsdpipe' three_relays 100
# pv moves at most 128 KiB at a time, so in a larger pipe only lines that divide that are safe, on Linux too.
check 'lines that three of pv relay stay whole, bulk' gives 30000 'linux-1M bulk' three_relays 64

# Python sizes its buffers by st_blksize, which on a bulk pipe is 64 KiB on purpose.
python_is_terminated() {
	{ prepare && python3 -IS "$PYTHON/terminated.py"; } 2>/dev/null | wc -l
}

python_selects() {
	{ prepare && head -c 32768 /dev/zero && : >written && until [[ -e taken ]]; do sleep 0.05; done; } | {
		until [[ -e written ]]; do sleep 0.05; done
		python3 -IS "$PYTHON/select_and_read.py"
		: >taken
	}
}

export PYTHON=$here/workloads

case_Python_that_is_terminated_has_logged_as_much() {
	local lines
	lines=$(result linux python_is_terminated)
	((lines > 250))
	gives "$lines" bsdpipe python_is_terminated
}

case_Python_that_is_terminated_has_logged_nothing_on_a_bulk_pipe() { gives 0 bulk python_is_terminated; }

case_Python_sees_all_by_select_and_a_buffered_read() { gives 32768 'linux bsdpipe' python_selects; }

case_Python_reads_ahead_of_select_on_a_bulk_pipe() { gives 16384 bulk python_selects; }

check_cases
