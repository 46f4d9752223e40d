// SPDX-License-Identifier: GPL-2.0
/* The parameters, as sysfs and modinfo show them. Their values and operations are in params.rs. */

#include <linux/module.h>

extern const struct kernel_param_ops BSDPIPE_PARAM_OPERATIONS;

#define BSDPIPE_PARAM(name, symbol, mode, description)                   \
	extern unsigned long symbol;                                     \
	module_param_cb(name, &BSDPIPE_PARAM_OPERATIONS, &symbol, mode); \
	MODULE_PARM_DESC(name, description)

BSDPIPE_PARAM(nodes, BSDPIPE_NODES, 0444, "Number of /dev/bsdpipeN devices, 0 to 256 (default 4)");
BSDPIPE_PARAM(mindirect, BSDPIPE_MINDIRECT, 0644,
	      "Smallest write that may go direct, in bytes; 0 for none (default two pages)");
BSDPIPE_PARAM(direct, BSDPIPE_DIRECT, 0644, "Which of those writes go direct: adaptive (default) or always");
BSDPIPE_PARAM(loan_ms, BSDPIPE_LOAN_MS, 0644, "Longest that a direct write waits for its reader (default 10)");
BSDPIPE_PARAM(timestamps, BSDPIPE_TIMESTAMPS, 0644, "Source of a pipe's times: tick (default), precise or off");
BSDPIPE_PARAM(spin_ns, BSDPIPE_SPIN_NS, 0644, "Longest spin before a sleep; 0 for none (default 200000)");
BSDPIPE_PARAM(max_size, BSDPIPE_MAX_SIZE, 0644, "Largest ring without CAP_SYS_RESOURCE, in bytes (default 1 MiB)");
BSDPIPE_PARAM(max_user_size, BSDPIPE_MAX_USER_SIZE, 0644,
	      "Most that all of one user's pipes may hold, in bytes (default 1 GiB)");
BSDPIPE_PARAM(max_user_pinned, BSDPIPE_MAX_USER_PINNED, 0644,
	      "Most that all of one user's pipes may pin, in bytes (default 64 MiB)");
