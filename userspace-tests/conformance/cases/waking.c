// SPDX-License-Identifier: GPL-2.0
/* Signals to a large write, and which of several waiters room, data or a close wakes. */
#include "case.h"

enum { WAITERS = 4 };

CASE(signal_interrupts_a_large_write_that_has_moved_nothing, ALL | LENDS)
{
	struct pipe p = full_pipe(0);
	struct call *writer = start_put(&p, LARGE);

	interrupt(writer, 0);
	SEE(finish(writer));
	SEE(get(&p, LARGE));
}

CASE(signal_restarts_a_large_write_that_has_moved_nothing, ALL | LENDS)
{
	struct pipe p = full_pipe(0);
	struct call *writer = start_put(&p, LARGE);

	interrupt(writer, SA_RESTART);
	SEE(blocks(writer));
	SEE(get_all(&p, CAPACITY + LARGE));
	SEE(finish(writer));
}

CASE(signal_counts_what_was_read_meanwhile, ALL | LENDS)
{
	struct pipe p = new_pipe(0);
	struct call *writer = start_put(&p, LARGE);

	SEE(get_all(&p, LENDABLE));
	SEE(blocks(writer));
	interrupt(writer, SA_RESTART);
	SEE(finish(writer));
	prove_path(p.r);
	close(p.w);
	SEE(get_all(&p, LARGE));
}

CASE(signal_that_is_pending_does_not_stop_a_write_that_fits, ALL | LENDS)
{
	struct pipe p = new_pipe(0);

	/* The write raises the signal itself, as soon as it has anything to read. */
	send_sigpipe_for_sigio(p.r);
	SEE(put(&p, CAPACITY));
	SEE(got_sigpipe());
	SEE(get(&p, LARGE));
	prove_path(p.r);
}

CASE(wake_of_one_writer_for_each_free_page, ALL)
{
	struct pipe p = full_pipe(0);
	struct call *writers[WAITERS];

	for (int i = 0; i < WAITERS; i++)
		writers[i] = start_write(p.w, PAGE);
	get(&p, PAGE);
	SEE(count_done(writers, WAITERS, 1));
	get(&p, (WAITERS - 1) * PAGE);
	SEE(count_done(writers, WAITERS, WAITERS));
	SEE(queued(p.r));
}

CASE(wake_of_a_large_writer_that_lacks_one_page, ALL | LENDS)
{
	struct pipe p = new_pipe(0);
	struct call *writer = start_put(&p, CAPACITY + PAGE);

	SEE(blocks(writer));
	SEE(get(&p, PAGE));
	SEE(finish(writer));
	SEE(get(&p, LARGE));
	prove_path(p.r);
}

static long read_a_byte(struct call *call)
{
	return read(call->in, &(char){ 0 }, 1);
}

CASE(wake_of_one_reader_for_each_byte, ALL)
{
	struct pipe p = new_pipe(0);
	struct call *readers[WAITERS];

	for (int i = 0; i < WAITERS; i++)
		readers[i] = START(read_a_byte, .in = p.r);
	put(&p, 1);
	SEE(count_done(readers, WAITERS, 1));
	put(&p, WAITERS - 1);
	SEE(count_done(readers, WAITERS, WAITERS));
	SEE(queued(p.r));
}

CASE(wake_of_every_reader_by_a_large_write, ALL | LENDS)
{
	struct pipe p = new_pipe(0);
	struct call *readers[WAITERS];

	for (int i = 0; i < WAITERS; i++)
		readers[i] = START(read_a_byte, .in = p.r);
	SEE(put(&p, LENDABLE));
	SEE(count_done(readers, WAITERS, WAITERS));
	SEE(queued(p.r));
	prove_path(p.r);
}

CASE(wake_of_every_reader_by_a_close, ALL)
{
	struct pipe p = new_pipe(0);
	struct call *readers[WAITERS];

	for (int i = 0; i < WAITERS; i++)
		readers[i] = START(read_a_byte, .in = p.r);
	close(p.w);
	for (int i = 0; i < WAITERS; i++)
		SEE(finish(readers[i]));
}
