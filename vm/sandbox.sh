# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Fills `sandbox` with what bubblewrap needs to enter any of the roots. These options go after those that mount it.

sandbox=(--die-with-parent --unshare-pid --dev /dev --proc /proc --ro-bind /sys /sys --perms 1777 --tmpfs /tmp
	--ro-bind-try /etc/resolv.conf /etc/resolv.conf
	--ro-bind-try /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/ca-certificates.crt
	--clearenv --setenv PATH /usr/sbin:/usr/bin --setenv HOME /tmp --setenv LANG C.UTF-8)

for name in TERM http_proxy https_proxy no_proxy; do
	[[ -z ${!name-} ]] || sandbox+=(--setenv "$name" "${!name}")
done
