// SPDX-License-Identifier: GPL-2.0
/* Room is counted in slots, and the slots decide where a call is cut. */
#include <sched.h>

#include "case.h"

enum { LINE = 100 };

static long slots(void)
{
	return capacity() / PAGE;
}

CASE(slots_and_not_bytes_fill_the_pipe, ALL | BULK)
{
	struct pipe p = new_pipe(O_NONBLOCK);

	SEE(pipe_get_size(p.w));
	/* No two of these share a slot. */
	for (int i = 0; i < slots(); i++)
		MUST(put(&p, PAGE / 2 + 1) > 0);
	SEE(events(p.w));
	SEE(put(&p, PAGE));
	SEE(put(&p, PAGE / 2));
	SEE(put(&p, PAGE / 2 - 1));
	get(&p, 3 * PAGE);
	SEE(events(p.w));
	SEE(pipe_set_size(p.w, capacity() / 2));
	SEE(put(&p, LARGE));
	SEE(get(&p, capacity()));
}

CASE(slots_do_not_get_back_the_bytes_that_were_read_from_them, ALL)
{
	struct pipe p = new_pipe(O_NONBLOCK);

	TRY(pipe_set_size(p.w, PAGE));
	put(&p, PAGE - 10);
	get(&p, PAGE - 11);
	SEE(put(&p, 11));
	SEE(put(&p, 10));
	SEE(events(p.w));
	SEE(get(&p, PAGE));
	SEE(put(&p, PAGE));
}

CASE(slots_take_the_odd_bytes_of_a_write_first, ALL | BULK)
{
	struct pipe p = new_pipe(O_NONBLOCK);

	put(&p, 10);
	SEE(put(&p, capacity() + 20));
	SEE(put(&p, 1));
	SEE(get(&p, 29));
	SEE(events(p.w));
	SEE(get(&p, 1));
	SEE(events(p.w));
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

/* A relay such as `pv` so keeps lines whole, in a pipe that others write to as well. */
BETWEEN_PIPES(slots_move_whole_so_splice_and_tee_cut_no_line, PAIR | BULK)
{
	for (int i = 0; i < 3 * PAGE / LINE; i++)
		put(&from, LINE);
	TRY(write(to.w, stream, capacity() - PAGE));
	SEE(pipe_tee(from.r, to.w, LARGE, 0));
	TRY(read(to.r, scratch, PAGE));
	SEE(move(&from, &to, LARGE, 0));
	SEE(move(&from, &to, LARGE, SPLICE_F_NONBLOCK));
}

BETWEEN_PIPES(slots_that_splice_moves_whole_still_take_more_bytes, PAIR)
{
	add_flags(to.w, O_NONBLOCK);
	TRY(pipe_set_size(to.w, PAGE));
	to.sent = put(&from, 10);
	SEE(move(&from, &to, 10, 0));
	SEE(put(&to, 1));
	SEE(get(&to, PAGE));
	/* One that is cut, or teed, shares its page with the source. */
	put(&from, 10);
	SEE(move(&from, &to, 5, 0));
	SEE(put(&to, 1));
	SEE(read(to.r, scratch, PAGE));
	SEE(pipe_tee(from.r, to.w, 5, 0));
	SEE(put(&to, 1));
}

CASE(slots_end_with_the_pages_of_a_file_or_of_memory, ALL | SPLICES | BULK)
{
	struct pipe file = new_pipe(0), memory = new_pipe(0);

	file.received = memory.sent = memory.received = 100;
	SEE(pipe_splice(stream_file(capacity() + PAGE), &(off_t){ 100 }, file.w, NULL, capacity(), 0));
	SEE(events(file.w));
	SEE(get(&file, capacity()));
	SEE(vmsplice_in(&memory, capacity(), 0));
	SEE(events(memory.w));
	SEE(get(&memory, capacity()));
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
