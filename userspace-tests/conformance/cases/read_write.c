// SPDX-License-Identifier: GPL-2.0
/* Reads and writes beside a write that is blocked. The differential suite has the calls that need not wait. */
#include <sys/sendfile.h>

#include "case.h"

/* Newer than the C library's headers. */
#ifndef RWF_NOSIGNAL
#define RWF_NOSIGNAL 0x100
#endif

static long put_with(struct pipe *p, size_t length, int flags)
{
	return sent(p, pwritev2(p->w, &(struct iovec){ stream + p->sent, length }, 1, -1, flags));
}

static long get_with(struct pipe *p, size_t length, int flags)
{
	return received(p, preadv2(p->r, &(struct iovec){ scratch, length }, 1, -1, flags));
}

CASE(read_without_blocking_takes_from_a_blocked_writer, ALL | LENDS)
{
	struct pipe p = new_pipe(0);
	struct call *writer = start_put(&p, LARGE);

	add_flags(p.r, O_NONBLOCK);
	SEE(get(&p, 1));
	SEE(get(&p, LENDABLE));
	remove_flags(p.r, O_NONBLOCK);
	SEE(get_all(&p, LARGE - LENDABLE - 1));
	SEE(finish(writer));
	prove_path(p.r);
}

CASE(write_ends_once_the_reader_has_taken_the_excess, ALL | LENDS)
{
	struct pipe p = new_pipe(0);
	struct call *writer = start_put(&p, LARGE);

	SEE(blocks(writer));
	SEE(get_all(&p, LARGE - CAPACITY));
	SEE(finish(writer));
	SEE(get(&p, LARGE));
	prove_path(p.r);
}

CASE(write_of_up_to_a_page_waits_for_room_for_all_of_it, ALL)
{
	struct pipe p = full_pipe(0);

	get(&p, PAGE - 1);
	struct call *writer = start_put(&p, PAGE);
	SEE(blocks(writer));
	SEE(queued(p.r));
	get(&p, 1);
	SEE(finish(writer));
	SEE(get(&p, LARGE));
}

CASE(write_without_blocking_does_not_wait_behind_a_blocked_writer, ALL | LENDS)
{
	struct pipe p = new_pipe(0);
	int second = TRY(reopen(p.w, O_WRONLY | O_NONBLOCK));

	SEE(blocks(start_put(&p, LARGE)));
	SEE(write(second, stream, 1));
	SEE(write(second, stream, LARGE));
	prove_path(p.r);
}

CASE(write_that_waits_goes_on_in_packets_of_a_page, ALL)
{
	struct pipe p = new_pipe(O_DIRECT);
	struct call *writer = start_put(&p, CAPACITY + PAGE + 5);

	while (p.received < CAPACITY + PAGE + 5)
		MUST(SEE(get(&p, LARGE)) > 0);
	SEE(finish(writer));
}

CASE(no_reader_after_progress_gives_the_count_and_sigpipe, ALL | LENDS)
{
	struct pipe p = new_pipe(0);
	struct call *writer = start_put(&p, LARGE);

	close(p.r);
	SEE(finish(writer));
	SEE(got_sigpipe());
	prove_path(p.w);
}

static long put_without_signal(struct call *call)
{
	return put_with(call->pipe, call->length, RWF_NOSIGNAL);
}

CASE(no_reader_sends_no_signal_with_rwf_nosignal, ALL | LENDS)
{
	struct pipe p = new_pipe(0);
	struct call *writer = START(put_without_signal, .pipe = &p, .length = LARGE);

	close(p.r);
	SEE(finish(writer));
	SEE(put_with(&p, 1, RWF_NOSIGNAL));
	SEE(got_sigpipe());
	prove_path(p.w);
}

CASE(nowait_beside_a_blocked_writer, ALL | LENDS)
{
	struct pipe p = new_pipe(0);

	SEE(blocks(start_put(&p, LARGE)));
	SEE(put_with(&p, 1, RWF_NOWAIT));
	SEE(get_with(&p, PAGE - 1, RWF_NOWAIT));
	prove_path(p.r);
}

#define SEE_NOWAIT(p) (SEE(put_with(p, 1, RWF_NOWAIT)), SEE(get_with(p, 1, RWF_NOWAIT)))

BETWEEN_PIPES(nowait_is_refused_on_an_end_that_was_spliced_but_not_after_tee, PAIR)
{
	to.sent = put(&from, 10);
	SEE(pipe_tee(from.r, to.w, 10, 0));
	SEE_NOWAIT(&from);
	SEE_NOWAIT(&to);
	from.received += SEE(move(&from, &to, 1, 0));
	SEE_NOWAIT(&from);
	SEE_NOWAIT(&to);
}

CASE(nowait_outlasts_sendfile, PAIR | SPLICES)
{
	struct pipe p = new_pipe(0);

	SEE(sent(&p, sendfile(p.w, stream_file(10), NULL, 10)));
	SEE_NOWAIT(&p);
}

/* Some processors' copies stop a few bytes short of a fault. A page must not be lost for that. */
CASE(bad_buffer_costs_no_page_before_it_at_any_alignment, ALL | LENDS)
{
	for (size_t shift = 0; shift < 32; shift += 13) {
		struct pipe p = new_pipe(0);

		put(&p, shift);
		get_all(&p, shift);
		SEE(write(p.w, before_fault(3 * PAGE), LENDABLE));
		SEE(read(p.r, before_fault(PAGE), LENDABLE));
		SEE(read(p.r, before_fault(LENDABLE), LENDABLE));
		close(p.r);
		close(p.w);
	}
}

CASE(bad_buffer_leaves_the_pages_before_it_read, ALL | LENDS)
{
	struct pipe p = new_pipe(0);
	struct call *writer = start_put(&p, LARGE);

	SEE(read(p.r, before_fault(0), LARGE));
	p.received += SEE(read(p.r, before_fault(LENDABLE), LARGE));
	SEE(get_all(&p, LARGE - p.received));
	SEE(finish(writer));
	prove_path(p.r);
}
