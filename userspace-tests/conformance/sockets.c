// SPDX-License-Identifier: GPL-2.0
/* Pairs of connected sockets. */
#include <net/if.h>
#include <netinet/in.h>

#include "case.h"

struct pipe unix_sockets(int type)
{
	int fds[2];

	TRY(socketpair(AF_UNIX, type, 0, fds));
	return (struct pipe){ .r = fds[0], .w = fds[1] };
}

struct pipe loopback_sockets(int type)
{
	struct sockaddr_in address = { .sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	int bound = TRY(socket(AF_INET, type, 0));

	/* The guest boots with it down. */
	TRY(ioctl(bound, SIOCSIFFLAGS, &(struct ifreq){ .ifr_name = "lo", .ifr_flags = IFF_UP }));
	TRY(bind(bound, &address, sizeof(address)));
	TRY(getsockname(bound, &address, &(socklen_t){ sizeof(address) }));
	if (type == SOCK_STREAM)
		TRY(listen(bound, 1));
	int sender = TRY(socket(AF_INET, type, 0));
	TRY(connect(sender, &address, sizeof(address)));
	return (struct pipe){ .r = type == SOCK_STREAM ? TRY(accept(bound, NULL, NULL)) : bound, .w = sender };
}
