// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * Makes a bsdpipe, enlarges it, and sends a line through it.
 *
 * cc -I include/uapi userspace/examples/pair.c
 */
#include <bsdpipe.h>
#include <err.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

int main(void)
{
	int control = open(BSDPIPE_CONTROL_PATH, O_RDONLY | O_CLOEXEC);
	if (control < 0)
		err(1, "cannot open %s (is the module loaded?)", BSDPIPE_CONTROL_PATH);

	/* The initialiser leaves the reserved fields zero, as they must be. */
	int fds[2];
	struct bsdpipe_pair pair = { .fds = (uintptr_t)fds, .flags = O_CLOEXEC };
	if (ioctl(control, BSDPIPE_PAIR, &pair) < 0)
		err(1, "cannot make a pair");
	close(control);

	/* This stands in for fcntl(F_SETPIPE_SZ). */
	int capacity = ioctl(fds[1], BSDPIPE_SET_SIZE, 200000UL);
	if (capacity < 0)
		err(1, "cannot resize the pipe");

	/* From here on it is a pipe like any other. */
	if (dprintf(fds[1], "hello through a pipe of %d bytes\n", capacity) < 0)
		err(1, "cannot write");
	char line[64];
	ssize_t length = read(fds[0], line, sizeof(line));
	if (length < 0)
		err(1, "cannot read");
	printf("%.*s", (int)length, line);
	return 0;
}
