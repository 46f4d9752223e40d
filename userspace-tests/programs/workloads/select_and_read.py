# SPDX-License-Identifier: GPL-2.0
"""Reads while `select` shows data, and prints how much it got. `select` cannot see what the buffer has read ahead."""

import select
import sys

total = 0
while select.select([sys.stdin], [], [], 0)[0]:
    total += len(sys.stdin.buffer.read(16384))
print(total)
