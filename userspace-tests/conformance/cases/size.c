// SPDX-License-Identifier: GPL-2.0
/* F_GETPIPE_SZ and F_SETPIPE_SZ. */
#include "case.h"

enum { LIMIT = 1 << 20 };

CASE(size_is_rounded_up_to_a_power_of_two, ALL)
{
	static const unsigned long sizes[] = {
		0, 1, PAGE, PAGE + 1, 3 * PAGE, CAPACITY + 1, LIMIT, LIMIT + 1, (1ul << 31) + 1, -1ul, (1ul << 32) + 1,
	};
	struct pipe p = new_pipe(0);

	SEE(pipe_get_size(p.r));
	for (size_t i = 0; i < LENGTH(sizes); i++) {
		SEE(pipe_set_size(i % 2 ? p.r : p.w, sizes[i]));
		SEE(pipe_get_size(p.w));
	}
}

CASE(size_is_what_fits, ALL)
{
	static const size_t sizes[] = { PAGE, 4 * PAGE, LIMIT, 2 * PAGE };
	struct pipe p = new_pipe(O_NONBLOCK);

	for (size_t i = 0; i < LENGTH(sizes); i++) {
		p.sent = p.received = 0;
		TRY(pipe_set_size(p.w, sizes[i]));
		SEE(events(p.w));
		SEE(put(&p, STREAM_SIZE));
		SEE(events(p.w));
		SEE(get(&p, STREAM_SIZE));
	}
}

CASE(size_is_what_fits_with_no_reader_running, ALL | LENDS)
{
	struct pipe p = new_pipe(0);

	TRY(pipe_set_size(p.w, LARGE));
	SEE(put(&p, LARGE));
	SEE(get(&p, STREAM_SIZE));
	prove_path(p.r);
}

CASE(size_under_the_contents_is_busy, ALL)
{
	struct pipe p = new_pipe(0);

	put(&p, 2 * PAGE + 1);
	SEE(pipe_set_size(p.w, 2 * PAGE));
	SEE(pipe_get_size(p.w));
	SEE(pipe_set_size(p.w, 4 * PAGE));
	SEE(get(&p, LARGE));
}

CASE(size_under_a_blocked_write_is_busy, ALL | LENDS)
{
	struct pipe p = new_pipe(0);
	struct call *writer = start_put(&p, LARGE);

	SEE(pipe_set_size(p.r, PAGE));
	SEE(get_all(&p, LARGE));
	SEE(finish(writer));
	prove_path(p.r);
}

CASE(size_over_the_limit_needs_privilege_unless_it_shrinks, ALL)
{
	struct pipe p = new_pipe(0), big = new_pipe(0);

	SEE(pipe_set_size(big.w, 4 * LIMIT));
	become_nobody();
	SEE(pipe_set_size(p.w, LIMIT + 1));
	SEE(pipe_set_size(p.w, LIMIT));
	SEE(pipe_set_size(big.w, 4 * LIMIT));
	SEE(pipe_set_size(big.w, 2 * LIMIT));
	SEE(pipe_set_size(big.w, 4 * LIMIT));
}

CASE(size_that_grows_releases_a_blocked_writer, ALL | LENDS)
{
	struct pipe p = new_pipe(0);
	struct call *writer = start_put(&p, LARGE);

	SEE(blocks(writer));
	SEE(pipe_set_size(p.r, LARGE));
	SEE(finish(writer));
	SEE(get(&p, STREAM_SIZE));
	prove_path(p.r);
}

CASE(size_changes_keep_contents_that_wrap, ALL)
{
	static const size_t sizes[] = { LARGE, CAPACITY / 2, CAPACITY };
	struct pipe p = full_pipe(O_NONBLOCK);

	get(&p, CAPACITY - PAGE);
	put(&p, 3 * PAGE + 5);
	for (size_t i = 0; i < LENGTH(sizes); i++) {
		SEE(pipe_set_size(p.w, sizes[i]));
		SEE(get(&p, 1000));
		SEE(put(&p, 1001));
	}
	SEE(get(&p, LARGE));
}

CASE(size_changes_under_a_blocked_reader, ALL)
{
	struct pipe p = new_pipe(0);
	struct call *reader = start_get(&p, PAGE);

	SEE(pipe_set_size(p.w, PAGE));
	SEE(blocks(reader));
	put(&p, 10);
	SEE(finish(reader));
}

CASE(size_stays_as_promised_under_a_stream, ALL)
{
	struct pipe p = new_pipe(0);
	struct call *writer = start_put(&p, STREAM_SIZE / 2);

	SEE(get_all(&p, STREAM_SIZE / 2));
	SEE(finish(writer));
	SEE(pipe_get_size(p.r));
	prove_path(p.r);
}
