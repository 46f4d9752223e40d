#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# `bsdpipe try`. The verdicts on speed have unit tests, so that nothing here depends on how long a job takes.
# shellcheck disable=SC2016 # The job's shell expands its own variables.
source "$(dirname "$0")/results.bash"

once=(bsdpipe try --runs 1 --warmup 0)

# tries STATUS OPTION...: unless those say otherwise, one run on each kind.
tries() {
	local status=0
	"${once[@]}" --json "${@:2}" >results.json || status=$?
	equal $status "$1"
}

# A job that adds its kind of pipe to the file `kinds`, by that pipe's own fdinfo.
notes_kind='echo x | { read -r _; case $(grep ^bsdpipe_bulk /proc/self/fdinfo/0 >bulk; read -r _ n <bulk; echo $n) in
	0) echo default ;; 1) echo bulk ;; *) echo linux ;; esac >>kinds; }'

# runs_on_each_kind SOURCE [COMMAND...]: under that command, if one is given.
runs_on_each_kind() {
	rm -f kinds
	"${@:2}" "${once[@]}" --json -c "$notes_kind" >results.json
	equal "$(xargs <kinds)" 'linux default bulk'
	holds ".pipes_from == \"$1\""' and .verdict == "too_few_runs" and .bound == null'
	# The command substitution makes the second pipe, and the job's output takes none.
	holds '[.kinds[] | [.kind, .bsdpipes.pipes, .bsdpipes.bulk_pipes, .bsdpipes.bytes]] ==
		[["linux", 0, 0, 0], ["default", 2, 0, 4], ["bulk", 2, 2, 4]]'
}

case_the_library_gives_each_kind_while_takeover_is_off() {
	runs_on_each_kind library
	runs_on_each_kind library bsdpipe run --bulk --
	chmod 777 .
	rm bulk
	# shellcheck disable=SC2086 # It is a command with its options.
	runs_on_each_kind library $as_nobody
	equal "$(<"$parameters/takeover")" off
}

case_takeover_gives_each_kind_in_every_mode() {
	set_parameters takeover=launched
	runs_on_each_kind takeover
	set_parameters takeover=all
	runs_on_each_kind takeover
	runs_on_each_kind takeover bsdpipe run --linux --
}

case_a_cgroup_rule_changes_nothing() {
	local kind
	for kind in linux bulk; do
		set_parameters takeover=launched cgroups=/=$kind
		runs_on_each_kind takeover
	done
}

case_the_kinds_take_turns_after_a_warning_and_a_warm_up() {
	set_parameters takeover=launched
	bsdpipe try --runs 6 --prepare 'echo prepare >>kinds' -c "$notes_kind; echo ok" >table 2>progress
	contains "$(head -n 1 progress)" 'The job will run 21 times'
	equal "$(head -n 12 kinds | xargs)" "$(printf 'prepare %s\n' linux default bulk default bulk linux | xargs)"
	equal "$(sort kinds | uniq -c | xargs)" '7 bulk 7 default 7 linux 21 prepare'
	grep '^Timed runs: 6' table
	equal "$(grep -cE '^(default|bulk)( +[0-9.]+[ µmsx]+ \([^)]+ to [^)]+\)){4}$' table)" 2
	grep 'Every run printed the same 3 bytes' table
	tail -n 2 table | grep -E '^(Use |Keep Linux|No difference)'
}

case_a_job_that_had_no_bsdpipes_gets_no_verdict() {
	"${once[@]}" -c 'echo no pipe' | grep 'The job sent nothing through a bsdpipe'
	# The library does not reach a program that drops it.
	tries 0 -c 'LD_PRELOAD= sh -c "echo x | cat"'
	holds '.verdict == "no_bsdpipes" and .command == null and any(.notes[]; contains("preload library"))'
	tries 0 -c 'bsdpipe run -c "echo x | cat"'
	holds '.verdict == "own_bsdpipes"'
}

case_a_result_that_depends_on_the_kind_fails() {
	tries 1 --warmup 1 -c "$probe"
	holds '[.verdict, .output, .status] == ["differs", "differs", "same"] and (.command | contains("--linux"))'
	exits_saying 1 $'On bulk pipes it ended with exit status: 3, and on Linux\'s with exit status: 0.\n  bad\\u{1b}' \
		"${once[@]}" -c "$notes_kind"'; ! grep -qx bulk kinds || { printf "bad\033" >&2; exit 3; }'
}

case_output_that_varies_on_Linux_too_is_reported_as_that() {
	tries 0 --runs 2 -c 'echo $$ | cat'
	holds '[.verdict, .output, .status] == ["too_few_runs", "varies", "same"]'
	holds 'all(.kinds[].seconds; (.runs | length) == 2 and .median > 0 and .interval == null)'
}

case_output_is_compared_to_its_end_in_little_memory() {
	ulimit -d 16384
	tries 1 -c "head -c 24M /dev/zero; { $probe; } | head -c 1"
	holds '.output == "differs" and any(.notes[]; contains("So much output"))'
}

case_a_failing_job_stops_at_once_unless_that_is_ignored() {
	local job='echo x | cat >>runs; echo why >&2; exit 7'
	exits_saying 1 $'(exit status: 7); mend it, reset its files with --prepare, or add --ignore-failure\n  why' \
		bsdpipe try -c "$job"
	exits_saying 1 $'--prepare failed (exit status: 2)\n  because' bsdpipe try -p 'echo because >&2; exit 2' -c "$job"
	equal "$(wc -l <runs)" 1
	exits_saying 0 'Every run ended with exit status: 7' "${once[@]}" --ignore-failure -c "$job"
}

case_standard_input_is_left_unread() {
	echo kept >input
	exec <input
	exits_saying 0 'It gets no standard input' "${once[@]}" -c 'cat | cat'
	contains "$output" 'The job printed nothing'
	equal "$(cat)" kept
}

case_an_interrupt_keeps_the_finished_rounds() {
	local status=0
	# The fifth run signals the whole group, as a terminal does.
	setsid --wait bsdpipe try --json --warmup 0 -c 'echo x | cat >>runs; [ $(wc -l <runs) -lt 5 ] || kill -INT 0' \
		>results.json || status=$?
	equal "$status $(wc -l <runs)" '130 5'
	holds '.interrupted and .status == "same" and [.kinds[].seconds.runs | length] == [1, 1, 1]'
}

case_without_the_module_it_gives_a_bound() {
	eventually rmmod bsdpipe
	tries 0 --runs 2 -c "$notes_kind"
	equal "$(xargs <kinds)" 'linux linux'
	holds '.verdict == "bound" and [.kinds[].kind] == ["linux"] and any(.notes[]; contains("modprobe bsdpipe"))'
	holds 'all(.bound.time, .bound.cpu; 0 <= . and . <= 1)'
	"${once[@]}" -c 'echo x | cat' | tail -n 1 | grep -E '^No pipe could save more than about [0-9]+% '
}

case_bad_input_gets_a_clear_message() {
	refuses 'the line is empty' bsdpipe try -c ' '
	refuses '0 is not in 1..=1000' bsdpipe try --runs 0 -c :
	refuses 'set TMPDIR to a writable folder' env TMPDIR=/none bsdpipe try -c :
}

check_cases
