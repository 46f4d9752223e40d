#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# `bsdpipe doctor` and `bsdpipe manuals`. `make test-install` asks the doctor too, on a machine with the packages.
# shellcheck disable=SC2016,SC2086 # Other shells expand the scripts, and as_nobody is several words.
source "$(dirname "$0")/common.bash"

release=$(uname -r)
export modules=/lib/modules/$release config=$scratch/config BINDGEN=true

# says QUESTION ANSWER WORDS: checks one line of $output.
says() { contains "$(grep -E "^$1 +$2 " <<<"$output")" "$3"; }

# ask_after SCRIPT: asks the doctor once SCRIPT has changed a private view of the machine, in which $modules is an
# empty folder and the module seems not to be loaded.
ask_after() {
	exits_with 0 unshare --mount bash -e -c 'lib=$(mktemp -d -p "$PWD")
		mount -t tmpfs none /mnt; mkdir /mnt/lib; mount --bind /usr/lib /mnt/lib
		ln -s /mnt/lib/* "$lib"; rm -f "$lib/modules"; mount --bind "$lib" /usr/lib; mkdir -p $modules
		mount -t tmpfs none /sys/module; mount -t tmpfs none /etc/modprobe.d
		'"$1"'; bsdpipe doctor'
}

install_module='cp /run/exchange/bsdpipe.ko $modules; depmod 2>/dev/null'

printf '%s\n' "# Linux/x86 ${release%%+*} Kernel Configuration" CONFIG_{RUST,64BIT,MODULE_UNLOAD,FLATMEM}=y \
	'CONFIG_RUSTC_VERSION_TEXT="rustc 1.2.3"' >"$config"
install -m 755 <(printf '#!/bin/sh\necho rustc 1.2.3\n') "$scratch/rustc-1.2.3"
install_tree='mkdir -p $modules/build/rust; cp $config $modules/build/.config
	touch $modules/build/{Makefile,rust/libkernel.rmeta}'

case_a_user_can_use_the_loaded_module_with_no_headers() {
	exits_with 0 $as_nobody bsdpipe doctor
	says build no "apt install linux-headers-$release"
	says load yes 'is loaded'
	says use yes 'moved data'
}

case_without_the_module_it_fails_and_names_the_packages() {
	rmmod bsdpipe
	exits_with 1 bsdpipe doctor
	says load no "bsdpipe-dkms or bsdpipe-modules-$release"
	says use no 'modprobe bsdpipe'
}

case_it_can_build_with_the_kernels_own_compiler_alone() {
	RUSTC=$scratch/rustc-1.2.3 ask_after "$install_tree"
	says build yes headers
	RUSTC=no-such-rustc ask_after "$install_tree"
	says build no "built with 'rustc 1.2.3'"
}

case_it_may_build_for_an_untested_series() {
	RUSTC=$scratch/rustc-1.2.3 ask_after "$install_tree"'; sed -i "1s/ [0-9.]* / 7.99.0 /" $modules/build/.config'
	says build maybe 'Linux 7.99 has not been tested'
}

case_an_unsupported_kernel_is_not_sent_for_headers_or_packages() {
	ask_after 'bsdpipe() { setarch --uname-2.6 bsdpipe "$@"; }'
	says build no 'is not supported'
	says load no 'boot a supported one'
	ask_after 'grep -v RUST $config >$modules/config'
	says build no CONFIG_RUST=y
	says load no 'boot a supported one'
}

case_an_installed_module_can_be_loaded() {
	ask_after "$install_module"
	says load yes "$modules/bsdpipe.ko"
}

case_a_module_for_another_kernel_cannot() {
	ask_after "$install_module"'; sed -i s/vermagic=./vermagic=0/ $modules/bsdpipe.ko'
	says load no "is for Linux \"0${release:1}\""
}

case_an_unsigned_module_cannot_where_signatures_are_enforced() {
	ask_after "$install_module; install -D <(echo Y) /sys/module/module/parameters/sig_enforce"
	says load no 'sign the module'
}

case_no_module_can_once_loading_is_disabled() {
	ask_after "$install_module; echo 1 >one; mount --bind one /proc/sys/kernel/modules_disabled"
	says load no kernel.modules_disabled
}

case_a_module_that_modprobe_d_blocks_is_explained() {
	ask_after "$install_module; echo 'install bsdpipe /bin/false' >/etc/modprobe.d/blocked.conf"
	says load maybe /bin/false
}

case_a_missing_device_is_explained() {
	exits_with 1 unshare --mount sh -c 'cp -a /dev/null null; mount -t tmpfs none /dev; mv null /dev; bsdpipe doctor'
	says use no 'pass the device into this container'
}

case_a_user_over_the_limit_is_told_so() {
	set_parameters max_user_size=0
	exits_with 1 $as_nobody bsdpipe doctor
	says use no max_user_size
}

case_a_launcher_that_has_no_effect_is_noticed() {
	install -D -m 755 <(printf '#!/bin/dash\nunset LD_PRELOAD; exec dash "$@"\n') deaf/sh
	PATH=$PWD/deaf:$PATH exits_with 1 bsdpipe doctor
	says use no "got Linux's pipe"
}

case_a_loaded_module_that_is_not_the_installed_one_is_noticed() {
	local field
	ask_after "$install_module; umount /sys/module"
	says load yes 'is loaded'
	for field in version srcversion; do
		ask_after "$install_module; umount /sys/module; sed -i 's/\<$field=./$field=X/' $modules/bsdpipe.ko"
		says load maybe "the loaded module is $(</sys/module/bsdpipe/version) "
	done
}

case_each_call_that_is_not_hooked_is_named() {
	eventually is_unhooked
	echo all >mode
	exits_with 1 unshare --mount sh -c 'mount --bind mode $parameters/takeover; bsdpipe doctor'
	says hooks no ": pipe, a FIFO's open, F_GETPIPE_SZ, F_SETPIPE_SZ, tee, splice, sendfile, vmsplice;"
}

case_under_takeover_each_hooked_call_must_arrive() {
	set_parameters takeover=launched
	exits_with 0 $as_nobody bsdpipe doctor
	says hooks yes 'each hooked call'
	exits_with 1 strace -f -o /dev/null -e trace=tee -e inject=tee:error=EINVAL bsdpipe doctor
	says hooks no ': tee;'
	set_parameters max_user_size=0
	exits_with 1 $as_nobody bsdpipe doctor
	says hooks maybe max_user_size
}

case_a_denied_mark_is_named_as_the_cause() {
	set_parameters takeover=launched
	exits_with 1 unshare --mount sh -c 'cp -a /dev/null null; mount -t tmpfs none /dev; mv null /dev
		strace -f -o /dev/null -e trace=personality -e inject=personality:error=EPERM bsdpipe doctor'
	says use no LockPersonality=
	says hooks maybe 'bsdpipe rule'
}

case_every_subcommand_has_a_manual_page_and_completes() {
	local name names
	bsdpipe manuals share
	names=$(bsdpipe --help | sed -n '/^Commands:/,/^$/s/^  \([a-z]*\) .*/\1/p' | grep -vx help)
	contains "$names" doctor
	# shellcheck source=/dev/null
	source share/bash-completion/completions/bsdpipe
	for name in $names; do
		grep -q '^\.SH SYNOPSIS' "share/man/man1/bsdpipe-$name.1"
		COMP_WORDS=(bsdpipe "${name%?}") COMP_CWORD=1
		_bsdpipe bsdpipe "${name%?}" bsdpipe
		contains " ${COMPREPLY[*]} " " $name "
	done
}

case_manuals_that_cannot_be_written_are_explained() {
	exits_saying 1 'cannot write under "/usr/share"' bsdpipe manuals /usr/share
}

check_cases
