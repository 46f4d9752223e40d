// SPDX-License-Identifier: GPL-2.0
/* Reads, writes and polls through io_uring. */
#include <liburing.h>

#include "case.h"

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

CASE(io_uring_moves_data_that_is_ready, ALL | AS_PIPE)
{
	struct pipe p = new_pipe(0);

	submit_put(&p, LENDABLE + 1);
	SEE(completion());
	submit_get(&p, LARGE);
	SEE(received(&p, completion()));
}

CASE(io_uring_read_waits_for_data_and_for_end_of_file, ALL | AS_PIPE)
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

CASE(io_uring_reads_a_large_write, ALL | AS_PIPE | LENDS)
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

CASE(io_uring_write_waits_for_room_and_for_no_reader, ALL | AS_PIPE)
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

CASE(io_uring_write_takes_what_fits, ALL | AS_PIPE)
{
	struct pipe p = new_pipe(0);

	submit_put(&p, LARGE);
	SEE(completion());
	SEE(get(&p, LARGE));
}

CASE(io_uring_uses_registered_buffers, ALL | AS_PIPE)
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

CASE(io_uring_read_that_is_cancelled_takes_nothing, ALL | AS_PIPE)
{
	struct pipe p = new_pipe(0);
	struct io_uring_sync_cancel_reg cancel = { .fd = p.r, .flags = IORING_ASYNC_CANCEL_FD, .timeout = { -1, -1 } };

	submit_get(&p, PAGE);
	SEE(io_uring_register_sync_cancel(&ring, &cancel));
	SEE(completion());
	put(&p, 10);
	SEE(get(&p, PAGE));
}

CASE(io_uring_multishot_poll_fires_for_every_write, ALL | AS_PIPE)
{
	struct pipe p = new_pipe(0);

	io_uring_prep_poll_multishot(new_request(), p.r, POLLIN);
	submit();
	for (int i = 0; i < 3; i++) {
		put(&p, 1);
		SEE(completion() & POLLIN);
	}
}
