# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh
# pv splices where it can: from a file, between pipes, and into a file.
set -eu

pv --quiet "$DATA" | pv --quiet | cksum
dd if="$DATA" bs=1M status=none | pv --quiet >copy
cmp "$DATA" copy
dd if="$DATA" bs=1M status=none | pv --quiet --no-splice | cksum
