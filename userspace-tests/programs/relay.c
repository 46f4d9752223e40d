// SPDX-License-Identifier: GPL-2.0
/*
 * Splices one file to another through a pipe of 1 MiB, and then prints that pipe's fdinfo. It knows nothing of bsdpipe,
 * and is built in two ways that are hard on a preloaded library: statically, and with AddressSanitizer.
 *
 * usage: relay FROM TO
 */
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { SIZE = 1 << 20 };

#define TRY(call) succeeded(#call, call)

static long succeeded(const char *call, long result)
{
	if (result < 0)
		err(EXIT_FAILURE, "%s", call);
	return result;
}

int main(int count, char **arguments)
{
	char text[2048];
	int fds[2];
	long held;

	if (count != 3)
		errx(2, "give FROM and TO");
	int from = TRY(open(arguments[1], O_RDONLY)), to = TRY(creat(arguments[2], 0666));

	TRY(pipe(fds));
	TRY(fcntl(fds[1], F_SETPIPE_SZ, SIZE));
	while ((held = TRY(splice(from, NULL, fds[1], NULL, SIZE, 0))) > 0)
		while (held > 0)
			held -= TRY(splice(fds[0], NULL, to, NULL, held, 0));

	snprintf(text, sizeof(text), "/proc/self/fdinfo/%d", fds[0]);
	int info = TRY(open(text, O_RDONLY));
	TRY(write(STDOUT_FILENO, text, TRY(read(info, text, sizeof(text)))));
}
