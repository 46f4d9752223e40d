#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# `bsdpipe run`, `doctor` and `bench` in each mode of takeover. The cases are grouped by mode, as switching takes seconds.
# shellcheck disable=SC2016,SC2086 # Other shells expand the scripts, and as_nobody is several words.
source "$(dirname "$0")/results.bash"

# `kind [FIFO]` prints who made the pipe that it gets: linux, preload or takeover. It runs no other program.
install -m 755 /dev/stdin "$scratch/bin/kind" <<'END'
#!/bin/sh
name() {
	kind=linux
	while read -r key value; do
		case $key$value in
		bsdpipe_takeover:0) kind=preload ;;
		bsdpipe_takeover:1) kind=takeover ;;
		esac
	done </proc/self/fdinfo/3
	echo $kind
}
if [ $# = 1 ]; then name 3<>"$1"; else : | name 3<&0; fi
END

# `sizes [FIFO]` prints the capacity, the bulk counter and the block size of the pipe that it gets.
install -m 755 /dev/stdin "$scratch/bin/sizes" <<'END'
#!/bin/sh
show() { echo $(sed -En 's/^bsdpipe_(capacity|bulk):/\1/p' /proc/self/fdinfo/3 | sort -r) block $(stat -L -c %o /dev/fd/3); }
if [ $# = 1 ]; then show 3<>"$1"; else : | show 3<&0; fi
END
bulk='capacity 1048576 bulk 1 block 65536' ordinary="capacity $capacity bulk 0 block $page"

library=$(bsdpipe library)

gives() { equal "$("${@:2}" 2>&1)" "$1"; }

# As a container's seccomp filter does.
without_personality() { strace -o /dev/null -e trace=personality -e inject=personality:error=EPERM "$@"; }

# relays KIND COMMAND...: the command, which ends in a build of relay.c, moves a file through that kind of pipe.
relays() {
	"${@:2}" "$module" copy >fdinfo
	cmp "$module" copy
	case $1 in
	linux) equal "$(grep -c -e ^pos: -e ^bsdpipe_ fdinfo)" 1 ;;
	takeover) equal "$(grep -cxE "bsdpipe_(takeover:.1|ring_bytes:.$(stat -c %s copy))" fdinfo)" 2 ;;
	esac
}

linux_gives_Linux_pipes() {
	mkfifo fifo
	gives $'linux\nlinux' bsdpipe run --linux -- sh -c 'kind; kind fifo'
	gives linux bsdpipe run -- bsdpipe run --linux -- kind
	LD_PRELOAD=$library gives linux bsdpipe run --linux -- kind
}

an_inner_launcher_undoes_linux() {
	local kind=takeover
	[[ $mode != off ]] || kind=preload
	gives $kind bsdpipe run --linux -- bsdpipe run -- kind
}

only_bulk_gives_bulk_pipes() {
	gives "$ordinary" bsdpipe run -- sizes
	gives "$bulk" $as_nobody bsdpipe run --bulk -c sizes
	gives "$bulk" bsdpipe run --linux -- bsdpipe run --bulk --fallback --buffer 64K --report=json --report-file results.json sizes
	holds '.bulk_pipes > 0 and .bulk_pipes == ([.pipes[].count] | add)'
}

an_inner_launcher_undoes_bulk() {
	gives "$ordinary" bsdpipe run --bulk -- bsdpipe run -- sizes
	gives linux bsdpipe run --bulk -- bsdpipe run --linux -- kind
}

the_library_gives_bulk_pipes_where_the_mark_is_denied() {
	gives $'preload\n'"$bulk" without_personality bsdpipe run --bulk -c 'kind; sizes'
}

the_doctor_shows_the_mode() {
	exits_with 0 $as_nobody bsdpipe run --linux -- bsdpipe doctor
	contains "$output" $'moved data on bsdpipe\n'"mode   takeover=$mode: "
}

# check_mode MODE: checks what holds in every mode, and the cases that have been defined since the last call.
check_mode() {
	local suite="$suite, $1" mode=$1 defaults=("${defaults[@]/#takeover=*/takeover=$1}")
	check "--linux gives Linux's pipes" linux_gives_Linux_pipes
	check 'an inner launcher undoes --linux' an_inner_launcher_undoes_linux
	check 'only --bulk gives bulk pipes' only_bulk_gives_bulk_pipes
	check 'an inner launcher undoes --bulk' an_inner_launcher_undoes_bulk
	check 'the library gives bulk pipes where the mark is denied' the_library_gives_bulk_pipes_where_the_mark_is_denied
	check 'the doctor shows the mode' the_doctor_shows_the_mode
	check_cases
}

case_the_personality_stays_as_it_was() { gives 00040000 setarch -R bsdpipe run -- cat /proc/self/personality; }

case_calls_on_an_inherited_bsdpipe_are_translated_under_linux() {
	gives "linux $capacity" bsdpipe run -- sh -c ': | bsdpipe run --linux -- python3 -Sc "import fcntl
print(\"$(bsdpipe run --linux -- kind)\", fcntl.fcntl(0, fcntl.F_GETPIPE_SZ))"'
}

case_linux_drops_the_library_if_it_cannot_mark() {
	gives linux without_personality bsdpipe run -- bsdpipe run --linux -- kind
}

case_linux_needs_no_module() {
	rmmod bsdpipe
	LD_PRELOAD=$library gives linux bsdpipe run --linux -- kind
	exits_saying 1 'mode   no takeover: the module is not loaded' bsdpipe doctor
}

check_mode off

case_only_a_marked_shell_gets_bsdpipes() {
	mkfifo fifo
	gives $'linux\nlinux' sh -c 'kind; kind fifo'
	gives $'takeover\ntakeover' bsdpipe run -- sh -c 'kind; kind fifo'
}

case_the_rest_of_the_personality_stays() {
	gives 10040000 setarch -R bsdpipe run --linux -- bsdpipe run -- cat /proc/self/personality
	gives 20040000 setarch -R bsdpipe run -- bsdpipe run --linux -- cat /proc/self/personality
}

case_bulk_is_a_mark_and_reaches_FIFOs() {
	mkfifo fifo
	gives 50040000 setarch -R bsdpipe run --bulk -- cat /proc/self/personality
	gives "PATH=$PATH" env -i PATH="$PATH" bsdpipe run --bulk -- env
	contains "$(bsdpipe run --bulk -- sizes fifo)" 'capacity 1048576 bulk 1'
}

case_nothing_is_preloaded_but_the_users_own() {
	gives "PATH=$PATH" env -i PATH="$PATH" LD_PRELOAD="$library" bsdpipe run -- env
	LD_PRELOAD=$witness:$library gives "$witness" bsdpipe run -- printenv LD_PRELOAD
}

case_the_mark_outlasts_an_empty_environment() { gives takeover bsdpipe run -- env -i "$scratch/bin/kind"; }

case_the_mark_outlasts_a_setuid_program() {
	install -m 4755 /usr/bin/dash setuid-sh
	gives $'0\ntakeover' $as_nobody bsdpipe run -- ./setuid-sh -p -c 'id -u; . kind'
}

case_the_mark_outlasts_chroot() {
	mkdir proc
	cp "$build/bin/static-relay" .
	echo text >from
	unshare --mount-proc="$PWD/proc" bsdpipe run -- chroot . /static-relay from to >fdinfo
	grep -x 'bsdpipe_takeover:.1' fdinfo
	cmp from to
}

case_the_mark_outlasts_new_namespaces_with_their_own_dev() {
	gives takeover $as_nobody bsdpipe run -- unshare --map-root-user --pid --fork --mount-proc \
		sh -ec 'mount -t tmpfs none /dev; kind'
}

case_the_launcher_needs_neither_dev_nor_sys() {
	gives $'takeover\ntakeover' unshare --mount sh -ec \
		'mount -t tmpfs none /dev; bsdpipe run -- kind; mount -t tmpfs none /sys; bsdpipe run -- kind'
}

case_the_library_stands_in_where_the_mark_is_denied() { gives preload without_personality bsdpipe run -- kind; }

case_with_neither_mark_nor_device_it_points_to_a_rule() {
	exits_saying 125 'bsdpipe rule UNIT-OR-PATH default' without_personality unshare --mount sh -c \
		'mount -t tmpfs none /dev; exec bsdpipe run -- true'
}

case_a_static_program_splices_on_bsdpipe() {
	relays linux static-relay
	relays takeover bsdpipe run -- static-relay
}

case_a_program_with_AddressSanitizer_starts() { relays takeover bsdpipe run -- sanitized-relay; }

case_makes_jobserver_passes_its_tokens_through_bsdpipe() {
	printf '%s\n' 'all: a b c; @cd /proc/$$PPID && cat fdinfo/$$(find fd -lname "*/GMfifo*" -printf %f -quit)' \
		'a b c: ; @sleep 0.1' >Makefile
	bsdpipe run -- make -j 2 --jobserver-style=fifo >fdinfo
	grep -x 'bsdpipe_takeover:.1' fdinfo
	grep -x 'bsdpipe_ring_bytes:.[1-9][0-9]*' fdinfo
}

case_a_program_with_no_environment_resizes_an_inherited_end() {
	bsdpipe run -- sh -c 'env -i python3 -Sc "import fcntl; print(fcntl.fcntl(1, fcntl.F_SETPIPE_SZ, 1<<20))" |
		cat - /proc/self/fdinfo/0' >seen
	equal "$(grep -cxE '1048576|bsdpipe_capacity:.1048576|bsdpipe_takeover:.1' seen)" 3
}

case_the_report_and_the_buffer_leave_the_pipes_to_takeover() {
	bsdpipe run --buffer 64K --report=json -c 'kind; strace -o calls seq -f %.0f 20000 | wc -l' >seen 2>results.json
	equal "$(<seen)" $'takeover\n20000'
	equal "$(grep -c '^write(1,' calls)" 2
	holds '.way == "takeover" and .pipes[0].bytes.total == 108894'
}

case_the_report_preloads_nothing_and_knows_a_cleared_mark() {
	bsdpipe run --report=json --report-file results.json -c 'echo "[$LD_PRELOAD]"
		setarch -R perl -e "pipe R, W; mkdir q(ready); sleep" & echo $! >pid; until [ -e ready ]; do sleep 0.1; done' >seen
	kill "$(<pid)"
	equal "$(<seen)" '[]'
	holds '[.fallbacks[].cause] == ["unmarked"]'
}

# As in a program that was started before the switch.
case_the_library_sees_what_it_does_on_Linux() {
	local name
	for name in fcntl_gets_and_sets_the_size calls_are_the_same_in_a_process_with_threads \
		calls_through_syscall_are_translated other_descriptors_fail_as_before; do
		"$build/tests/preload" --case $name linux >expected
		LD_PRELOAD=$library "$build/tests/preload" --case $name bsdpipe | diff expected -
	done
}

# FUSE takes a bad reply out of the pipe and then gives EINVAL, so a second try would wait for ever.
case_the_library_does_not_repeat_a_splice_that_reached_the_module() {
	mkdir mount
	LD_PRELOAD=$library exits_saying 1 'Invalid argument' in_time unshare --mount sh -ec 'exec 3<>/dev/fuse
		mount -i -t fuse -o fd=3,rootmode=40000,user_id=0,group_id=0 none mount
		exec python3 -Sc "import os; r, w = os.pipe(); os.write(w, bytes(16))
print(open(f\"/proc/self/fdinfo/{r}\").read()); os.splice(r, 3, 16)"'
	contains "$output" $'bsdpipe_takeover:\t0'
}

check_mode launched

case_every_shell_gets_bsdpipes() {
	mkfifo fifo
	gives $'takeover\ntakeover' sh -c 'kind; kind fifo'
}

case_linux_fails_if_it_cannot_mark() {
	exits_saying 125 'needs personality(2), which a seccomp filter denies' without_personality bsdpipe run --linux -- touch ran
	contains "$output" 'bsdpipe rule UNIT-OR-PATH linux'
	[[ ! -e ran ]]
}

case_a_mark_wins_over_a_rule_and_a_rule_serves_where_the_mark_is_denied() {
	trap 'set_parameters cgroups=' EXIT
	set_parameters cgroups=/=linux
	gives linux kind
	gives takeover bsdpipe run -- kind
	gives linux without_personality bsdpipe run --linux -- kind
	set_parameters cgroups=/=bulk
	gives "$ordinary" bsdpipe run -- sizes
	gives linux bsdpipe run --linux -- kind
}

case_bulk_fails_with_neither_mark_nor_device_unless_it_may_fall_back() {
	local sandbox=(without_personality unshare --mount sh -c 'mount --bind /dev/null /dev/bsdpipe-control
		mount -o remount,bind,nodev /dev/bsdpipe-control; exec "$@"' sh)
	exits_saying 125 '--bulk needs personality(2)' "${sandbox[@]}" bsdpipe run --bulk -- sizes
	exits_saying 0 'warning: --bulk needs personality(2)' "${sandbox[@]}" bsdpipe run --bulk --fallback -- sizes
	contains "$output" "$ordinary"
}

# The benchmark itself fails on a Linux peer that has counters, as the next case shows.
case_the_benchmark_has_Linux_peers_even_under_the_library() {
	LD_PRELOAD=$library bsdpipe bench --rounds 1 --time 1ms --output . --placement one --size 4K \
		--work stream,loop --peers pipe,pipe-1m,fifo >table
	holds '.parameters.takeover == "all"'
	holds '[.cells[] | [.series[].peer]] ==
		[["bsdpipe", "bsdpipe-bulk", "pipe", "pipe-1m", "fifo", "call-and-copy"], ["bsdpipe", "bsdpipe-bulk", "pipe"]]'
	holds 'all(.cells[].series[]; (.role == "subject") == (.metrics | has("direct_share")))'
}

case_the_benchmark_refuses_a_peer_that_is_not_Linuxs() {
	refuses 'the peer pipe got a bsdpipe' without_personality bsdpipe bench --size 4K --peers pipe
}

check_mode all
