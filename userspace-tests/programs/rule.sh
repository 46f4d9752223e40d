#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# `bsdpipe rule`. This machine has no systemd: install-tests/recipes and install-tests/takeover have.
# shellcheck disable=SC2016,SC2086 # Other shells expand the scripts, and as_nobody is several words.
source "$(dirname "$0")/common.bash"

saved=etc/modprobe.d/bsdpipe-takeover.conf

# The case's own folder etc is its /etc.
rule() { mkdir -p etc/modprobe.d && unshare --mount sh -c 'mount --bind etc /etc && exec bsdpipe rule "$@"' - "$@"; }

rules_are() { equal "<$(<$parameters/cgroups)>" "<$1>"; }

as_at_boot() { { [[ ! -d $parameters ]] || eventually rmmod bsdpipe; } && modprobe --config etc/modprobe.d $module; }

case_a_rule_takes_effect_once_takeover_is_on() {
	local group=/sys/fs/cgroup/ruled kind
	kind_there() { (echo 0 >$group/cgroup.procs && exec "$here/../../install-tests/kind"); }
	exits_saying 0 'takeover is off' rule /ruled bulk
	contains "$output" 'no such cgroup now'
	mkdir $group
	equal "$(kind_there)" linux
	exits_silently 0 rule --mode ' Launched'
	equal "$(kind_there)" bulk
	rule --mode all
	for kind in default linux; do
		exits_with 0 rule /ruled $kind
		equal "$output $(kind_there)" "/ruled=$kind $kind"
	done
	rule /ruled none
	equal "$(kind_there)" default
	rmdir $group
	exits_saying 0 'pipes that are open keep their kind' rule / linux
}

case_units_and_paths_are_taken_as_people_type_them() {
	local typed path
	while IFS='|' read -r typed path; do
		rule -- "$typed"$'\n' ' BULK '
		rules_are "$path=bulk"
		rule -- "$typed" none
		rules_are ''
	done <<-'END'
		/sys/fs/cgroup/a//b c/|/a/b c
		/sys/fs/cgroup|/
		/sys/fs/cgroups|/sys/fs/cgroups
		a/b=c|/a/b=c
		0::/a|/a
		backup|/system.slice/backup.service
		cpu.service|/system.slice/_cpu.service
		a-b@|/system.slice/system-a\x2db.slice
		a@b.c.service|/system.slice/system-a.slice/a@b.c.service
		user-1000.slice/|/user.slice/user-1000.slice
		-.slice|/
		init.scope|/init.scope
	END
}

case_bad_input_is_explained_and_changes_nothing() {
	rule /kept bulk
	exits_saying 2 'none of linux, default, bulk, none' rule /a fast
	exits_saying 2 'none of off, launched, all' rule --mode on
	exits_saying 2 '<KIND>' rule /a
	exits_saying 2 required rule --persist
	exits_saying 1 'is empty' rule '' bulk
	exits_saying 1 comma rule /a=linux,/b bulk
	exits_saying 1 'whole path' rule /a/../b bulk
	exits_saying 1 "not a unit's name" rule 'back*' bulk
	exits_saying 1 'name a service' rule backup.timer bulk
	exits_saying 1 'double quote' rule --persist --mode all '/a"b' bulk
	exits_saying 1 '4000 bytes' rule --persist "/$(printf %04000d 0)" bulk
	exits_saying 1 'run this on the host' unshare --cgroup bsdpipe rule / bulk
	exits_saying 1 'only root' $as_nobody bsdpipe rule /a bulk
	exits_saying 0 'had no rule' rule /a none
	rules_are /kept=bulk
	equal "$(<$parameters/takeover)" off
	[[ ! -e $saved ]]
}

case_whatever_is_saved_is_within_the_limits_of_the_module() {
	rmmod bsdpipe
	mkdir -p etc/modprobe.d
	echo "options bsdpipe cgroups=$(seq -s , -f /%053g=bulk 63)" >$saved
	exits_saying 1 '4000 bytes' rule --persist "/$(printf %0215d 0)" bulk
	rule --persist "/$(printf %0214d 0)" bulk
	as_at_boot
	equal "$(wc -c <$parameters/cgroups)" 4001
	rule --persist "/$(printf %0214d 0)" none
	rule --persist /64 bulk
	exits_saying 1 '64 rules' rule --persist /65 bulk
}

case_an_edit_waits_for_another_and_keeps_its_rule() {
	exec 9>>/run/bsdpipe-rule.lock
	flock 9
	rule /second bulk 9>&- &
	eventually grep -q -- '-> FLOCK' /proc/locks
	set_parameters cgroups=/first=linux
	exec 9>&-
	wait $!
	rules_are /first=linux,/second=bulk
}

case_saved_rules_reach_the_module_through_modprobe() {
	local odd='/a\x2db à #c'
	rmmod bsdpipe
	mkdir -p etc/modprobe.d
	printf '%s\n' '# Mine.' "options  bsdpipe nodes=7 \\" 'cgroups=/old=linux' >$saved
	exits_saying 1 'modprobe bsdpipe' rule /a bulk
	exits_saying 0 'module is not loaded' rule --persist "$odd" bulk
	contains "$output" 'no effect after a boot'
	rule --persist --mode launched /z default
	equal "$(head -n 1 $saved) $(<etc/modules-load.d/bsdpipe-takeover.conf)" '# Mine. bsdpipe'
	as_at_boot
	rules_are "$odd=bulk,/old=linux,/z=default"
	equal "$(cat $parameters/{takeover,nodes})" $'launched\n7'
	set_parameters takeover=off
	eventually rmmod bsdpipe
}

case_only_what_is_persisted_is_saved_and_the_list_shows_both() {
	rule /now linux
	rule --persist --mode launched /both bulk
	exits_saying 0 'a boot makes it bulk again' rule --mode off /both default
	equal "$(rule | tr -s ' ')" $'NOW AT BOOT\noff launched mode\ndefault bulk /both\nlinux - /now'
	exits_saying 0 /now $as_nobody bsdpipe rule
	rule --persist --mode off /both none
	exits_silently 0 find etc -type f
}

case_a_setting_in_another_file_is_neither_hidden_nor_left_to_win() {
	mkdir -p etc/modprobe.d
	echo 'options bsdpipe takeover=all' >etc/modprobe.d/mine.conf
	exits_saying 1 'mine.conf" sets takeover too' rule --persist --mode off
	contains "$(rule | tr -s ' ')" 'off all mode'
}

case_an_initramfs_that_loads_the_module_is_updated() {
	install -D -m 755 <(printf '#!/bin/sh\necho "no room for $*" >&2; exit 1\n') bin/update-initramfs
	PATH=$PWD/bin:$PATH
	install -D <(echo '# bsdpipe') etc/initramfs-tools/modules
	rule --persist /a bulk
	echo bsdpipe >>etc/initramfs-tools/modules
	exits_saying 1 'no room for -u -k all' rule --persist /a bulk
}

check_cases
