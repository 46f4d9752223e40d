#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# `bsdpipe run` with -c, --bulk, --fallback and --buffer, and its advice on a mistyped pipeline.
# shellcheck disable=SC2016 # The shells under the launcher expand their own scripts.
source "$(dirname "$0")/common.bash"

# on_terminal LINE: prints what a terminal would show.
on_terminal() { script --quiet --return --command "$1" /dev/null | tr -d '\r'; }

case_c_runs_a_line_on_bsdpipe_and_gives_its_status() {
	exits_with 3 bsdpipe run -c "$probe; exit 3"
	equal "$output" bsdpipe
}

case_c_after_the_program_is_the_programs() { equal "$(bsdpipe run bash -c 'echo ${BASH_VERSION:+bash}')" bash; }

case_c_takes_one_word() { exits_saying 2 'cannot be used with' bsdpipe run -c seq 3; }

case_a_line_in_place_of_a_program_is_told_the_cure() {
	exits_saying 127 "write: bsdpipe run -c 'echo '\\''a'\\'' | wc -l'" bsdpipe run "echo 'a' | wc -l"
	exits_saying 127 "-c 'a|\\u{1b}b'" bsdpipe run $'a|\eb'
	exits_with 127 bsdpipe run no-such-program
	[[ $output != *-c* ]]
}

case_a_terminal_is_warned_of_the_outer_shells_pipe() {
	contains "$(on_terminal 'bsdpipe run -- echo a | cat')" "standard output is Linux's pipe"
	contains "$(on_terminal 'echo a | bsdpipe run -- cat')" "standard input is Linux's pipe"
}

case_nothing_else_is_warned_of() {
	equal "$(on_terminal 'bsdpipe run -- echo a; bsdpipe run -- echo b 2>&1 | cat; bsdpipe run --linux -- echo c | cat
		bsdpipe run -c "bsdpipe run -- echo d | cat" | cat' | paste -s -d ' ')" 'a b c d'
}

case_fallback_changes_nothing_with_the_module() { equal "$(bsdpipe run --fallback -c "$probe" 2>&1)" bsdpipe; }

case_fallback_without_the_module_warns_once_and_runs_the_job() {
	rmmod bsdpipe
	exits_with 3 bsdpipe run --fallback -c "$probe; $probe; exit 3"
	[[ $output == "bsdpipe: warning: running on Linux's pipes: "*'modprobe bsdpipe'*$'\nlinux\nlinux' ]]
	equal "$(wc -l <<<"$output")" 3
	equal "$(bsdpipe run --fallback -- echo ran 2>/dev/full)" ran
}

case_bulk_conflicts_with_linux() { exits_saying 2 'cannot be used with' bsdpipe run --bulk --linux -- true; }

case_bulk_with_fallback_runs_the_job_without_the_module() {
	rmmod bsdpipe
	exits_saying 125 'modprobe bsdpipe' bsdpipe run --bulk -- true
	exits_with 0 bsdpipe run --bulk --fallback -c "$probe"
	[[ $output == "bsdpipe: warning: running on Linux's pipes: "*$'\nlinux' ]]
}

case_bulk_reaches_popen_and_F_GETPIPE_SZ_says_so() {
	equal "$(bsdpipe run --bulk -- python3 -Sc 'import ctypes, fcntl
libc = ctypes.CDLL(None); libc.popen.restype = ctypes.c_void_p
print(fcntl.fcntl(libc.fileno(ctypes.c_void_p(libc.popen(b":", b"r"))), fcntl.F_GETPIPE_SZ))')" 1048576
}

# calls_of CALL COMMAND...: how many times `sed` makes that call on its pipes, for 256 KiB that are all there to read.
calls_of() {
	"${@:2}" python3 -Sc 'import fcntl, os, sys
(source, feed), (_, sink) = os.pipe(), os.pipe()
for end in feed, sink: fcntl.fcntl(end, fcntl.F_SETPIPE_SZ, 1 << 20)
os.write(feed, b"fifteen letters\n" * 16384); os.dup2(source, 0); os.dup2(sink, 1); os.set_inheritable(_, True)
os.execvp("strace", "strace -o calls -e trace=read,write sed -e p -n".split())'
	grep -c "^$1([01]," calls
}

# glibc's own choice: the block size, up to BUFSIZ.
stdio_buffer=$((page < 8192 ? page : 8192))

case_buffer_makes_stdios_calls_on_pipes_larger() {
	equal "$(calls_of write bsdpipe run --)" $((262144 / stdio_buffer))
	equal "$(calls_of write bsdpipe run --buffer 64K --)" 4
	equal "$(grep -c '^read(0,' calls)" 5
}

case_buffer_leaves_files_and_stdbufs_choice_alone() {
	bsdpipe run --buffer 1M -c 'echo a | strace -o calls -e trace=read,write stdbuf -i 1000 sed p >file; '"$probe" >kind
	equal "$(<kind)" bsdpipe
	grep -E '^read\(0, "a\\n", 1000\)' calls
	seq 10000 >file
	bsdpipe run --buffer 1M -- strace -o calls -e trace=write sed '' file >copy
	equal "$(grep -c '^write(1,' calls)" $(($(wc -c <file) / stdio_buffer + 1))
}

case_a_bad_buffer_size_is_refused() {
	local size
	for size in 0 65M 64X ''; do exits_saying 2 'from 1 to 64M' bsdpipe run --buffer="$size" -- true; done
}

check_cases
