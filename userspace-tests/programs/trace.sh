#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The trace events: each decision is reported, with its reason, and agrees with the counters.
source "$(dirname "$0")/common.bash"

tracing=/sys/kernel/tracing/instances/bsdpipe-test
device=/dev/bsdpipe0
# Sizes of writes. The least that may go direct is the first.
least=$((2 * page)) some=$((4 * page)) half=$((capacity / 2)) large=$((1 << 20))
mkdir $tracing
echo 1 >$tracing/events/bsdpipe/enable

# trace [NAME=VALUE...]: sets these parameters, opens the device on descriptor 3, and traces that pipe alone.
trace() {
	set_parameters "$@"
	# A failed case must not keep the pipe open for the next.
	trap '(($? == 0)) || jobs -p | xargs -r kill' EXIT
	exec 3<>$device
	echo "pipe == $(counter id)" >$tracing/events/bsdpipe/filter
	: >$tracing/trace
}

events() { sed -n 's/.*: bsdpipe_\([a-z]*\): pipe=[0-9]*/\1/p' $tracing/trace; }

# shows EVENT...: these are all, apart from the waits.
shows() { equal "$(events | grep -v awaits=)" "$(printf '%s\n' "$@")"; }

counter() { [[ $(</proc/self/fdinfo/3) =~ bsdpipe_$1:.([0-9]+) ]] && echo "${BASH_REMATCH[1]}"; }

has() { (($(counter "$1") > 0)); }

has_two_writers_waiting() { (($(counter writers_waiting) == 2)); }

# recall LEFT KEPT WHY: the events of a recall, which copies what it keeps into the ring.
recall() { printf '%s\n' "ring bytes=$2 why=recalled" "recall left=$1 kept=$2 why=$3"; }

# put SIZE [OPERAND...]: one write. take SIZE: one read.
put() { dd if=/dev/zero of=$device bs="$1" count=1 status=none "${@:2}"; }
take() { dd if=$device of=/dev/null bs="$1" count=1 status=none; }

# start_until COUNTER COMMAND...: leaves the command running as $!, without descriptor 3.
start_until() {
	"${@:2}" 3<&- &
	eventually has "$1"
}

start_loan() { start_until lent dd if=/dev/zero of=$device bs="$1" count=1 status=none; }

# 1031 is F_SETPIPE_SZ.
resize() { bsdpipe run -- perl -e "fcntl STDIN, 1031, $1 or die" <&3; }

case_a_write_to_the_ring_says_why() {
	trace
	put 100
	put $some oflag=nonblock
	put $half
	shows 'ring bytes=100 why=threshold' "ring bytes=$some why=mode" "ring bytes=$half why=fits"
}

case_a_large_write_is_not_lent_to_a_reader_of_little() {
	trace
	put 1
	take 1
	start_until writers_waiting dd if=/dev/zero of=$device bs=$large count=1 status=none
	shows 'ring bytes=1 why=threshold' "ring bytes=$capacity why=sizes"
	kill $!
}

case_a_loan_is_recalled_once_the_rest_fits() {
	trace loan_ms=10000
	put 1
	take $large
	start_loan $large
	dd if=$device of=/dev/null bs=$large count=$((large - capacity)) iflag=count_bytes,fullblock status=none
	wait $!
	shows 'ring bytes=1 why=threshold' "direct bytes=$large" "$(recall "$capacity" "$capacity" fits)"
}

# Both fall asleep under the default rule, by which neither lends.
case_a_writer_does_not_lend_while_another_waits() {
	trace
	put "$capacity" oflag=nonblock
	put $least 3<&- &
	put $least 3<&- &
	eventually has_two_writers_waiting
	set_parameters direct=always
	take $least
	wait -n
	shows "ring bytes=$capacity why=mode" "ring bytes=$least why=busy"
	take "$capacity"
	wait
}

case_pages_over_the_limit_are_unpinnable() {
	trace direct=always max_user_pinned=0
	put $some
	shows "ring bytes=$some why=unpinnable"
}

case_a_loan_that_is_taken_is_not_recalled() {
	trace direct=always loan_ms=10000
	start_loan $some
	take $some
	wait $!
	equal "$(events | grep -v awaits=loan)" "direct bytes=$some"
	equal "$(counter direct_bytes)" $some
}

case_a_late_loan_is_recalled() {
	trace direct=always loan_ms=1
	put $some
	shows "direct bytes=$some" "$(recall $some $some late)"
}

case_another_write_displaces_a_loan() {
	trace direct=always loan_ms=10000
	start_loan $some
	put 1
	wait $!
	shows "direct bytes=$some" "$(recall $some $some displaced)" 'ring bytes=1 why=threshold'
}

# A resize ends the loan, and then makes room for the rest.
case_the_rest_of_a_recalled_loan_goes_to_the_ring() {
	trace direct=always loan_ms=10000
	start_loan $((capacity + half))
	resize $((2 * capacity))
	wait $!
	shows "direct bytes=$((capacity + half))" "$(recall $((capacity + half)) "$capacity" displaced)" \
		"ring bytes=$half why=recalled"
}

case_a_signal_recalls_a_loan() {
	trace direct=always loan_ms=10000
	start_loan $large
	kill $!
	wait $! || equal "$(kill -l $?)" TERM
	shows "direct bytes=$large" "$(recall $large "$capacity" signal)"
}

case_the_last_readers_close_recalls_a_loan() {
	trace direct=always loan_ms=10000
	start_loan $some
	exec 3<&-
	wait $!
	shows "direct bytes=$some" "$(recall $some $some closed)"
}

case_a_sleep_says_what_for() {
	trace
	start_until readers_waiting take 1
	put 1
	wait $!
	put "$capacity" oflag=nonblock
	start_until writers_waiting put 1
	take $least
	wait $!
	equal "$(events | grep ^sleep | uniq)" $'sleep awaits=data\nsleep awaits=room'
}

# The reader fell asleep on another CPU, so the write goes in pieces. It wakes on the writer's, and preempts it.
case_a_reader_that_overtakes_a_write_awaits_its_next_piece() {
	trace mindirect=0
	start_until readers_waiting taskset -c 1 chrt --fifo 1 dd if=$device of=/dev/null bs=$half count=1 status=none
	taskset -p -c 0 $!
	taskset -p -c 0 $BASHPID
	put $half
	wait $!
	equal "$(events | grep ^sleep | uniq)" $'sleep awaits=data\nsleep awaits=piece'
}

# stream WRITE_SIZE COUNT: between two processors.
stream() {
	taskset -c 0 dd if=/dev/zero of=$device bs="$1" count="$2" status=none &
	taskset -c 1 dd if=$device of=/dev/null bs=$((4 * capacity)) count=$(($1 * $2)) status=none \
		iflag=count_bytes,fullblock
	wait $!
	((bytes += $1 * $2))
}

# A side spins once it has earned that by sleeping, or while the other is in a large copy.
case_a_stream_is_reported_as_it_is_counted() {
	local bytes=0 deadline=$((SECONDS + patience))
	trace mindirect=0 spin_ns=10000000
	until has spins; do
		((SECONDS < deadline)) || fail 'the pipe never spun'
		stream "$page" 50
		stream $((4 * capacity)) 8
	done
	events >seen
	equal "$(awk -F '[ =]' '/^ring/ { sum += $3 } END { print sum }' seen)" $bytes
	equal "$(counter ring_bytes)" $bytes
	equal "$(grep -cE '^sleep awaits=(data|room)' seen)" "$(counter sleeps)"
	equal "$(grep -c '^spin awaits=' seen)" "$(counter spins)"
}

# Sends a file in and on to a Linux pipe. Sums the events by their `how`.
splice_through() {
	head -c $some /dev/urandom >file
	python3 -S -c "if True:
		import os
		_, out = os.pipe()
		os.sendfile(3, os.open('file', os.O_RDONLY), 0, $some)
		os.splice(3, out, $some)"
	events | awk -F '[ =]' '/^pages/ { sum[$5] += $3 } END { for (how in sum) print how, sum[how] }' | sort | xargs
}

case_pages_are_reported_as_referred_to_and_passed_on() {
	trace splice=refer
	equal "$(splice_through)" "passed $some referred $some"
	equal "$(counter zero_copy_in_bytes) $(counter zero_copy_out_bytes)" "$some $some"
}

case_pages_are_reported_as_copied_and_passed_on() {
	trace splice=copy
	equal "$(splice_through)" "copied $some passed $some"
	equal "$(counter zero_copy_in_bytes) $(counter zero_copy_out_bytes)" "0 $some"
}

case_perf_counts_the_events() {
	exec 3<>$device
	exits_saying 0 '37,,bsdpipe:bsdpipe_ring' \
		perf stat -x , -e bsdpipe:bsdpipe_ring dd if=/dev/zero of=$device bs=100 count=37 status=none
}

check_cases
rmdir $tracing
