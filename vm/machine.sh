# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034,SC2154
# The virtual machine, whatever it boots. Source this after common.sh.
#
# It fills `qemu` with QEMU's options and `arguments` with the kernel's. `run` is a scratch folder.

# shellcheck source=vm/arch.sh
source "$checkout/vm/arch.sh"

run=$(mktemp -d)

memory=${MEMORY:-3G}
[[ $memory =~ ^[1-9][0-9]*[MG]$ ]] || die "MEMORY=$memory is not a size such as 512M or 1G"
qemu=(-nodefaults -no-user-config -no-reboot -display none -m "$memory" -machine memory-backend=memory
	-object "memory-backend-memfd,id=memory,size=$memory,share=on")

arguments="quiet panic=-1 oops=panic"
# The log is searched for warnings when a run ends, so it has to hold the whole run.
arguments+=" log_buf_len=4M"
# Two self-checks that would slow the boot, and then take CPU time from the first measurements.
arguments+=" cryptomgr.notests initcall_blacklist=ftrace_check_for_weak_functions"
# virtiofsd fills pages behind the emulator's back, which would go on running what it had translated from their old
# contents. Zeroing each new page makes it forget that. Debian's kernel does so anyway.
arguments+=" init_on_alloc=1"
arguments+=" rootfstype=virtiofs root=root"

[[ ${ERMS:-0} == [01] ]] || die "ERMS=$ERMS is neither 0 nor 1"
if [[ $arch == amd64 ]]; then
	qemu+=(-machine 'q35,sata=off,smm=off')
	arguments+=" console=ttyS0 tsc=reliable no_timer_check"
	# QEMU runs `rep movsb` a byte at a time, which overprices every copy. Without these flags Linux copies by words.
	emulated=max
	[[ ${ERMS:-0} == 1 ]] || emulated+=,-erms,-fsrm
else
	[[ ${ERMS:-0} == 0 ]] || die "ERMS=1 is a flag of x86 processors: leave it out for $arch"
	qemu+=(-machine 'virt,gic-version=max')
	arguments+=" console=ttyAMA0"
	# A common server core. It has 16 KiB pages, and no pointer authentication, which is slow to emulate.
	emulated=neoverse-n1
fi

# serve TAG DIR CACHING: offers DIR to the guest. The one tagged `root` is its root.
serve() {
	local socket=$run/$1.socket
	/usr/libexec/virtiofsd --sandbox none --inode-file-handles=prefer --cache "$3" --shared-dir "$2" \
		--socket-path "$socket" 2>>"$run/virtiofsd.log" &
	until [[ -S $socket ]]; do
		kill -0 $! 2>/dev/null || die "virtiofsd cannot serve $2: $(<"$run/virtiofsd.log")"
		sleep 0.01
	done
	qemu+=(-chardev "socket,id=$1,path=$socket" -device "vhost-user-fs-pci,chardev=$1,tag=$1")
}

# The host's CPUs that this process may use, one a line: first one of each core, and then their siblings.
host_cpus() {
	local range cpu core
	local -A seen=()
	for range in $(sed -n 's/^Cpus_allowed_list://p' /proc/self/status | tr , ' '); do
		for cpu in $(seq "${range%-*}" "${range#*-}"); do
			core=$(cat "/sys/devices/system/cpu/cpu$cpu/topology/thread_siblings_list" 2>/dev/null) || core=$cpu
			echo "${seen[$core]:-0} $cpu"
			seen[$core]=1
		done
	done | sort -s -n -k 1,1 | cut -d ' ' -f 2
}

# pin_processors COUNT: gives each of the guest's processors its own CPU of the host, once QEMU has started them.
# If the host runs two on one CPU, each wake-up between them takes milliseconds.
pin_processors() {
	local hosts number name
	mapfile -t hosts < <(host_cpus)
	if ((${#hosts[@]} < $1)); then
		say "the host has fewer than $1 CPUs, so the guest's share them, and timings between them mean little"
		return
	fi
	for ((number = 0; number < $1; ++number)); do
		until [[ -s $run/pid ]] && name=$(grep -ls "^CPU $number/" "/proc/$(<"$run/pid")"/task/*/comm); do
			[[ -d /proc/$$ ]] || return 0
			sleep 0.1
		done
		taskset --pid --cpu-list "${hosts[number]}" "$(basename "${name%/comm}")" >/dev/null ||
			say "the guest's processor $number is not pinned, so timings may vary"
	done
}

# processors COUNT: the host's own if it can lend them, else emulated ones.
processors() {
	if ! is_cross && [[ -w /dev/kvm ]] && { [[ $arch == arm64 ]] || grep -qwE 'vmx|svm' /proc/cpuinfo; }; then
		qemu+=(-accel kvm -cpu host -smp "$1")
		arguments+=" bsdpipe_vm=kvm"
	else
		qemu+=(-accel 'tcg,thread=multi' -cpu "$emulated" -smp "$1")
		arguments+=" bsdpipe_vm=emulated"
	fi
}
