#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Runs every kind of `bsdpipe bench` work very briefly. It checks what is reported, never how fast.
# shellcheck disable=SC2016 # jq expands its own variables.
source "$(dirname "$0")/results.bash"

brief() { bsdpipe bench --rounds 1 --time 1ms --output . "$@" >table; }

all_are_timed() {
	holds 'all(.cells[].series[].metrics; .rate[0] > 0 and .cpu_ns[0] > 0)'
	holds 'all(.cells[].series[]; (.role == "subject") == (.metrics | has("direct_share")))'
}

case_every_load_runs_on_every_peer_and_way() {
	brief --placement two --size 4K --all-peers --way pair,bulk,fifo,device --gap 50 \
		--work stream,computing,round-trip,request,wait-data,wait-room,wait-answer \
		--work short-reads,long-reads,epoll,many-writers,sendfile,splice,relay,trickle,call
	all_are_timed
	holds '.cells | length == 16 and all([.series[] | select(.role == "subject")] | length == 4)'
	holds '[.cells[0].series[].peer] == ["bsdpipe", "bsdpipe-bulk", "bsdpipe-fifo", "bsdpipe-device",
		"pipe", "pipe-1m", "fifo", "socket", "vmsplice", "call-and-copy"]'
	holds '[.cells[2, 3].series[]] | all(.metrics | 0 < .median_ns[0] and .median_ns[0] <= .p99_ns[0])'
	holds '.cells[-1].series[-1].peer == "null-zero"'
}

case_the_default_and_bulk_are_judged_side_by_side() {
	brief --targets --work stream --size 64K,65K --placement one --peers pipe
	holds '[.cells[] | .floor, [.series[].targets[]?.bound]] == [1.6, [1.6, 3.5]]'
	grep -E '^stream +64 KiB +one +speed +[0-9.]+x +>= 1.60 +[0-9.]+x +>= 3.50' table
	grep -E '^stream +64 KiB +one +bsdpipe-bulk .* 3.5 +[0-9]+% ' table
	grep -E '^Targets met: [0-2] of 2' table
}

# The pace is kept by the clock, so no machine can beat it.
case_paced_work_keeps_its_gap_and_counts_the_waiter_apart() {
	bsdpipe bench --work wait-data,wait-room,wait-answer --gap 20,1000 --rounds 1 --time 20ms --output . >table
	holds '[.cells[].gap_us] == [20, 1000, 20, 1000, 20, 1000]'
	holds 'all(.cells[].series[].metrics; 0 < .waiter_cpu_ns[0] and .waiter_cpu_ns[0] < .cpu_ns[0])'
	holds 'all(.cells[] | select(.work != "wait-data"); .gap_us as $gap | all(.series[]; .metrics.rate[0] * $gap <= 1e6))'
	grep -E "^wait-room +4 KiB +1000 µs +two +waiter's CPU .*<= 1.10" table
	jq '.cells[0].gap_us = 21' results.json >other.json
	bsdpipe bench compare . other.json | grep 'only one run: 4'
}

copies='[.cells[].series[0].metrics | .copies_in + .copies_between + .copies_out]'

# runs_beside_both_sizes_of_pipe WORK...
runs_beside_both_sizes_of_pipe() {
	local work
	# One byte more than 128 KiB, so that buffers share pages and the file ends within a call.
	brief --placement two --size 131073 "${@/#/--work=}"
	all_are_timed
	holds ".cells | length == $#"' and all([.series[].peer] == ["bsdpipe", "bsdpipe-bulk", "pipe", "pipe-1m"])'
	for work; do grep -E "^$work .* two +bsdpipe-bulk( +[0-9.]+x){2}( +[01][.][0-9]{2}){2}$" table; done
}

case_pages_are_spliced_beside_both_sizes_of_pipe() { runs_beside_both_sizes_of_pipe splice-null vmsplice; }

case_huge_pages_are_spliced_and_copied_only_as_the_option_says() {
	[[ -d /sys/kernel/mm/transparent_hugepage ]] || skip 'this kernel has no huge pages'
	runs_beside_both_sizes_of_pipe vmsplice-huge
	set_parameters mindirect=0
	brief --placement one --peers pipe --work vmsplice-huge --splice copy
	holds "$copies == [[1, 0]]"
	brief --placement one --peers pipe --work vmsplice-huge --splice refer
	holds "$copies == [[0, 0]]"
}

case_the_copies_follow_the_splice_option() {
	local cells=(--placement one --peers pipe --way pair --work 'splice-null,vmsplice,relay')
	set_parameters mindirect=0
	brief "${cells[@]}" --splice copy
	holds '.parameters.splice == "copy"'
	holds "$copies == [[1, 0], [1, 1], [1, 0, 1]]"
	brief "${cells[@]}" --splice refer
	holds '.parameters.splice == "refer"'
	holds "$copies == [[0, 0], [0, 1], [1, 0, 1]]"
	equal "$(<"$parameters/splice")" auto
}

case_odd_and_extreme_sizes_run_in_every_placement() {
	brief --size 1,4097,4M
	all_are_timed
	holds '[.cells[] | [.placement, .size]] == ([["two", "one", "unpinned"], [1, 4097, 4194304]] | [combinations])'
}

case_a_crowd_is_left_out_only_on_the_devices() {
	brief --work crowd --placement unpinned --way pair,device
	all_are_timed
	holds '[.cells[].series[].peer] == ["bsdpipe", "pipe"]'
	grep 'Left out: crowd on devices' table
}

case_limits_and_memory_are_measured() {
	brief --work memcpy,null-call,memory --size 4K
	holds '.cells[:2] | all(.series[0] | .role == "limit" and .metrics.rate[0] > 0)'
	holds '[.cells[2].series[].metrics.kernel_bytes[0]] | length == 2 and 0 <= .[0] and .[0] < 65536 and .[1] > 0'
}

case_every_real_pipeline_runs_under_takeover_and_stage_by_stage() {
	brief --work cat,seq,cut,tr,tar,lz4,unzstd,cmp,fifo,mbuffer,samtools,ffmpeg,text,make,loop,pv,uutils
	all_are_timed
	holds '.cells | length == 17 and all(.[].series[]; .metrics.start_ns[0] > 0)'
	holds '.parameters.takeover == "launched" and all(.cells[]; [.series[0, 1].metrics.takeover] == [[1], [1]])'
	holds '[.cells[] | [.series[] | select(.role == "limit")] | length] ==
		[2, 2, 2, 3, 2, 2, 2, 3, 2, 3, 3, 2, 5, 0, 0, 3, 3]'
	grep -E '^cat +unpinned +bsdpipe-bulk +takeover +[0-9.]+x +(1:cat text|2:cksum)( +[0-9.]+x){2}$' table
	grep 'with the launcher' table
	equal "$(<"$parameters/takeover")" off
}

case_without_takeover_real_pipelines_have_the_library() {
	brief --work cmp,fifo --keep-takeover
	holds '.parameters.takeover == "off" and [.cells[] | .work, .series[0].metrics.takeover] == ["cmp", [0]]'
	grep 'Left out: fifo, which needs takeover' table
	# shellcheck disable=SC2086 # It is a command with its options.
	refuses 'turning it on takes root' $as_nobody bsdpipe bench --work fifo
}

# Each stands in for a program, and misbehaves only on a pipe.
case_a_real_pipeline_that_goes_wrong_is_refused() {
	local run=(env PATH="$PWD:$PATH" bsdpipe bench --rounds 1 --time 1ms --keep-takeover --work)
	printf '#!/bin/sh\n%s\n' '/bin/cksum; [ -f /dev/stdin ] || echo more' >./cksum
	printf '#!/bin/sh\n%s\n' '[ -f "$2" ] || { /bin/cat "$1" >/dev/null; read -r line <"$2"; }' >./cmp
	chmod +x cksum cmp
	refuses 'the output is not that of the first run' "${run[@]}" cat
	refuses 'the last pipe delivered' "${run[@]}" cmp
}

case_the_direct_share_follows_the_path() {
	local cell=(--size 1M --placement two --peers pipe)
	set_parameters mindirect=0
	brief "${cell[@]}"
	holds '.parameters.mindirect == "0" and .cells[0].series[0].metrics.direct_share == [0]'
	set_parameters mindirect=8192 direct=always loan_ms=10000
	brief "${cell[@]}"
	holds '.cells[0].series[0].metrics.direct_share[0] > 0.5'
}

case_saved_results_are_shown_drawn_and_compared() {
	bsdpipe bench --size 512 --placement one --peers pipe --rounds 6 --time 1ms --output . >table
	holds '.version == 1 and all(.cells[].series[].metrics[]; length == 6)'
	holds ".machine.environment == \"$(sed 's/.*bsdpipe_vm=\([a-z]*\).*/\1/' /proc/cmdline)\""
	holds ".module == \"$(</sys/module/bsdpipe/version)\" and .module == .release"
	holds '.machine | .emulated == (.environment != "kvm")'
	grep -E '^stream +512 B +one .*x +[0-9.]+ to [0-9.]+ ' table
	reopens stream-one.svg
	bsdpipe bench show results.json --markdown | grep '^| stream '
	bsdpipe bench compare results.json results.json | grep '0 changed, 4 within noise'
}

case_one_cpu_leaves_out_the_other_placements() {
	taskset -c 0 bsdpipe bench --size 64 --rounds 1 --time 1ms --output . >table
	holds '[.cells[].placement] == ["one"]'
	grep 'only one CPU' table
}

case_an_interrupt_keeps_the_finished_cells() {
	mkfifo progress
	bsdpipe bench --size "$(seq -s , 1000)" --rounds 1 --time 100ms --output . 2>progress &
	exec 3<progress
	read -r _ <&3
	kill -TERM $!
	grep interrupted <&3
	if wait $!; then fail 'it did not notice SIGTERM'; fi
	holds '(.cells | length > 0) and (.notes[-1] | contains("ended early"))'
}

case_bad_input_gets_a_clear_message() {
	refuses 'give a size from 1 to 64M' bsdpipe bench --size 0
	refuses 'possible values: two, one, unpinned' bsdpipe bench --placement three
	refuses '0 is not in 1..=10000' bsdpipe bench --gap 0
	refuses 'CPU 999 is not available' bsdpipe bench --cpus 0,999
	refuses 'cannot write in the folder /proc/none' bsdpipe bench --output /proc/none
	refuses 'possible values: copy, refer' bsdpipe bench --splice share
	# shellcheck disable=SC2086 # It is a command with its options.
	refuses 'takes root; run it with sudo' $as_nobody bsdpipe bench --splice refer
	echo '{"format": "bsdpipe-bench", "vers' >cut.json
	refuses 'cut.json: the file is damaged' bsdpipe bench show cut.json
	truncate -s 257M cut.json
	refuses 'cut.json: this is not a results file, which is JSON within a limit of 256 MiB' bsdpipe bench compare cut.json .
	refuses '/dev/zero: this is not a results file' bsdpipe bench show /dev/zero
	exec 3<>/dev/bsdpipe0
	refuses '/dev/bsdpipe0 is in use' bsdpipe bench --way device
}

check_cases
