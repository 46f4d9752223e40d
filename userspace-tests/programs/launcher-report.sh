#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# `bsdpipe run --report`: what it says, and that the job cannot tell.
# shellcheck disable=SC2016,SC2086 # Other shells and jq expand the scripts, and as_nobody is several words.
source "$(dirname "$0")/results.bash"

report=(bsdpipe run --report=json --report-file results.json)

# Its pipes are seen on any machine, since the launcher's last scan follows the end of the command.
# leaves_running FILES SCRIPT [OPTION...]: the command ends once the script's background has made those files.
leaves_running() {
	${prefix-} setsid "${report[@]}" "${@:3}" -c "echo \$PPID >group; $2
		for file in $1; do until [ -s \$file ]; do sleep 0.1; done; done"
	kill -KILL -- "-$(<group)"
	eventually is_gone "$(<group)"
}

is_gone() { ! pgrep --pgroup "$1" --runstates R,S,D,T >/dev/null; }

# `hold FILE` makes the file, and keeps its descriptors open.
install /dev/stdin "$scratch/bin/hold" <<<$'#!/bin/sh\necho >"$1"; exec sleep 1000'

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
	grep -E '^\\u\{1b\}\[2Jyes \| head +bsdpipe +1 +2 +2 +0 +0$' text
}

case_labels_name_those_that_used_a_pipe_and_not_those_that_inherited_it() {
	"${report[@]}" -c '{ sleep 1; /bin/echo abc; sleep 1; } | { sleep 1; wc -c; sleep 1; }'
	holds '[.pipes[] | [.writers, .readers, .bytes.total]] == [[["echo"], ["wc"], 4]]'
}

case_an_orphans_pipes_are_counted() {
	"${report[@]}" -c '( { until [ -e orphaned ]; do sleep 0.1; done; seq 3 | wc -l; : >done; } & )
		: >orphaned; until [ -e done ]; do sleep 0.1; done'
	holds '[.pipes[] | [.writers, .bytes.total, .bytes.exact]] == [[["seq"], 6, true]]'
}

case_the_job_never_waits_for_the_launcher_and_what_is_missed_is_counted() {
	in_time "${report[@]}" -- perl -e 'kill STOP, getppid; sleep 1 until do { open F, "/proc/${\getppid}/stat"; <F> =~ /\) T/ };
		for (1..5000) { pipe R, W; close R; close W } kill CONT, getppid; print $ENV{LD_PRELOAD}' >preloaded
	holds '.recorded and [.pipes[].count] == [4096] and .hidden_pipes == 904'
	equal "$(<preloaded)" "$(bsdpipe library)"
}

old_module='strace -o /dev/null -e trace=ioctl -e inject=ioctl:error=ENOTTY'

case_with_no_records_it_samples_and_says_so() {
	prefix=$old_module leaves_running 'a b' '{ echo abc; exec hold a; } | { read -r _; exec hold b; } &'
	holds '.recorded == false and [.pipes[].bytes | [.total, .exact]] == [[4, false]]'
	exits_saying 0 'All is sampled' $old_module bsdpipe run --report true
}

# The launcher sleeps once for each sample, so the job lasts for a hundred of them, however slow the machine.
case_it_names_the_slowest_stage_and_who_waited() {
	cat >job <<'END'
sub samples { open my $status, "/proc/$ARGV[0]/status"; join("", <$status>) =~ /^voluntary_ctxt_switches:\s*(\d+)/m; $1 }
$last = samples() + 100;
while (samples() < $last) { sysread STDIN, $block, 8192; syswrite STDOUT, $block; select undef, undef, undef, 0.1 }
END
	"${report[@]}" -c 'cat /dev/zero | perl job $PPID | cat >/dev/null'
	holds '.pipelines[0] | .slowest.name == "perl" and
		all(.stages[] | select(.name == "cat"); .wait_share > 0.5) and .slowest.wait_share < 0.5'
}

# writes SIZE: a script in which `writer` makes 3,000 writes of that size, and then the file `written`.
writes() {
	ln -sf /usr/bin/perl writer
	script="./writer -e 'syswrite STDOUT, q(x) x $1 for 1..3000; symlink q(writer), q(written); sleep' | wc -c &"
}

case_it_hints_at_small_calls_and_blames_the_right_side() {
	writes 100
	leaves_running 'written read' "$script"'
		seq 9999 | perl -e "1 while sysread STDIN, \$_, 4; symlink q(writer), q(read); sleep" &'
	holds '[.hints[] | [.program, .call]] == [["perl", "read"], ["writer", "write"]] and .hints[1].mean_bytes == 100'
}

case_it_points_a_writer_of_4_KiB_to_bulk() {
	local report=(bsdpipe run --report --report-file text)
	writes 4096
	leaves_running written "$script"
	contains "$(<text)" 'Try --bulk, and if it uses stdio, --buffer 64K'
	rm written
	leaves_running written "$script" --bulk
	contains "$(<text)" 'If it uses stdio, try --buffer 64K'
	contains "$(<text)" 'It had 1 bulk pipe'
}

case_it_names_the_cause_of_each_fall_back() {
	mkfifo fifo input
	exec 4<>input
	echo text >&4
	cp /usr/bin/dash limited
	set_parameters max_user_size=0
	leaves_running 'a b c d e f copy' '
		bsdpipe run --linux -- dash -c ": | hold a" &
		unshare --mount bash -c "mount -t tmpfs none /dev; : | hold b" &
		unshare --mount bash -c "install -m 600 /dev/null denied; mount --bind denied /dev/bsdpipe-control
			exec dash -c \": | hold c\"" &
		perl -e "open F, q(+<fifo); symlink q(limited), q(d); sleep" &
		env -u LD_PRELOAD perl -e "pipe R, W; symlink q(limited), q(e); sleep" &
		python3 -Sc "import ctypes, os, signal; pipe2 = dict(x86_64=293, aarch64=59)[os.uname().machine]
ctypes.CDLL(None).syscall(pipe2, (ctypes.c_int * 2)(), 0); os.symlink(\"limited\", \"f\"); signal.pause()" &
		static-relay /dev/fd/4 copy &
		$as_nobody ./limited -c ": | sleep 1; : | :"'
	holds '[.fallbacks[] | [.cause, .program, .count]] == [["asked", "dash", 1], ["device_denied", "dash", 1],
		["environment", "perl", 1], ["fifo", "perl", 1], ["limit", "limited", 2], ["no_device", "bash", 1],
		["static", "static-relay", 1], ["system_call", "python3", 1]]'
}

case_it_says_that_the_module_has_gone_or_never_came() {
	prefix=$old_module leaves_running a 'rmmod bsdpipe; { : | hold a; :; } &'
	holds '[.fallbacks[] | [.cause, .program]] == [["unloaded", "sh"]]'
	leaves_running b ': | hold b &' --fallback
	holds '.way == "fallback" and [.fallbacks[].cause] == ["launcher"] and (.launcher_error | contains("modprobe bsdpipe"))'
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
case_each_signal_arrives_once_whether_sent_to_the_launcher_or_by_the_job_to_its_group() {
	setsid "${report[@]}" -- python3 -Sc 'import os, signal as s
s.pthread_sigmask(s.SIG_BLOCK, range(34, 37)); os.kill(0, 35); open("ready", "w")
while (number := s.sigwait(range(34, 37))) != 36: print(number)' >seen &
	eventually test -e ready
	kill -34 $! && kill -36 $!
	wait $!
	equal "$(sort seen)" $'34\n35'
}

# sees WORD: waits until the job has printed it next.
sees() { expected+="$1 " && eventually has_seen; }
has_seen() { [[ $(tr '\n' ' ' <seen) == "$expected"* ]]; }

# The launcher is stopped until the job has taken its own copy, with which a second would otherwise merge.
# It passes on the lowest number first, so 36 marks the end of each step.
case_a_signal_to_the_group_arrives_once_and_hides_no_later_one_to_the_launcher() {
	local expected=''
	setsid "${report[@]}" -- python3 -Suc 'import signal as s
s.pthread_sigmask(s.SIG_BLOCK, [15, 36]); print("ready")
while True: print(int(s.sigwait([15, 36])))' >seen &
	trap 'kill -KILL $!' EXIT
	sees ready
	kill -36 $! && sees 36
	for _ in 1 2; do
		kill -STOP $! && eventually state_is T $!
		kill -TERM -- -$! && sees 15
		kill -CONT $! && kill -36 $! && sees 36
		# As a user would, by a pattern that every fork of the launcher matches.
		pkill --session $! --full '^bsdpipe run' && sees 15
	done
	kill -KILL $! && trap - EXIT
	eventually is_gone $!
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
