#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The trace events: each decision is reported, with its reason, and agrees with the counters.
# shellcheck disable=SC2317 # check_cases calls the functions.
# shellcheck source=userspace-tests/programs/common.bash
source "$(dirname "$0")/common.bash"

tracing=/sys/kernel/tracing/instances/bsdpipe-test
device=/dev/bsdpipe0

# traced COMMAND...: runs it with the device open on descriptor 3, and leaves that pipe's events in $events.
traced() {
	exec 3<>$device
	mkdir $tracing
	echo 8192 >$tracing/buffer_size_kb
	echo "pipe == $(counter id)" >$tracing/events/bsdpipe/filter
	echo 1 >$tracing/events/bsdpipe/enable
	"$@" || true
	echo 0 >$tracing/tracing_on
	events=$(sed -n 's/.*: bsdpipe_\([a-z]*\): pipe=[0-9]*/\1/p' $tracing/trace)
	rmdir $tracing
}

counter() { awk -v key="bsdpipe_$1:" '$1 == key { print $2 }' /proc/self/fdinfo/3; }

count() { grep -c "^$1" <<<"$events" || true; }

# total EVENT FIELD
total() { sed -n "s/^$1.* $2=\([0-9]*\).*/\1/p" <<<"$events" | awk '{ sum += $1 } END { print sum + 0 }'; }

# put SIZE [OPERAND...]: one write.
put() { dd if=/dev/zero of=$device bs="$1" count=1 status=none "${@:2}"; }

# stream WRITE_SIZE READ_SIZE COUNT: between two processors.
stream() {
	taskset -c 0 dd if=/dev/zero of=$device bs="$1" count="$3" status=none &
	taskset -c 1 dd if=$device of=/dev/null bs="$2" count=$(($1 * $3)) iflag=count_bytes,fullblock status=none
	wait $!
}

# These last until the runner sets the defaults again.
lend() {
	echo "$1" >$parameters/direct
	echo "$2" >$parameters/loan_ms
}

is_lending() { (($(counter lent) > 0)); }

# during_a_loan COMMAND...: the lender is $!.
during_a_loan() {
	dd if=/dev/zero of=$device bs=16K count=1 status=none 3<&- &
	eventually is_lending
	"$@"
	wait $!
}

case_a_write_to_the_ring_says_why() {
	lend adaptive 10
	writes() { put 100 && put 16K oflag=nonblock && put 32K; }
	traced writes
	equal "$events" $'ring bytes=100 why=threshold\nring bytes=16384 why=mode\nring bytes=32768 why=sizes'
}

case_a_loan_that_is_taken_is_not_recalled() {
	lend always 10000
	traced during_a_loan dd if=$device of=/dev/null bs=16K count=1 status=none
	equal "$(grep -v awaits=loan <<<"$events")" 'direct bytes=16384'
	equal "$(counter direct_bytes)" 16384
}

case_a_late_loan_is_recalled() {
	lend always 1
	traced put 16K
	equal "$(grep -v awaits=loan <<<"$events")" $'direct bytes=16384\nrecall left=16384 kept=16384 why=late'
}

case_another_write_displaces_a_loan() {
	lend always 10000
	traced during_a_loan put 1
	contains "$events" $'recall left=16384 kept=16384 why=displaced\nring bytes=1 why=threshold'
}

case_a_signal_recalls_a_loan() {
	lend always 10000
	end_lender() { kill $!; }
	traced during_a_loan end_lender
	contains "$events" 'recall left=16384 kept=16384 why=signal'
}

case_a_sleep_says_what_for() {
	is_asleep() { (($(counter "$1_waiting") > 0)); }
	wait_both_ways() {
		head -c 1 <&3 >/dev/null &
		eventually is_asleep readers && put 1 && wait $!
		put 64K oflag=nonblock
		put 1 &
		eventually is_asleep writers && head -c 8K <&3 >/dev/null && wait $!
	}
	traced wait_both_ways
	equal "$(grep ^sleep <<<"$events" | uniq)" $'sleep awaits=data\nsleep awaits=room'
}

# Spins and growth depend on how the two sides happen to meet, so this streams until both have come about.
case_a_stream_is_reported_as_it_is_counted() {
	lend adaptive 10
	local bytes=0
	spins_and_grows() {
		stream 4096 65536 500
		((bytes += 4096 * 500))
		(($(counter spins) > 0 && $(counter ring_size) > 65536))
	}
	traced eventually spins_and_grows
	equal "$(total ring bytes)" "$bytes"
	equal "$(counter ring_bytes)" "$bytes"
	equal "$(count sleep)" "$(counter sleeps)"
	equal "$(count spin)" "$(counter spins)"
	contains "$events" 'spin awaits='
	contains "$events" 'grow from=65536 to=131072'
}

case_perf_counts_the_events() {
	exec 3<>$device
	exits_with 0 perf stat -x , -e bsdpipe:bsdpipe_ring dd if=/dev/zero of=$device bs=100 count=37 status=none
	contains "$output" '37,,bsdpipe:bsdpipe_ring'
}

check_cases
