# SPDX-License-Identifier: GPL-2.0
"""Logs 500 lines of 100 bytes and is terminated, which loses what is still in its buffer."""

import os
import signal

for number in range(500):
    print(f"{number:099}")
os.kill(os.getpid(), signal.SIGTERM)
