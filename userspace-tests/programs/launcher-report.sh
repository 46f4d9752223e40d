#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# `bsdpipe run --report`: what it says, and that the job cannot tell.
# shellcheck disable=SC2016,SC2086 # Other shells and jq expand the scripts, and as_nobody is several words.
source "$(dirname "$0")/results.bash"

report=(bsdpipe run --report=json --report-file results.json)

# falls_back CAUSE PROGRAM
falls_back() { holds "any(.fallbacks[]; .cause == \"$1\" and .program == \"$2\")"; }

state_is() { [[ $(<"/proc/$2/stat") == *") "$1* ]]; }

case_it_counts_every_byte_of_short_pipes_by_path() {
	set_parameters direct=always loan_ms=10000
	"${report[@]}" -c 'dd if=/dev/zero bs=1M count=3 status=none | wc -c; for n in 1 2 3; do n=$(/bin/echo abc); done'
	holds '.way == "library" and .fallbacks == [] and .hints == [] and .pipes == [
		{kind: "bsdpipe", writers: ["dd"], readers: ["wc"], path: null, count: 1,
			bytes: {total: 3145728, ring: 0, direct: 3145728, pages: 0, exact: true}},
		{kind: "bsdpipe", writers: ["echo"], readers: ["sh"], path: null, count: 3,
			bytes: {total: 12, ring: 12, direct: 0, pages: 0, exact: true}}]'
}

case_the_text_goes_to_standard_error_with_names_escaped() {
	ln -s /usr/bin/yes $'\e[2Jyes'
	equal "$(bsdpipe run --report -c $'"./\e[2Jyes" | head -c 2' 2>text </dev/null)" y
	contains "$(<text)" 'the job made 1 bsdpipe and 0 Linux pipes'
	contains "$(<text)" 'It inherited 1 Linux pipe'
	grep -E '^\\u\{1b\}\[2Jyes \| head +bsdpipe +1 +(>=)?2 +2 +0 +0$' text
}

# On a busy machine, starting the stages takes up most of a short job. The slow stage must take far longer over a
# pipeful than the first takes to wake and refill it, even on the debug kernel.
case_it_names_the_slowest_stage_and_who_waited() {
	"${report[@]}" -c 'cat /dev/zero | timeout 16 xz -T1 -6e | cat >/dev/null' || true
	holds '.pipelines[0] | .slowest.name == "xz" and
		all(.stages[] | select(.name == "cat"); .wait_share > 0.5) and .slowest.wait_share < 0.5'
}

case_it_hints_at_small_calls_and_blames_the_right_side() {
	[[ -e /proc/self/io ]] || skip 'for want of CONFIG_TASK_IO_ACCOUNTING'
	"${report[@]}" -c 'dd if=/dev/zero bs=100 count=3000 status=none | wc -c; seq 1000 | while read -r n; do :; done'
	holds '[.hints[] | [.program, .call]] == [["sh", "read"], ["dd", "write"]] and .hints[1].mean_bytes == 100'
}

case_it_points_a_writer_of_4_KiB_to_bulk() {
	local job='dd if=/dev/zero bs=4096 count=3000 status=none | wc -c'
	[[ -e /proc/self/io ]] || skip 'for want of CONFIG_TASK_IO_ACCOUNTING'
	exits_saying 0 'Try --bulk, and if it uses stdio, --buffer 64K' bsdpipe run --report -c "$job"
	exits_saying 0 'If it uses stdio, try --buffer 64K' bsdpipe run --bulk --report -c "$job"
	contains "$output" 'It had 1 bulk pipe'
}

case_it_names_the_cause_of_each_fall_back() {
	mkfifo fifo
	cat >job <<'END'
bsdpipe run --linux -- dash -c ': | :'
unshare --mount bash -c 'mount -t tmpfs none /dev; : | :'
: 3<>fifo
# The library is in none of these programs but the last, which shows their pipe to the launcher.
env -u LD_PRELOAD perl -e '$ENV{LD_PRELOAD} = shift; `/bin/true`' "$LD_PRELOAD"
python3 -Sc 'import ctypes, os
pipe2 = {"x86_64": 293, "aarch64": 59}[os.uname().machine]
ctypes.CDLL(None).syscall(pipe2, (ctypes.c_int * 2)(), 0)'
echo 0 >$parameters/max_user_size
cp /usr/bin/dash limited; $as_nobody ./limited -c ': | :'
END
	"${report[@]}" -- sh -e job
	holds '[.fallbacks[] | [.cause, .program, .count]] == [["asked", "dash", 1], ["limit", "limited", 1],
		["no_device", "bash", 1], ["environment", "perl", 1], ["system_call", "python3", 1], ["fifo", "sh", 1]]'
}

# A busy machine samples less often, so the pipe lives longer each time.
case_it_finds_the_pipe_of_a_static_program_by_sampling() {
	local seconds
	[[ -e /proc/thread-self/children ]] || skip 'for want of CONFIG_PROC_CHILDREN'
	for seconds in 1 4 16; do
		sleep $seconds | "${report[@]}" -- static-relay /dev/stdin copy >/dev/null
		[[ $(<results.json) != *static-relay* ]] || break
	done
	falls_back static static-relay
}

case_it_says_that_the_module_has_gone_or_never_came() {
	"${report[@]}" -c 'rmmod bsdpipe; : | :'
	falls_back unloaded sh
	"${report[@]}" --fallback -c ': | :'
	falls_back launcher sh
	holds '.way == "fallback" and (.launcher_error | contains("modprobe bsdpipe"))'
}

case_the_status_or_the_fatal_signal_is_the_commands() {
	exits_with 42 "${report[@]}" -c 'exit 42'
	exits_saying 127 'not found' "${report[@]}" -- no-such-program
	rm results.json
	equal "$(perl -e 'system @ARGV; print $?' "${report[@]}" -c 'kill -TERM $$')" 15
	holds '.pipes == []'
}

case_a_report_that_cannot_be_written_is_an_error_only_before_the_job() {
	exits_saying 125 'cannot write the report to "no/file"' bsdpipe run --report --report-file no/file -- touch ran
	[[ ! -e ran ]]
	exits_saying 3 'No space left' bsdpipe run --report --report-file /dev/full -c 'exit 3'
}

case_the_command_inherits_the_same_signals_and_descriptors() {
	local setting=(env '--ignore-signal=PIPE,CHLD' '--block-signal=TERM')
	local show=(grep -E '^Sig(Blk|Ign)' /proc/self/status)
	equal "$("${setting[@]}" "${report[@]}" -- "${show[@]}")" "$("${setting[@]}" "${show[@]}")"
	equal "$("${report[@]}" -- ls /proc/self/fd <&- 7</dev/null)" "$(ls /proc/self/fd <&- 7</dev/null)"
}

case_the_launcher_holds_no_end_open() {
	mkfifo go
	in_time sh -c '"$@" | { cat && echo >go; }' sh "${report[@]}" -c 'exec >&-; read -r _ <go'
}

# Real-time signals queue, so one that came twice would show.
case_each_signal_arrives_once_whether_sent_to_the_launcher_or_its_group() {
	setsid "${report[@]}" -- python3 -Sc 'import signal as s
s.pthread_sigmask(s.SIG_BLOCK, range(34, 37)); open("ready", "w")
while (number := s.sigwait(range(34, 37))) != 36: print(number)' >seen &
	eventually test -e ready
	kill -34 $! && kill -35 -- -$! && kill -36 $!
	wait $!
	equal "$(sort seen)" $'34\n35'
}

case_a_signal_reaches_a_command_that_has_left_the_group() {
	exits_with 124 in_time timeout 2 "${report[@]}" -- timeout 1000 sleep 1000
}

case_the_callers_lock_lasts() {
	export lock='import fcntl, os, sys; fd = os.open("lock", os.O_CREAT | os.O_WRONLY); os.set_inheritable(fd, True)
fcntl.lockf(fd, fcntl.LOCK_EX | fcntl.LOCK_NB); os.execvp(sys.argv[1], sys.argv[1:])'
	exits_saying 1 BlockingIOError python3 -Sc "$lock" "${report[@]}" -- python3 -Sc "$lock" true
}

case_it_stops_goes_on_and_is_killed_with_the_command() {
	local job
	"${report[@]}" -c 'echo $$ >pid; exec sleep 1000' &
	eventually test -s pid
	job=$(<pid)
	for continued in $! "$job"; do
		kill -STOP "$job"
		eventually state_is T $!
		kill -CONT "$continued"
		eventually state_is S $!
		eventually state_is S "$job"
	done
	kill -KILL $!
	eventually test ! -e "/proc/$job/fd/0"
}

case_the_terminals_keys_reach_the_command() {
	echo 'echo $$ >pid; read -r line; echo "$line" >line; exec sleep 1000' >job
	{
		eventually test -s pid && printf '\032'
		eventually test -s stopped && echo typed
		eventually test -s line && printf '\003'
	} | in_time script --quiet --command "env --default-signal bash -mc '${report[*]} -- sh job; echo \$? >stopped; fg'" \
		/dev/null
	equal "$(<stopped) $(<line)" '148 typed'
	holds '.pipes == []'
}

check_cases
