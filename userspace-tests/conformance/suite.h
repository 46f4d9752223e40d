/* SPDX-License-Identifier: GPL-2.0 */
/* What the suite's parts share with each other, but not with the cases. */
#ifndef SUITE_H
#define SUITE_H

#include "case.h"

/* Mounts, in the suite's own namespace. */
#define LINUX_FIFOS "/mnt"
#define BSDPIPE_FIFOS "/mnt/bsdpipe"

/* What one run saw, a line for each observation. */
struct record {
	size_t length;
	char text[32 * 1024];
};

/* The record of the run in progress, in memory shared with the process that runs it. */
extern struct record *record;

__attribute__((format(printf, 1, 2))) void note(const char *format, ...);
/* Prints, as comments, the lines in which two records differ. */
void print_differences(const struct record *expected, const struct record *seen);

#endif /* SUITE_H */
