#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# `bsdpipe run`: what the command inherits, where the library comes from, and how it fails.
# shellcheck disable=SC2016 # The shells under the launcher expand their own scripts.
source "$(dirname "$0")/common.bash"

case_only_the_launcher_gives_bsdpipes() {
	equal "$(sh -c "$probe")" linux
	equal "$(bsdpipe run -- sh -c "$probe")" bsdpipe
}

case_arguments_arrive_as_typed() {
	equal "$(bsdpipe run printf '[%s]' --help '' -- $'\xff a')" $'[--help][][--][\xff a]'
}

case_only_LD_PRELOAD_changes_in_the_environment() {
	equal "$(env -i PATH="$PATH" A=b bsdpipe run -- env)" "PATH=$PATH"$'\nA=b\n'"LD_PRELOAD=$(bsdpipe library)"
}

case_the_exit_status_is_the_commands() {
	exits_with 0 bsdpipe run -- true
	exits_with 42 bsdpipe run -- sh -c 'exit 42'
}

case_the_command_is_the_launchers_process_and_gets_its_signals() {
	bsdpipe run -- sh -c 'echo $$ >pid; exec sleep 1000' &
	eventually test -s pid
	equal "$(<pid)" $!
	kill -USR1 $!
	if wait $!; then false; else equal "$(kill -l $?)" USR1; fi
}

# same_signals ENV_OPTION...
same_signals() {
	local show=(grep -E '^Sig(Blk|Ign)' /proc/self/status)
	equal "$(env "$@" bsdpipe run -- "${show[@]}")" "$(env "$@" "${show[@]}")"
}

case_default_signals_stay_default() { same_signals --default-signal; }

case_ignored_signals_stay_ignored() { same_signals --ignore-signal=PIPE,INT,SEGV,CHLD; }

case_blocked_signals_stay_blocked() { same_signals --block-signal=PIPE,TERM,USR2; }

case_a_writer_with_no_reader_dies_of_SIGPIPE() {
	equal "$(env --default-signal bsdpipe run -- bash -c 'yes | head -n 1; echo "${PIPESTATUS[0]}"')" $'y\n141'
}

case_open_descriptors_stay_open_and_closed_ones_closed() {
	local list='for fd in 0 1 2 3 4 5 6 7; do [ ! -e /proc/$$/fd/$fd ] || open="$open $fd"; done; echo $open >&7'
	equal "$(bsdpipe run -- sh -c "$list" 7>&1 <&- 2>&- 3<&- 4<&- 5<&- 6<&-)" '1 7'
}

case_the_command_keeps_the_terminal() {
	echo 'test -t 0 && test -t 1 && : </dev/tty && ps -o stat= -p $$' >on-terminal
	contains "$(script --quiet --return --command 'bsdpipe run -- sh on-terminal' /dev/null)" +
}

case_the_users_preloaded_library_stays_and_sees_the_calls() {
	equal "$(LD_PRELOAD=$witness bsdpipe run -- printenv LD_PRELOAD)" "$witness:$(bsdpipe library)"
	WITNESS_LOG=seen LD_PRELOAD=$witness bsdpipe run -- sh -c ': | :'
	contains "$(<seen)" 'made bsdpipe'
}

case_a_library_preloaded_later_still_sees_the_calls_passed_on() {
	WITNESS_LOG=seen-later bsdpipe run -- \
		sh -c 'echo x | LD_PRELOAD=$LD_PRELOAD:$witness sha256sum /dev/fd/3 3<&0 </dev/null'
	contains "$(<seen-later)" carried
}

case_nested_launchers_load_one_library() {
	equal "$(bsdpipe run -- bsdpipe run -- sh -c 'echo $LD_PRELOAD; '"$probe")" "$(bsdpipe library)"$'\nbsdpipe'
}

case_it_works_after_a_change_of_directory() {
	equal "$(cd ../bin && ./bsdpipe run -- sh -c 'cd /proc; sh -c "$probe"' 2>&1)" bsdpipe
}

case_it_works_after_every_descriptor_is_closed() {
	local closing=(bash -c 'for fd in {0..255}; do exec {fd}>&-; done; exec sh -c "$probe >kind"')
	"${closing[@]}"
	equal "$(<kind)" linux
	bsdpipe run -- "${closing[@]}"
	equal "$(<kind)" bsdpipe
}

case_it_works_for_an_ordinary_user() { equal "$($as_nobody bsdpipe run -- sh -c "$probe" 2>&1)" bsdpipe; }

case_programs_out_of_reach_run_on_Linux_pipes() {
	bsdpipe run -- static-preload --case popen_reads_and_writes linux
	equal "$(bsdpipe run -- env -i sh -c "$probe" 2>&1)" linux
	install -o 65534 -m 4755 /usr/bin/dash setuid-sh
	equal "$(bsdpipe run -- ./setuid-sh -c "$probe" 2>&1)" linux
}

case_a_program_with_AddressSanitizer_starts_and_keeps_the_users_options() {
	local relay=(sanitized-relay "$module" copy)
	exits_saying 0 bsdpipe_id bsdpipe run -- "${relay[@]}"
	cmp "$module" copy
	exits_saying 0 'exit stats' bsdpipe run --linux --buffer 64K -- env ASAN_OPTIONS=atexit=1 "${relay[@]}"
	ASAN_OPTIONS=verify_asan_link_order=1 exits_saying 1 'does not come first' bsdpipe run -- "${relay[@]}"
}

case_pipe_takes_two_system_calls() {
	strace -o calls bsdpipe run -- "$build/tests/preload" --case one_pipe_between_marks bsdpipe
	equal "$(sed -n '/^getppid/,/^getppid/s/(.*//p' calls | paste -s -d ' ')" 'getppid openat ioctl getppid'
}

case_of_other_descriptors_only_a_device_is_sent_an_ioctl() {
	strace -y -e trace=ioctl -o ioctls bsdpipe run -- "$build/tests/preload" --case other_descriptors_fail_as_before bsdpipe
	equal "$(grep -o '<[^>]*>' ioctls | grep -v '^<pipe:' | sort -u)" $'</dev/bsdpipe-control>\n</dev/null>'
}

# with_empty_directories SCRIPT: runs it with nothing in the places where the library's copy may go. /mnt/home is nobody's.
with_empty_directories() {
	unshare --mount bash -e -c 'for place in /mnt /var/cache /run /root; do mount -t tmpfs -o mode=755 none $place; done
		install -d -m 700 -o 65534 /mnt/home
		'"$1" 2>&1
}

case_it_works_after_a_change_of_user_despite_a_private_umask() {
	equal "$(with_empty_directories 'umask 077; bsdpipe run -- $as_nobody sh -c "$probe"')" bsdpipe
}

case_a_users_copy_is_under_their_home_and_not_in_a_shared_folder() {
	exits_with 0 with_empty_directories 'umask 0; HOME=/mnt/home $as_nobody bsdpipe run -c "$probe"
		stat --format "%a %u %n" /mnt/home/.bsdpipe{,/*}; find /tmp /var/tmp /dev/shm -name "libbsdpipe*"'
	equal "$output" $'bsdpipe\n755 65534 /mnt/home/.bsdpipe\n'"644 65534 /mnt/home/.bsdpipe/$(basename "$(bsdpipe library)")"
}

case_roots_copies_serve_a_user_with_no_home() {
	equal "$(with_empty_directories 'bsdpipe library >/dev/null; $as_nobody env -u HOME bsdpipe run --buffer 8K -c "$probe"')" bsdpipe
}

case_the_copy_passes_over_noexec_and_read_only_places() {
	equal "$(with_empty_directories 'mount -o remount,noexec /var/cache; mount -o remount,ro /run
		bsdpipe run -- sh -c "$probe"; dirname "$(bsdpipe library)"')" $'bsdpipe\n/root/.bsdpipe'
}

case_a_copy_that_others_could_replace_is_passed_over() {
	local change
	for change in 'chown 65534 /var/cache/bsdpipe' 'chown 65534 /var/cache' 'chmod g+w /var/cache' 'chmod 1757 /var/cache' \
		'mv /var/cache/bsdpipe /mnt; ln -s /mnt/bsdpipe /var/cache'; do
		equal "$(with_empty_directories 'dirname "$(bsdpipe library)"; '"$change"'; dirname "$(bsdpipe library)"')" \
			$'/var/cache/bsdpipe\n/run/bsdpipe'
	done
}

case_a_damaged_or_writable_copy_is_replaced() {
	equal "$(with_empty_directories 'echo >"$(bsdpipe library)"; bsdpipe run -- sh -c "$probe"
		chmod 666 "$(bsdpipe library)"; stat --format %a "$(bsdpipe library)"')" $'bsdpipe\n644'
}

case_with_no_place_for_the_copy_it_says_why_and_what_to_do() {
	install -d -o 65534 home
	exits_with 125 with_empty_directories 'HOME=$PWD/home XDG_RUNTIME_DIR=/mnt/home; export XDG_RUNTIME_DIR
		mount -o remount,noexec /mnt; $as_nobody bsdpipe run -- true'
	contains "$output" '/var/cache/bsdpipe: Permission denied'
	contains "$output" 'home/.bsdpipe: /tmp can be written by its group or by others'
	contains "$output" '/mnt/home/bsdpipe: it is mounted noexec'
	contains "$output" 'run `bsdpipe library` once as root'
}

# install_under PREFIX
install_under() {
	install -D "$scratch/bin/bsdpipe" "$1/bin/bsdpipe"
	install -D -m 644 "$(bsdpipe library)" "$1/lib/bsdpipe/libbsdpipe_preload.so"
}

case_an_installed_library_is_preferred() {
	mkdir /run/prefixes-$BASHPID
	cd /run/prefixes-$BASHPID || return
	install_under usr
	equal "$(usr/bin/bsdpipe run -- sh -c 'echo $LD_PRELOAD; '"$probe")" \
		"$PWD/usr/lib/bsdpipe/libbsdpipe_preload.so"$'\nbsdpipe'
	rm -r "$PWD"
}

case_an_installed_library_is_passed_over_if_some_child_could_not_load_it() {
	local prefix
	mkdir /run/prefixes-$BASHPID
	cd /run/prefixes-$BASHPID || return
	mkdir -m 700 private
	for prefix in private 'a b' a:b; do
		install_under "$prefix"
		equal "$("$prefix/bin/bsdpipe" run -- sh -c '$as_nobody sh -c "$probe"' 2>&1)" bsdpipe
	done
	rm -r "$PWD"
}

case_an_installed_library_is_passed_over_under_a_shared_folder() {
	install_under usr
	equal "$(usr/bin/bsdpipe library)" "$(bsdpipe library)"
}

case_a_missing_command_gives_127() { exits_saying 127 'cannot run "no\u{1b}[2Jsuch"' bsdpipe run -- $'no\e[2Jsuch'; }

case_a_command_that_cannot_be_executed_gives_126() {
	exits_saying 126 'Permission denied' bsdpipe run -- /etc/passwd
	exits_with 126 bsdpipe run -- /etc
}

case_a_script_with_no_interpreter_line_runs_in_the_shell() {
	echo "$probe" >plain
	chmod +x plain
	equal "$(bsdpipe run -- ./plain)" bsdpipe
}

case_no_command_is_a_usage_error() { exits_saying 2 CMD bsdpipe run --; }

case_without_the_module_it_stops_and_says_how_to_load_it() {
	rmmod bsdpipe
	exits_saying 125 'modprobe bsdpipe' bsdpipe run -- touch ran
	[[ ! -e ran ]]
}

case_without_the_device_it_stops_and_says_so() {
	exits_with 125 unshare --mount sh -c 'mount -t tmpfs none /dev; bsdpipe run -- true'
	contains "$output" 'cannot open /dev/bsdpipe-control'
}

case_a_running_command_gets_Linux_pipes_while_the_module_is_gone() {
	equal "$(bsdpipe run -- sh -c "$probe; rmmod bsdpipe; $probe; insmod /run/exchange/bsdpipe.ko; $probe")" \
		$'bsdpipe\nlinux\nbsdpipe'
}

case_a_user_over_the_memory_limit_gets_Linux_pipes() {
	# Standard input holds the one pipe that the limit allows.
	set_parameters max_user_size="$capacity"
	$as_nobody bsdpipe run -- sh -c 'eval "$probe"; : | eval "$probe"' >kinds
	equal "$(<kinds)" $'bsdpipe\nlinux'
}

case_the_library_is_small_and_needs_only_libc() {
	local library
	library=$(bsdpipe library)
	(($(stat --format %s "$library") <= 16384))
	readelf --wide --dynamic --segments --relocs "$library" >elf
	equal "$(awk '/NEEDED/ { print $NF }' elf)" '[libc.so.6]'
	equal "$(grep -c ' LOAD ' elf)" 2
	# Only where the page size varies is it asked for.
	(($(grep ' R_' elf | grep -cv getauxval) <= 20))
}

check_cases
