// SPDX-License-Identifier: GPL-2.0
/* Reads and writes, blocking and not, and what they give once the other end is gone. */
#include <limits.h>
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

CASE(read_returns_what_is_there, ALL | LENDS)
{
	struct pipe p = new_pipe(0);

	put(&p, 10);
	SEE(get(&p, 3));
	SEE(get(&p, PAGE));
	put(&p, 5);
	put(&p, LENDABLE);
	put(&p, 7);
	SEE(get(&p, LARGE));
	prove_path(p.r);
}

CASE(read_of_nothing_never_waits, ALL)
{
	struct pipe p = new_pipe(0);

	SEE(get(&p, 0));
	SEE(readv(p.r, NULL, 0));
}

CASE(read_waits_for_data, ALL)
{
	struct pipe p = new_pipe(0);
	struct call *reader = start_get(&p, PAGE);

	SEE(put(&p, 0));
	SEE(blocks(reader));
	put(&p, 10);
	SEE(finish(reader));
}

CASE(read_gives_the_data_then_end_of_file_ahead_of_eagain, ALL)
{
	struct pipe p = new_pipe(O_NONBLOCK);
	int duplicate = dup(p.w);

	SEE(get(&p, 1));
	put(&p, 10);
	close(p.w);
	SEE(get(&p, PAGE));
	SEE(get(&p, PAGE));
	close(duplicate);
	SEE(get(&p, PAGE));
	SEE(get(&p, PAGE));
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

CASE(write_that_fits_needs_no_reader_running, ALL | LENDS)
{
	struct pipe p = new_pipe(0);

	SEE(put(&p, CAPACITY));
	prove_path(p.r);
	close(p.w);
	SEE(get(&p, LARGE));
	SEE(get(&p, LARGE));
}

CASE(write_in_parts_that_fit_needs_no_reader_running, ALL)
{
	struct pipe p = new_pipe(0);

	for (int i = 0; i < 4; i++)
		SEE(put(&p, CAPACITY / 4));
	SEE(get(&p, LARGE));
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

CASE(write_without_blocking_takes_what_fits, ALL)
{
	struct pipe p = new_pipe(O_NONBLOCK);

	SEE(put(&p, LARGE));
	SEE(put(&p, 1));
	SEE(put(&p, LARGE));
	SEE(put(&p, 0));
	SEE(get(&p, LARGE));
}

CASE(write_of_up_to_a_page_is_all_or_nothing, ALL)
{
	struct pipe p = full_pipe(O_NONBLOCK);
	struct iovec halves[] = { { stream, PAGE / 2 }, { stream, PAGE / 2 } };

	get(&p, PAGE - 1);
	SEE(put(&p, PAGE));
	SEE(writev(p.w, halves, 2));
	get(&p, 1);
	SEE(put(&p, 2 * PAGE));
	SEE(get(&p, LARGE));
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

CASE(vectors_are_gathered_and_scattered, ALL | LENDS)
{
	struct pipe p = new_pipe(0);
	struct iovec from[] = { { stream, 3 }, { NULL, 0 }, { stream + 3, LENDABLE }, { stream + 3 + LENDABLE, 9 } };
	struct iovec to[] = { { NULL, 0 }, { scratch, PAGE + 1 }, { scratch + PAGE + 1, LARGE } };

	SEE(writev(p.w, from, LENGTH(from)));
	SEE(received(&p, readv(p.r, to, LENGTH(to))));
	SEE(writev(p.w, calloc(IOV_MAX + 1, sizeof(struct iovec)), IOV_MAX + 1));
}

CASE(no_reader_gives_epipe_and_sigpipe, ALL)
{
	struct pipe p = new_pipe(0);

	close(p.r);
	SEE(put(&p, 0));
	SEE(got_sigpipe());
	SEE(put(&p, 1));
	SEE(got_sigpipe());
	SEE(put(&p, LARGE));
	SEE(got_sigpipe());
	SEE(write(p.w, before_fault(0), 1));
}

CASE(no_reader_goes_ahead_of_eagain, ALL)
{
	struct pipe p = full_pipe(O_NONBLOCK);

	close(p.r);
	SEE(put(&p, 1));
	SEE(got_sigpipe());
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

CASE(nowait_works_on_the_blocking_ends_of_a_pair_alone, ALL)
{
	struct pipe p = new_pipe(0);

	SEE(get_with(&p, 1, RWF_NOWAIT));
	SEE(put_with(&p, LARGE, RWF_NOWAIT));
	SEE(put_with(&p, 1, RWF_NOWAIT));
	SEE(get_with(&p, LARGE, RWF_NOWAIT));
	close(p.w);
	SEE(get_with(&p, 1, RWF_NOWAIT));
}

CASE(nowait_beside_a_blocked_writer, ALL | LENDS)
{
	struct pipe p = new_pipe(0);

	SEE(blocks(start_put(&p, LARGE)));
	SEE(put_with(&p, 1, RWF_NOWAIT));
	SEE(get_with(&p, PAGE - 1, RWF_NOWAIT));
	prove_path(p.r);
}

CASE(nowait_is_refused_on_a_reopened_end, PAIR)
{
	struct pipe p = new_pipe(0), reopened = { .r = TRY(reopen(p.r, O_RDONLY)), .w = TRY(reopen(p.w, O_WRONLY)) };

	SEE(get_with(&reopened, 1, RWF_NOWAIT));
	SEE(put_with(&reopened, 1, RWF_NOWAIT));
	SEE(get_with(&p, 1, RWF_NOWAIT));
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

CASE(nowait_is_refused_after_vmsplice_and_a_splice_with_a_file, PAIR | SPLICES)
{
	struct pipe memory = new_pipe(0), file = new_pipe(0);

	SEE(pipe_vmsplice(memory.r, &(struct iovec){ scratch, 1 }, 1, SPLICE_F_NONBLOCK));
	SEE_NOWAIT(&memory);
	SEE(vmsplice_in(&memory, 1, 0));
	SEE_NOWAIT(&memory);
	SEE(sent(&file, pipe_splice(stream_file(10), NULL, file.w, NULL, 10, 0)));
	SEE_NOWAIT(&file);
	file.received += SEE(pipe_splice(file.r, NULL, stream_file(0), NULL, 1, 0));
	SEE_NOWAIT(&file);
}

CASE(nowait_outlasts_sendfile, PAIR | SPLICES)
{
	struct pipe p = new_pipe(0);

	SEE(sent(&p, sendfile(p.w, stream_file(10), NULL, 10)));
	SEE_NOWAIT(&p);
}

CASE(bad_buffer_stops_a_copy_at_the_last_whole_slot, ALL | LENDS)
{
	struct pipe written = new_pipe(O_NONBLOCK), waited_for = new_pipe(0), read_from = new_pipe(0);

	put(&written, 10);
	SEE(write(written.w, before_fault(PAGE + 200), 2 * PAGE + 100));
	SEE(queued(written.r));
	put(&waited_for, 10);
	SEE(write(waited_for.w, before_fault(LENDABLE + 200), LENDABLE + PAGE + 100));
	SEE(queued(waited_for.r));
	put(&read_from, 2 * PAGE);
	get(&read_from, PAGE - 100);
	SEE(read(read_from.r, before_fault(200), PAGE));
	SEE(queued(read_from.r));
}

CASE(bad_buffer_queues_nothing_of_a_small_write, ALL)
{
	struct pipe p = new_pipe(0);
	struct iovec half_bad[] = { { stream, 10 }, { before_fault(0), 10 } };

	for (int i = 0; i < 2; i++) {
		SEE(write(p.w, before_fault(0), 1));
		SEE(write(p.w, before_fault(100), 200));
		SEE(writev(p.w, half_bad, 2));
		SEE(queued(p.r));
		put(&p, 10);
	}
	SEE(get(&p, PAGE));
}

CASE(bad_buffer_leaves_the_pages_before_it_written, ALL | LENDS)
{
	struct pipe p = new_pipe(0);

	SEE(write(p.w, before_fault(0), LENDABLE));
	SEE(write(p.w, before_fault(LENDABLE), LARGE));
	SEE(get(&p, LARGE));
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

CASE(bad_buffer_consumes_nothing_of_a_small_read, ALL)
{
	struct pipe p = new_pipe(0);

	SEE(put(&p, 200));
	SEE(read(p.r, before_fault(0), 1));
	SEE(read(p.r, before_fault(100), 200));
	SEE(read(p.r, before_fault(200), PAGE) == 200);
	close(p.w);
	SEE(read(p.r, before_fault(0), 1));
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
