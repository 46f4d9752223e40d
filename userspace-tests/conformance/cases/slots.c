// SPDX-License-Identifier: GPL-2.0
/* Room is counted in slots, and the slots decide where a call is cut. */
#include <sched.h>

#include "case.h"

static long slots(void)
{
	return capacity() / PAGE;
}

/* As for `dd` without iflag=fullblock, which counts a short read as a block. */
CASE(slots_keep_blocks_whole_behind_a_header, ALL | LENDS | BULK)
{
	struct pipe p = new_pipe(0);
	long short_reads = 0;

	put(&p, 7);
	struct call *writer = start_put(&p, 2 * capacity());
	SEE(queued(p.r));
	SEE(get(&p, 7));
	for (int i = 0; i < 2 * slots(); i++)
		short_reads += get(&p, PAGE) != PAGE;
	MUST(SEE(short_reads) == 0);
	SEE(finish(writer));
	prove_path(p.r);
}

/* Sends without a reader, and waits until all of it has arrived. */
static void deliver(struct pipe *sockets, long length)
{
	long before = queued(sockets->r);

	TRY(setsockopt(sockets->w, SOL_SOCKET, SO_SNDBUFFORCE, &(int){ STREAM_SIZE }, sizeof(int)));
	TRY(setsockopt(sockets->r, SOL_SOCKET, SO_RCVBUFFORCE, &(int){ STREAM_SIZE }, sizeof(int)));
	MUST(put(sockets, length) == length);
	while (queued(sockets->r) < before + length)
		sched_yield();
}

/* A socket's pieces are larger than a page, yet take one slot each. Nobody reads until the request is in the pipe. */
static void gather(struct pipe sockets, long piece, long pieces)
{
	struct pipe p = new_pipe(0);

	add_flags(sockets.r, O_NONBLOCK);
	for (int i = 0; i < pieces; i++) {
		deliver(&sockets, piece);
		while (move(&sockets, &p, piece, SPLICE_F_NONBLOCK) > 0) {}
	}
	MUST(SEE(get(&p, piece * pieces)) == piece * pieces);
}

CASE(slots_gather_more_than_the_capacity_from_a_unix_socket, PAIR | SPLICES | BULK)
{
	gather(unix_sockets(SOCK_STREAM), 100000, slots() / 16);
}

CASE(slots_gather_more_than_the_capacity_from_a_tcp_socket, PAIR | SPLICES | BULK)
{
	gather(loopback_sockets(SOCK_STREAM), 100000, slots() / 16);
}

CASE(slots_gather_a_request_that_comes_in_pieces, PAIR | SPLICES | BULK)
{
	gather(loopback_sockets(SOCK_STREAM), 5000, slots() * 3 / 4);
	gather(loopback_sockets(SOCK_STREAM), 10000, slots() * 3 / 8);
}

/* A splice sends 16 slots at a time, and these bytes lie in 17 pages. */
CASE(slots_from_a_socket_go_on_as_one_message, PAIR | SPLICES | BULK)
{
	enum { MESSAGE = 65000 };

	for (int skipped = 100; skipped < 4096; skipped += 1300) {
		struct pipe p = new_pipe(0), tcp = loopback_sockets(SOCK_STREAM);
		struct pipe messages = unix_sockets(SOCK_SEQPACKET);

		deliver(&tcp, skipped + MESSAGE);
		messages.received = get(&tcp, skipped);
		SEE(move(&tcp, &p, MESSAGE, 0));
		SEE(move(&p, &messages, MESSAGE, 0));
		SEE(get(&messages, LARGE));
	}
}
