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

CASE(size_under_a_blocked_write_is_busy_and_one_over_it_ends_it, ALL | LENDS)
{
	struct pipe p = new_pipe(0);
	struct call *writer = start_put(&p, LARGE);

	SEE(pipe_set_size(p.r, PAGE));
	SEE(blocks(writer));
	SEE(pipe_set_size(p.r, LARGE));
	SEE(finish(writer));
	SEE(get(&p, STREAM_SIZE));
	prove_path(p.r);
}
