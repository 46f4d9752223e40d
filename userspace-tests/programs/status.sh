#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# `bsdpipe status`. install-tests/takeover has it free the module on a server with systemd.
# shellcheck disable=SC2016,SC2086 # Other shells expand the scripts, and as_nobody is several words.
source "$(dirname "$0")/common.bash"

# report [COMMAND...]: leaves each form of the status in a file, since a pipe might count.
report() {
	"$@" bsdpipe status >text
	"$@" bsdpipe status --json >json
	"$@" bsdpipe status --prometheus >metrics
}

holds() { jq -e "$@" json >/dev/null || fail "$* is not so of $(<json)"; }
has_line() { grep -qxF -- "$2" "$1" || fail "'$2' is not in $(<"$1")"; }

# start_in CGROUP SCRIPT: leaves a process there, which holds what the script has opened.
start_in() {
	mkdir -p "/sys/fs/cgroup/$1"
	(echo 0 >"/sys/fs/cgroup/$1/cgroup.procs" && exec unshare --mount --propagation unchanged sh -ec "$2; exec sleep $patience") &
	eventually grep -qx sleep /proc/$!/comm
}

case_the_totals_count_closed_pipes_in_every_form() {
	local odd=$'/a\\x2d"b\u202e'
	eventually rmmod bsdpipe
	insmod $module
	set_parameters "cgroups=$odd=bulk" takeover=launched
	bsdpipe run -c 'head -c 3M /dev/zero | cat | cat >/dev/null'
	set_parameters max_user_size=0
	$as_nobody bsdpipe run -c ': | :'
	report $as_nobody
	holds '.mode == "launched" and .totals == null'
	has_line text 'totals     only root can read them'
	report
	holds --arg odd "$odd" --arg version "$(</sys/module/bsdpipe/version)" '.totals.bytes == 6291456 and .totals.pipes == 2
		and .fallbacks.limit == 1 and .rules == {($odd): "bulk"} and .version == $version and .mode == "launched" and .hooked'
	has_line text 'rules      /a\x2d"b\u{202e}=bulk'
	has_line text "fallbacks  to Linux's pipe: 1 (limit)"
	contains "$(<text)" $'2 made; 0 open, which hold 0 B\ndelivered  6.00 MiB'
	promtool check metrics <./metrics
	has_line metrics 'bsdpipe_pipes_total 2'
	has_line metrics 'bsdpipe_fallbacks_total{cause="limit"} 1'
	equal "$(awk '/^bsdpipe_bytes_total/ { sum += $2 } END { print sum }' metrics)" 6291456
}

case_it_names_what_holds_the_module_and_what_frees_it() {
	mkdir 'our fifos' theirs
	mkfifo fifo
	set_parameters takeover=all
	start_in 'held.slice/a\x2db.service/inner' 'exec 3<>fifo 4<fifo'
	set_parameters takeover=launched
	start_in held.slice/device.service 'exec 3</dev/bsdpipe-control'
	start_in held.slice/box.scope 'mount -t bsdpipe none theirs'
	start_in held.slice/idle.service :
	mount -t bsdpipe none 'our fifos'
	report
	holds '.holders | keys == ["a\\x2db.service", "box.scope", "device.service"]'
	holds '[.holders[] | (.pipes | length), .devices[], .mounts[]] == [1, 0, env.PWD + "/theirs", 0, "/dev/bsdpipe-control"]'
	contains "$(<text)" 'a\x2db.service: 1 pipe, in sleep ('
	contains "$(<text)" '# end the processes listed for box.scope'
	exits_saying 0 'that only root can see' $as_nobody bsdpipe status

	# shellcheck disable=SC2317 # The status calls it.
	systemctl() { printf '%s\n' "$@" >restarted; }
	eval "$(sed -n '/^to free/,$s/.\{11\}//p' text)"
	equal "$(<restarted)" $'restart\na\\x2db.service\ndevice.service'
	report
	has_line text 'hooks      still in place, until the pipes that need them are closed'
	echo 1 >/sys/fs/cgroup/held.slice/cgroup.kill
	wait
	eventually is_unhooked
	eventually grep -qx 0 /sys/module/bsdpipe/refcnt
	report
	has_line text 'held by    nothing'
	find /sys/fs/cgroup/held.slice -depth -type d -delete
}

case_a_module_too_old_to_count_gives_no_totals_but_its_holders() {
	exec 3<>/dev/bsdpipe0
	report unshare --mount sh -ec 'mount --bind /dev/null /proc/bsdpipe; mount -t tmpfs none /sys/module/bsdpipe; exec "$@"' -
	holds '.loaded and .version == null and .totals == null and [.holders[].devices[]] == ["/dev/bsdpipe0"]'
	contains "$(<text)" 'too old'
	has_line metrics 'bsdpipe_info{version="unknown",mode="unknown"} 1'
}

case_it_needs_no_module() {
	eventually rmmod bsdpipe
	report $as_nobody
	contains "$(<text)" 'not loaded'
	holds '.loaded == false and .totals == {bytes: 0, pipes: 0}'
	has_line metrics 'bsdpipe_loaded 0'
	promtool check metrics <./metrics
}

check_cases
