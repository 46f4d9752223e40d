#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# `bsdpipe top`, on real pipelines.
# shellcheck disable=SC2016,SC2086 # Other shells expand the scripts, and as_nobody is several words.
source "$(dirname "$0")/results.bash"

# Passes on a quarter of a pipeful twenty times a second, so it is the slow stage on any machine. It sleeps in between,
# or with an argument computes. After four pipefuls, when the stages around it must be running, it adds to `flowing`.
install /dev/stdin "$scratch/bin/slow" <<-'END'
	#!/usr/bin/perl
	while (sysread STDIN, $block, $ENV{capacity} / 4) {
		syswrite STDOUT, $block;
		if (++$blocks == 16) { open F, ">>flowing"; print F "\n"; close F }
		if (@ARGV) { $end = times() + 0.05; while (times() < $end) { $x++ for 1..1000 } } else { select undef, undef, undef, 0.05 }
	}
END

# start SCRIPT [OPTION]: runs it under the launcher until the case ends.
start() {
	setsid bsdpipe run "${@:2}" -- bash -c "$1" >/dev/null 2>&1 &
	group=$!
	trap stop EXIT
}

stop() {
	pkill -KILL --session "$group"
	wait "$group" || equal "$(kill -l $?)" KILL
	eventually group_is_gone
}

group_is_gone() { ! pgrep --session "$group" --runstates R,S,D,T >/dev/null; }

# flows COUNT SCRIPT [OPTION]: starts it, and waits for that many slow stages to get going.
flows() {
	: >flowing
	start "${@:2}"
	eventually has_lines "$1" flowing
}

has_lines() { (($(wc -l <"$2") >= $1)); }

# sleeps NAMES SCRIPT [OPTION]: starts it, and waits until the programs, a sorted list, are all asleep.
sleeps() {
	start "${@:2}"
	eventually are_asleep "$1"
}

are_asleep() {
	[[ $(ps -o state=,comm= -s "$group" | sed '/^S bash$/d' | sort | paste -s -d ' ') == "S ${1// / S }" ]]
}

# report_has FILTER [PREFIX...]: takes one report, and tests it with jq.
report_has() {
	"${@:2}" bsdpipe top --json ${options-} --interval "${interval:-1}" >results.json
	holds "$1"
}

# blames SCRIPT [PARAMETER=VALUE]
blames() {
	set_parameters "${@:2}"
	flows 1 "$1"
	report_has '.pipelines | length == 1 and .[0].slowest.name == "slow"'
}

for mode in direct={adaptive,always}; do
	check "blames a slow first stage, $mode" blames 'slow </dev/zero | cat | wc' "$mode"
	check "blames a slow middle stage, $mode" blames 'yes | cat | slow | wc' "$mode"
	check "blames a slow last stage, $mode" blames 'yes | cat | slow' "$mode"
done

case_blames_a_stage_that_computes_and_not_the_relay_or_the_buffer_after_it() {
	blames 'cat /dev/zero | slow compute | pv -q | mbuffer -q -m 8M | cat'
	holds '.pipelines[0].slowest | .reason == "CPU-bound" and .cpu_share > 0'
}

case_blames_a_slow_branch_and_an_end_that_a_branch_only_inherited_joins_nothing() {
	blames 'cat /dev/zero | tee >(slow >/dev/null) >(cksum) | cat'
	holds '.pipelines[0] | .slowest.pid as $slow | (.stages[] | select(.name == "tee").pid) as $tee |
		[.pipes[] | select(.readers == [$slow]).writers] == [[$tee]]'
}

case_two_pipelines_with_one_log_have_a_verdict_each() {
	flows 2 '{ yes | slow | wc & slow </dev/zero | cat | wc; } 2>&1 | tee log'
	report_has '[.pipelines[].slowest.name | values] == ["slow", "slow"]'
}

case_blames_a_slow_stage_between_programs_that_poll() { blames 'pv -q /dev/zero | slow | pv -q'; }

case_blames_the_child_and_not_the_wrapper_that_waits_for_it() { blames 'yes | timeout --foreground 1000 slow | wc'; }

# On each kind of pipe.
for option in '' --linux; do
	is_idle() {
		sleeps 'cat sleep' 'sleep 1000 | cat' $option
		options="--all -p $group" report_has '[.pipelines[] | [.idle, .slowest]] == [[true, null]]'
		contains "$(bsdpipe top --interval 0.1 -p "$group")" ' idle'
	}
	check "a pipeline where nothing moves is idle${option:+, $option}" is_idle

	# blames_workers NAME SCRIPT
	blames_workers() {
		flows 2 "$2" $option
		options="--all -p $group" report_has ".pipelines | length == 1 and
			(.[0].slowest | .name == \"$1\" and .workers == 2 and (.pids | length) == 2)"
		contains "$(bsdpipe top -p "$group")" "2× $1 is "
	}
	check "blames the workers of xargs${option:+, $option}" blames_workers slow \
		'seq 9 | xargs -P 2 -I @ sh -c "exec slow </dev/zero" | wc'
	check "blames the workers of parallel${option:+, $option}" blames_workers slow 'yes | parallel --pipe -j 2 --block 32M slow | wc'
	check "blames the workers of a pool${option:+, $option}" blames_workers python3 'python3 -Sc "import multiprocessing, time
def work(task):
    time.sleep(0.05)
    if task[0] > 20: print(file=open(\"flowing\", \"a\"))
for _ in multiprocessing.Pool(2).imap(work, ((n, bytes(4096)) for n in range(10**9))): pass"'
done

case_a_stalled_pipe_shows_as_full() {
	sleeps 'sleep yes' 'yes | sleep 1000'
	report_has '.pipelines[0] | .slowest.command == "sleep 1000" and (.pipes[0] |
		.bytes_per_second == 0 and .fill == 1 and .direct_share == null and .idle_seconds > 0.9 and
		.writer_wait_share > 0.9 and .reader_wait_share == 0)'
	bsdpipe top --once --interval 0.2 >table
	grep -E '^ +[0-9]+ → sleep 1000 ◀ slowest +0% +bsd +0 B/s +0 B +100% +- +[0-9]+% +0% +[0-9.]+s$' table ||
		fail "$(<table)"
	contains "$(<table)" 'sleep is waiting on something else'
}

# shows_path PARAMETER=VALUE FILTER
shows_path() {
	set_parameters loan_ms=10000 "$1"
	flows 1 'dd if=/dev/zero bs=1M | slow'
	report_has ".pipelines[0].pipes[0] | .bytes_per_second > 0 and $2"
}

case_shows_bytes_that_go_direct() { shows_path direct=always '.direct_share > 0.5'; }

case_shows_bytes_that_go_through_the_ring() { shows_path mindirect=0 '.direct_share == 0'; }

case_sees_named_FIFOs_and_devices() {
	mkdir fifos
	mount -t bsdpipe none fifos
	mkfifo fifos/one
	flows 1 'yes >fifos/one & slow <fifos/one >/dev/bsdpipe0 & wc </dev/bsdpipe0'
	trap 'stop; umount fifos' EXIT
	report_has '.pipelines[0] | (.pipes | length) == 2 and .slowest.name == "slow"'
}

case_an_ordinary_FIFO_does_not_split_a_chain_and_has_an_estimated_rate() {
	mkfifo fifo
	flows 1 'yes | cat >fifo & slow <fifo | wc'
	options="--all --pid $group" report_has '.pipelines | length == 1 and .[0].slowest.name == "slow" and
		[.[0].pipes[] | [.kind, .path]] == [["bsdpipe", null], ["bsdpipe", null], ["linux", env.PWD + "/fifo"]]'
	# The same stream passes through all three, and only the FIFO's rate is an estimate.
	holds '.pipelines[0].pipes | map(.estimated) == [false, false, true] and
		(.[2].bytes_per_second / .[1].bytes_per_second | . > 0.7 and . < 1.4)'
	report_has '[.pipelines[].pipes[].id | type] == ["number", "number"]'
}

case_finds_the_slow_stage_on_Linuxs_pipes_with_no_module() {
	rmmod bsdpipe
	flows 1 'yes | pv -q | slow | wc' --linux
	options="--all --pid $group" report_has '.pipelines[0] | .slowest.name == "slow" and
		(.pipes | length == 3 and all(.kind == "linux" and .bytes == null and .fill == null))'
	bsdpipe top --once --pid "$group" >table
	equal "$(grep -cE '% linux +(~[0-9.]+ .?B/s +)?[0-9]+% +[0-9]+%$' table)" 3 || fail "$(<table)"
	# The slow stage's blocks grow with the page.
	local prefix=k
	((page == 4096)) || prefix='[kM]'
	grep -E "→ wc .* ~[0-9.]+ ${prefix}B/s" table
}

# An extra reader would release this writer's `open`.
case_it_opens_no_pipe_that_it_watches() {
	mkfifo held fifo
	sleeps 'sleep sleep yes' 'sleep 1000 3<>held & yes | sleep 1000 & : >fifo; touch released'
	options=--all report_has 'any(.pipelines[].pipes[]; .path == env.PWD + "/held")'
	strace -f -y -o calls -e trace=open,openat,openat2 bsdpipe top --once --interval 0.1 >/dev/null
	grep -q fdinfo/3 calls
	exits_silently 1 grep -E '= [0-9]+<(pipe:|.*/(held|fifo)>)' calls
	[[ ! -e released ]]
}

case_pid_shows_one_job() {
	flows 1 'yes | sleep 1000 & sh -c "echo \$\$ >pid; yes | slow"'
	report_has '.pipelines | length == 2'
	options="-p $(<pid)" report_has '[.pipelines[].stages[].name] | sort == ["slow", "yes"]'
	exits_saying 1 'there is no process' bsdpipe top -p 2147483647
}

case_a_command_is_started_on_bsdpipe_shown_alone_and_gives_its_status() {
	start 'yes | sleep 1000'
	exits_with 3 bsdpipe top --json --interval 3600 -- sh -c 'head -c $((16 * capacity)) /dev/zero | slow >/dev/null; exit 3'
	jq --exit-status '.pipelines | length == 1 and .[0].slowest.name == "slow" and .[0].pipes[0].bytes > 0' <<<"$output"
}

case_a_user_sees_only_their_own_processes() {
	sleeps 'sleep yes' 'yes | $as_nobody sleep 1000'
	report_has '[.pipelines[].stages[].name] | sort == ["sleep", "yes"]'
	report_has '.pipelines[0] | [.stages[].name] == ["sleep"] and .pipes[0].has_writer' $as_nobody
	contains "$($as_nobody bsdpipe top --once --interval 0.1)" '(not visible)'
}

case_control_characters_in_a_name_stay_text() {
	export name=$'a\e[2J\n) \xc2\x9b\xff'
	cp "$scratch/bin/slow" "../bin/$name"
	flows 1 'yes | "$name"'
	report_has '.pipelines[0].slowest.name == "a\u001b[2J\n) \u009b\ufffd"'
	bsdpipe top --once --interval 0.1 >table
	contains "$(<table)" 'a\u{1b}[2J\n) \u{9b}'
	exits_silently 1 grep -P '[\x00-\x1f\x7f-\x9f]' table results.json
}

case_processes_may_come_and_go() {
	start 'while :; do echo | cat | cat; done'
	for _ in {1..10}; do
		bsdpipe top --json --interval 0.1 >>reports
	done
	jq --slurp --exit-status 'length == 10' reports
}

# calls_with COUNT: how many files a report opens while a process holds that many pipes.
calls_with() (
	sleeps perl "ulimit -n 4096; perl -e 'pipe \$r[\$_], \$w[\$_] for 1..$1; sleep'"
	interval=0.1 report_has "[.pipelines[].pipes[].id] | unique | length == $1" >/dev/null
	strace --seccomp-bpf -f -o calls -e trace=openat bsdpipe top --once --interval 0.1 >table
	equal "$(grep -cE 'bsd +0 B/s' table)" "$1"
	grep -c fdinfo/ calls
)

case_a_thousand_pipes_are_all_listed_at_a_cost_in_proportion() {
	local few many
	few=$(calls_with 100) && many=$(calls_with 1000)
	((few > 200 && many <= 11 * few)) || fail "$few calls for 100 pipes, and $many for 1000"
}

case_its_own_output_is_not_a_pipeline() {
	bsdpipe run -c 'bsdpipe top --interval 0.1 -p $$ | cat' </dev/null &>table
	contains "$(<table)" 'No pipeline to show'
}

# on_terminal LINE: starts it. The screen goes to the file `screen`, and keys come from $keys.
on_terminal() {
	mkfifo keys
	exec {keys}<>keys
	in_time env --default-signal script --quiet --flush --return /dev/null <keys >screen --command "$1" &
}

# live COLUMNS: starts the live view.
live() {
	on_terminal "stty cols $1 rows 10; stty -g >before; bsdpipe top --interval 0.2; status=\$?; stty -g >after; exit \$status"
	eventually grep -qs '◀ slowest' screen
}

ends_with_the_terminal_restored() {
	wait $!
	cmp before after
	contains "$(tail -c 30 screen)" $'\e[?1049l'
}

case_the_live_view_fits_a_narrow_terminal_and_q_ends_it() {
	sleeps 'sleep yes' 'yes | sleep 1000'
	live 40
	echo -n q >&"$keys"
	ends_with_the_terminal_restored
	(($(sed 's/\x1b\[[0-9;]*H/\n/g; s/\x1b\[[0-9;?]*[a-zA-Z]//g' screen | wc --max-line-length) <= 40))
}

case_SIGTERM_ends_the_live_view_cleanly() {
	local shell
	start 'yes | sleep 1000'
	live 80
	shell=$(pgrep --parent "$(pgrep --parent "$(pgrep --parent $!)")")
	kill "$(pgrep --parent "$shell" bsdpipe)"
	ends_with_the_terminal_restored
}

case_q_ends_the_job_and_all_its_output_follows_the_view() {
	echo 'trap "seq 50001 60000 >&2; exit 3" TERM; seq 50000; sleep 1000 & : >written; wait' >job
	on_terminal 'bsdpipe top -- sh job'
	eventually test -e written
	eventually grep -q 'q ends the job' screen
	echo -n q >&"$keys"
	wait $! || echo $? >status
	equal "$(<status)" 3
	sed 's/.*\x1b\[?1049l//; s/\r$//' screen | grep -xE '[0-9]+' | cmp - <(seq 60000)
}

case_too_much_output_ends_the_view_and_not_the_job_which_Ctrl_C_then_reaches() {
	echo 'trap "echo cleaned; exit 3" INT; head -c 17M /dev/zero; : >written; while :; do sleep 0.1; done' >job
	on_terminal 'exec bsdpipe top -- sh job'
	eventually test -e written
	eventually has_every_byte
	printf '\003' >&"$keys"
	wait $! || echo $? >status
	equal "$(<status)" 3
	contains "$(tr -d '\0' <screen)" $'cleaned\r\n\r\nbsdpipe: the live view ended after 16 MiB'
}

has_every_byte() { (($(tr -cd '\0' <screen | wc -c) == 17 << 20)); }

case_a_process_that_the_job_left_behind_still_reaches_the_terminal() {
	echo '{ until [ -e ended ]; do sleep 0.1; done; echo belated; } &' >job
	on_terminal 'bsdpipe top -- sh job; : >ended; until grep -q belated screen; do sleep 0.1; done'
	wait $!
}

case_a_redirected_stream_gets_the_jobs_output_and_nothing_else() {
	echo 'echo "output $1"; echo "error $1" >&2' >job
	on_terminal 'bsdpipe top -- sh job 1 >out; bsdpipe top -- sh job 2 2>err'
	wait $!
	equal "$(cat out err)" $'output 1\nerror 2'
	equal "$(grep -oE '(output|error) [12]' screen)" $'error 1\noutput 2'
	contains "$(sed '/\x1b/,$d' screen)" 'No pipeline to show'
}

case_with_no_bsdpipes_the_JSON_is_empty() { report_has '.pipelines == []'; }

case_with_no_module_JSON_of_bsdpipes_alone_is_refused() {
	rmmod bsdpipe
	exits_saying 1 'modprobe bsdpipe' bsdpipe top --json
}

case_a_bad_interval_is_refused() {
	local interval
	for interval in 0 nan 1e99 soon; do
		exits_saying 2 'from 0.1 to 3600' bsdpipe top --interval $interval
	done
}

check_cases
