// SPDX-License-Identifier: GPL-2.0
/* splice between a pipe and a socket. */
#include <linux/userfaultfd.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "case.h"

CASE(splice_from_a_socket, ALL | SPLICES)
{
	struct pipe p = new_pipe(0), sockets = unix_sockets(SOCK_STREAM);
	struct call *mover = start_splice(sockets.r, p.w);

	SEE(blocks(mover));
	put(&sockets, 1000);
	SEE(finish(mover));
	SEE(get(&p, LARGE));
	SEE(pipe_splice(sockets.r, NULL, p.w, NULL, LARGE, SPLICE_F_NONBLOCK));
	SEE(pipe_splice(sockets.r, &(off_t){ 0 }, p.w, NULL, LARGE, 0));
	close(sockets.w);
	SEE(pipe_splice(sockets.r, NULL, p.w, NULL, LARGE, 0));
}

CASE(splice_to_a_socket, ALL | SPLICES)
{
	struct pipe p = new_pipe(0), sockets = unix_sockets(SOCK_STREAM);

	put(&p, LENDABLE + 10);
	SEE(pipe_splice(p.r, NULL, sockets.w, NULL, LARGE, 0));
	/* The socket may still refer to the pages that it was given. */
	put(&p, CAPACITY);
	SEE(get_all(&sockets, LENDABLE + 10));
	close(sockets.r);
	SEE(pipe_splice(p.r, NULL, sockets.w, NULL, LARGE, 0));
	SEE(got_sigpipe());
	SEE(queued(p.r));
}

CASE(splice_to_a_full_socket_loses_nothing, ALL | SPLICES)
{
	struct pipe p = new_pipe(O_NONBLOCK), sockets = unix_sockets(SOCK_STREAM);

	TRY(setsockopt(sockets.w, SOL_SOCKET, SO_SNDBUF, &(int){ PAGE }, sizeof(int)));
	add_flags(sockets.w, O_NONBLOCK);
	put(&p, CAPACITY);
	for (long moved; (moved = pipe_splice(p.r, NULL, sockets.w, NULL, LARGE, 0)) > 0; put(&p, moved))
		p.received += moved;
	SEE(errno == EAGAIN && queued(p.r) > 0);
	get_all(&sockets, p.received);
	get(&p, STREAM_SIZE);
	SEE(p.received == p.sent);
}

/* The first round sends bytes of the ring, and the second folios that are larger than a page. */
CASE(splice_cuts_a_large_write_into_messages_of_16_pages, ALL | SPLICES)
{
	struct pipe p = new_pipe(0), sockets = unix_sockets(SOCK_SEQPACKET);

	TRY(setsockopt(sockets.w, SOL_SOCKET, SO_SNDBUFFORCE, &(int){ LARGE }, sizeof(int)));
	TRY(pipe_set_size(p.w, 2 * CAPACITY));
	for (int round = 0; round < 2; round++) {
		put(&p, 2 * CAPACITY);
		SEE(pipe_splice(p.r, NULL, sockets.w, NULL, 2 * CAPACITY, 0));
		while (sockets.received < p.sent)
			SEE(get(&sockets, 2 * CAPACITY));
	}
}

/* Bytes of the ring, pages, and both in one call. */
CASE(splice_with_the_more_flag_makes_one_udp_datagram, ALL | SPLICES)
{
	struct pipe p = new_pipe(0), udp = loopback_sockets(SOCK_DGRAM);

	put(&p, 6);
	SEE(move(&p, &udp, 3, SPLICE_F_MORE));
	SEE(move(&p, &udp, 3, 0));
	SEE(get(&udp, LARGE));
	put(&p, 2 * PAGE);
	SEE(move(&p, &udp, PAGE + 1, SPLICE_F_MORE));
	SEE(move(&p, &udp, LARGE, 0));
	SEE(get(&udp, LARGE));
	put(&p, 10);
	vmsplice_in(&p, PAGE, 0);
	put(&p, 20);
	SEE(move(&p, &udp, LARGE, 0));
	SEE(get(&udp, LARGE));
}

/* SPLICE_F_NONBLOCK and the pipe's O_NONBLOCK are about the pipe. */
static void wait_despite_the_flags(struct pipe sockets)
{
	struct pipe p = new_pipe(0);

	for (int flags = SPLICE_F_NONBLOCK, round = 0; round < 2; round++, flags = 0) {
		struct call *mover = start_splice_with(sockets.r, p.w, flags);

		SEE(blocks(mover));
		put(&sockets, 1000);
		SEE(finish(mover));
		SEE(get(&p, LARGE));
		add_flags(p.w, O_NONBLOCK);
	}
	p.sent = sockets.sent;
	put(&p, CAPACITY);
	SEE(move(&sockets, &p, LARGE, 0));
	get(&p, LARGE);
	add_flags(sockets.r, O_NONBLOCK);
	SEE(move(&sockets, &p, LARGE, 0));
	remove_flags(sockets.r, O_NONBLOCK);
	close(p.r);
	SEE(move(&sockets, &p, LARGE, 0));
	SEE(got_sigpipe());
}

CASE(splice_waits_for_a_blocking_tcp_socket_despite_the_nonblock_flag, ALL | SPLICES)
{
	wait_despite_the_flags(loopback_sockets(SOCK_STREAM));
}

CASE(splice_waits_for_a_blocking_datagram_socket_despite_the_nonblock_flag, ALL | SPLICES)
{
	wait_despite_the_flags(unix_sockets(SOCK_DGRAM));
}

/* On one thread, since Linux's pipe stays locked while a splice waits for a socket. */
static long relay(struct call *call)
{
	struct pipe p = new_pipe(0);
	long total = 0;

	for (long left; (left = TRY(pipe_splice(call->in, NULL, p.w, NULL, LARGE, SPLICE_F_MOVE))) > 0;) {
		total += left;
		while (left > 0)
			left -= TRY(pipe_splice(p.r, NULL, call->out, NULL, left, SPLICE_F_MOVE));
	}
	prove_references(p.r, 1);
	return total;
}

CASE(splice_relays_a_tcp_stream, PAIR | SPLICES)
{
	struct pipe in = loopback_sockets(SOCK_STREAM), out = loopback_sockets(SOCK_STREAM);
	struct call *mover = START(relay, .in = in.r, .out = out.w);
	struct call *writer = start_put(&in, STREAM_SIZE);

	SEE(get_all(&out, STREAM_SIZE));
	SEE(finish(writer));
	close(in.w);
	SEE(finish(mover));
}

/* Linux's pipe stays locked meanwhile, and so refuses the flag on an end that has been spliced. */
static void write_behind_a_splice(struct pipe sockets)
{
	struct pipe p = new_pipe(0);
	struct call *mover = start_splice(sockets.r, p.w);

	SEE(blocks(mover));
	SEE(pwritev2(p.w, &(struct iovec){ stream, 10 }, 1, -1, RWF_NOWAIT));
	put(&sockets, 100);
	SEE(finish(mover));
	SEE(get(&p, LARGE));
}

CASE(splice_that_waits_for_a_unix_socket_holds_up_no_nowait_write, ALL | SPLICES)
{
	write_behind_a_splice(unix_sockets(SOCK_STREAM));
	write_behind_a_splice(unix_sockets(SOCK_DGRAM));
}

CASE(splice_that_waits_for_an_ip_socket_holds_up_no_nowait_write, PAIR | SPLICES)
{
	write_behind_a_splice(loopback_sockets(SOCK_STREAM));
	write_behind_a_splice(loopback_sockets(SOCK_DGRAM));
}

/* Whoever touches the page waits, until the descriptor that this gives is closed. */
static int hold_page(char *page)
{
	int fd = TRY(syscall(SYS_userfaultfd, 0));
	struct uffdio_register range = { .range = { (unsigned long)page, PAGE }, .mode = UFFDIO_REGISTER_MODE_MISSING };

	TRY(ioctl(fd, UFFDIO_API, &(struct uffdio_api){ .api = UFFD_API }));
	TRY(ioctl(fd, UFFDIO_REGISTER, &range));
	return fd;
}

static long splice_once(struct call *call)
{
	return pipe_splice(call->in, NULL, call->out, NULL, PAGE, 0);
}

static long write_a_byte(struct call *call)
{
	return write(call->out, call->bytes, 1);
}

/* Data comes for a splice that waits, while another writer is stuck in its copy or behind that splice. */
static void kill_a_splice_beside_a_writer(struct pipe sockets)
{
	struct pipe p = new_pipe(0);
	struct call *mover = START_PROCESS(splice_once, .in = sockets.r, .out = p.w);
	char *page = (char *)TRY(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));

	MUST(blocks(mover));
	int hold = hold_page(page);
	struct call *writer = BEGIN(write_a_byte, .out = p.w, .bytes = page);
	await_state(writer->thread_id, "SD");
	put(&sockets, 1000);
	await_state(mover->thread_id, "SDZ");
	TRY(kill(mover->thread_id, SIGKILL));
	await_state(mover->thread_id, "DZ");
	close(hold);
	reap(mover);
	SEE(finish(writer));
	SEE(queued(sockets.r) + queued(p.r));
}

CASE(splice_from_a_unix_socket_that_is_killed_loses_nothing, PAIR | SPLICES | BULK)
{
	kill_a_splice_beside_a_writer(unix_sockets(SOCK_STREAM));
}

CASE(splice_from_a_tcp_socket_that_is_killed_loses_nothing, PAIR | SPLICES | BULK)
{
	kill_a_splice_beside_a_writer(loopback_sockets(SOCK_STREAM));
}
