// SPDX-License-Identifier: GPL-2.0
/* Making pipes, and reads, writes, polls and splices, through io_uring. */
#include <liburing.h>

#include "case.h"

/* IORING_OP_PIPE, which headers before Linux 6.16 lack. */
enum { OP_PIPE = 62 };

static struct io_uring ring;

static struct io_uring_sqe *new_request(void)
{
	if (!ring.ring_fd)
		MUST(io_uring_queue_init(4, &ring, 0) == 0);
	return io_uring_get_sqe(&ring);
}

static void submit(void)
{
	MUST(io_uring_submit(&ring) == 1);
}

static void submit_get(struct pipe *p, size_t length)
{
	io_uring_prep_read(new_request(), p->r, scratch, length, -1);
	submit();
}

static void submit_put(struct pipe *p, size_t length)
{
	io_uring_prep_write(new_request(), p->w, stream + p->sent, length, -1);
	submit();
}

/* Waits for the next result, and gives it as a system call would. */
static long completion(void)
{
	struct io_uring_cqe *entry;

	while (io_uring_wait_cqe(&ring, &entry) == -EINTR)
		;
	int result = entry->res;
	io_uring_cqe_seen(&ring, entry);
	errno = -result;
	return result < 0 ? -1 : result;
}

CASE(io_uring_moves_data_that_is_ready, ALL)
{
	struct pipe p = new_pipe(0);

	submit_put(&p, LENDABLE + 1);
	SEE(completion());
	submit_get(&p, LARGE);
	SEE(received(&p, completion()));
}

CASE(io_uring_read_waits_for_data_and_for_end_of_file, ALL)
{
	struct pipe p = new_pipe(0);

	submit_get(&p, PAGE);
	SEE(io_uring_cq_ready(&ring));
	put(&p, 10);
	SEE(received(&p, completion()));
	submit_get(&p, PAGE);
	close(p.w);
	SEE(completion());
}

/* A plain read would give end of file. Since a FIFO refuses RWF_NOWAIT, io_uring polls first. */
CASE(io_uring_read_waits_for_a_fifos_first_writer, NAMED | BULK)
{
	const char *path = new_name();
	struct pipe p = { .r = TRY(open(path, O_RDONLY | O_NONBLOCK)) };

	require_kind(p.r);
	remove_flags(p.r, O_NONBLOCK);
	submit_get(&p, PAGE);
	SEE(io_uring_cq_ready(&ring));
	p.w = TRY(open(path, O_WRONLY));
	put(&p, 10);
	SEE(received(&p, completion()));
}

CASE(io_uring_reads_a_large_write, ALL | LENDS)
{
	struct pipe p = new_pipe(0);
	struct call *writer = start_put(&p, LARGE);

	while (p.received < LARGE) {
		submit_get(&p, LARGE);
		MUST(received(&p, completion()) > 0);
	}
	SEE(finish(writer));
	prove_path(p.r);
}

CASE(io_uring_write_waits_for_room_and_for_no_reader, ALL)
{
	struct pipe p = full_pipe(0);

	submit_put(&p, PAGE);
	SEE(io_uring_cq_ready(&ring));
	get(&p, PAGE);
	SEE(sent(&p, completion()));
	submit_put(&p, PAGE);
	close(p.r);
	SEE(completion());
}

CASE(io_uring_write_takes_what_fits, ALL)
{
	struct pipe p = new_pipe(0);

	submit_put(&p, LARGE);
	SEE(completion());
	SEE(get(&p, LARGE));
}

CASE(io_uring_uses_registered_buffers, ALL)
{
	struct pipe p = new_pipe(0);
	struct iovec buffers[] = { { stream, CAPACITY }, { scratch, CAPACITY } };
	struct io_uring_sqe *request = new_request();

	MUST(io_uring_register_buffers(&ring, buffers, 2) == 0);
	io_uring_prep_write_fixed(request, p.w, stream, LENDABLE + 5, -1, 0);
	request->flags |= IOSQE_ASYNC;
	submit();
	SEE(completion());
	io_uring_prep_read_fixed(new_request(), p.r, scratch, CAPACITY, -1, 1);
	submit();
	SEE(received(&p, completion()));
}

CASE(io_uring_read_that_is_cancelled_takes_nothing, ALL)
{
	struct pipe p = new_pipe(0);
	struct io_uring_sync_cancel_reg cancel = { .fd = p.r, .flags = IORING_ASYNC_CANCEL_FD, .timeout = { -1, -1 } };

	submit_get(&p, PAGE);
	SEE(io_uring_register_sync_cancel(&ring, &cancel));
	SEE(completion());
	put(&p, 10);
	SEE(get(&p, PAGE));
}

CASE(io_uring_multishot_poll_fires_for_every_write, ALL)
{
	struct pipe p = new_pipe(0);

	io_uring_prep_poll_multishot(new_request(), p.r, POLLIN);
	submit();
	for (int i = 0; i < 3; i++) {
		put(&p, 1);
		SEE(completion() & POLLIN);
	}
}

static struct io_uring_sqe *new_pipe_request(int *fds, int flags)
{
	struct io_uring_sqe *request = new_request();

	io_uring_prep_rw(OP_PIPE, request, 0, fds, 0, 0);
	request->rw_flags = flags;
	return request;
}

static long submit_and_wait(void)
{
	submit();
	return completion();
}

static void see_new_pipe(struct pipe p)
{
	require_kind(p.r);
	SEE(fcntl(p.r, F_GETFL));
	SEE(fcntl(p.w, F_GETFL));
	SEE(fcntl(p.r, F_GETFD));
	SEE(put(&p, 10));
	SEE(get(&p, PAGE));
}

CASE(io_uring_makes_a_pipe, PAIR | NEEDS_TAKEOVER)
{
	static const int flags[] = { 0, O_CLOEXEC | O_NONBLOCK | O_DIRECT };
	int fds[2];

	for (size_t i = 0; i < 2 * LENGTH(flags); i++) {
		/* With IOSQE_ASYNC, a worker thread makes it. */
		new_pipe_request(fds, flags[i / 2])->flags |= i % 2 ? IOSQE_ASYNC : 0;
		TRY(submit_and_wait());
		see_new_pipe((struct pipe){ .r = fds[0], .w = fds[1] });
	}
	new_pipe_request(fds, O_APPEND);
	SEE(submit_and_wait());
	new_pipe_request(NULL, 0);
	SEE(submit_and_wait());
	SEE(dup(0) - fds[1]);
}

static int install(int slot)
{
	io_uring_prep_fixed_fd_install(new_request(), slot, 0);
	return TRY(submit_and_wait());
}

CASE(io_uring_makes_a_pipe_of_direct_descriptors, PAIR | NEEDS_TAKEOVER)
{
	int slots[2];

	new_pipe_request(slots, 0)->file_index = IORING_FILE_INDEX_ALLOC;
	MUST(io_uring_register_files_sparse(&ring, 2) == 0);
	TRY(submit_and_wait());
	see_new_pipe((struct pipe){ .r = install(slots[0]), .w = install(slots[1]) });
}

/* An offset of -1 stands for none. */
static void submit_splice(int in, off_t in_offset, int out, off_t out_offset, unsigned flags)
{
	io_uring_prep_splice(new_request(), in, in_offset, out, out_offset, LARGE, flags);
	submit();
}

BETWEEN_PIPES(io_uring_splices, ALL | NEEDS_TAKEOVER | ON_ANY_BSDPIPE)
{
	submit_splice(from.r, -1, to.w, -1, SPLICE_F_NONBLOCK);
	SEE(completion());
	submit_splice(from.r, 0, to.w, -1, 0);
	SEE(completion());
	submit_splice(from.r, -1, to.w, -1, 0);
	put(&from, 100);
	SEE(completion());
	SEE(get(&to, PAGE));
	SEE(queued(from.r));
	submit_splice(from.r, -1, to.w, -1, 0);
	close(from.w);
	SEE(completion());
}

BETWEEN_PIPES(io_uring_tees, ALL | NEEDS_TAKEOVER | ON_ANY_BSDPIPE)
{
	put(&from, PAGE + 100);
	io_uring_prep_tee(new_request(), from.r, to.w, LARGE, 0);
	SEE(submit_and_wait());
	SEE(get(&to, LARGE));
	SEE(get(&from, LARGE));
	io_uring_prep_tee(new_request(), from.r, to.w, LARGE, SPLICE_F_NONBLOCK);
	SEE(submit_and_wait());
	io_uring_prep_tee(new_request(), from.r, stream_file(0), LARGE, 0);
	SEE(submit_and_wait());
}

CASE(io_uring_splices_a_file_in_and_out, ALL | NEEDS_TAKEOVER | ON_ANY_BSDPIPE)
{
	struct pipe p = new_pipe(0);
	int copy = stream_file(10);

	submit_splice(stream_file(LENDABLE), 10, p.w, -1, 0);
	SEE(completion());
	submit_splice(p.r, -1, copy, 10, 0);
	SEE(completion());
	MUST(holds_stream(copy, 0, LENDABLE));
	prove_references(p.r, LENDABLE - 10);
}
