// SPDX-License-Identifier: GPL-2.0
/* splice and tee from one pipe to another. */
#include "case.h"

/* Fills `to`, and puts in `from` the bytes that come next. */
static void fill_and_follow(struct pipe *to, struct pipe *from, size_t length)
{
	from->sent = from->received = put(to, CAPACITY);
	put(from, length);
}

BETWEEN_PIPES(splice_carries_a_large_write, ALL | LENDS)
{
	struct call *writer = start_put(&from, LARGE);

	while (to.received < LARGE)
		get_all(&to, TRY(move(&from, &to, LARGE, 0)));
	SEE(finish(writer));
}

BETWEEN_PIPES(splice_with_either_end_nonblocking, ALL)
{
	add_flags(from.r, O_NONBLOCK);
	SEE(move(&from, &to, PAGE, 0));
	remove_flags(from.r, O_NONBLOCK);
	add_flags(to.w, O_NONBLOCK);
	SEE(move(&from, &to, PAGE, 0));
	fill_and_follow(&to, &from, 10);
	SEE(move(&from, &to, PAGE, 0));
}

/* Into a Linux pipe this is a documented difference. */
CASE(splice_from_a_nonblocking_end_does_not_wait_for_room, ALL | SPLICES)
{
	struct pipe to = full_pipe(0), sources[] = { new_pipe(O_NONBLOCK), linux_pipe(O_NONBLOCK) };

	for (size_t i = 0; i < LENGTH(sources); i++) {
		put(&sources[i], 10);
		SEE(move(&sources[i], &to, PAGE, 0));
	}
}

BETWEEN_PIPES(splice_that_waits_for_data_blocks_nobody, ALL)
{
	struct call *mover = start_splice(from.r, to.w);

	SEE(put(&to, 10));
	SEE(queued(to.r));
	SEE(get(&to, PAGE));
	SEE(read(reopen(from.r, O_RDONLY | O_NONBLOCK), scratch, 1));
	SEE(blocks(mover));
	from.sent = to.sent;
	put(&from, 20);
	SEE(finish(mover));
	SEE(get(&to, PAGE));
}

BETWEEN_PIPES(splice_that_waits_for_room_blocks_nobody, ALL)
{
	fill_and_follow(&to, &from, 10);
	struct call *mover = start_splice(from.r, to.w);

	SEE(put(&from, 20));
	SEE(queued(from.r));
	SEE(get(&from, 5));
	SEE(write(reopen(to.w, O_WRONLY | O_NONBLOCK), stream, 1));
	SEE(blocks(mover));
	SEE(get_all(&to, CAPACITY));
	SEE(finish(mover));
	to.received += 5;
	SEE(get(&to, PAGE));
}

BETWEEN_PIPES(splice_and_tee_at_end_of_file_still_need_a_reader, ALL)
{
	close(from.w);
	close(to.r);
	SEE(move(&from, &to, PAGE, 0));
	SEE(got_sigpipe());
	SEE(pipe_tee(from.r, to.w, PAGE, 0));
	SEE(got_sigpipe());
}

BETWEEN_PIPES(splice_and_tee_at_end_of_file_still_need_room, PAIR)
{
	fill_and_follow(&to, &from, 0);
	close(from.w);
	SEE(move(&from, &to, PAGE, SPLICE_F_NONBLOCK));
	SEE(pipe_tee(from.r, to.w, PAGE, SPLICE_F_NONBLOCK));
}

BETWEEN_PIPES(splice_wakes_a_reader_and_a_writer, ALL)
{
	struct call *reader = start_get(&to, PAGE);

	put(&from, CAPACITY);
	struct call *writer = start_put(&from, PAGE);
	SEE(move(&from, &to, PAGE, 0));
	SEE(finish(reader));
	SEE(finish(writer));
}

CASE(splice_between_two_refuses_bad_arguments, ALL | SPLICES)
{
	struct pipe from = new_pipe(0), to = new_pipe(0);
	off_t offset = 0;

	put(&from, 10);
	SEE(pipe_splice(from.r, &offset, to.w, NULL, 1, 0));
	SEE(pipe_splice(from.r, NULL, to.w, &offset, 1, 0));
	SEE(pipe_splice(from.w, NULL, to.w, NULL, 1, 0));
	SEE(pipe_splice(from.r, NULL, to.r, NULL, 1, 0));
	SEE(pipe_splice(from.r, NULL, -1, NULL, 1, 0));
	SEE(pipe_splice(from.r, NULL, -1, NULL, 0, 0));
	SEE(move(&from, &from, 1, 0));
	SEE(move(&from, &to, 1, 0x100));
	SEE(get(&from, PAGE));
}

CASE(tee_copies_a_large_write, ALL | LENDS | SPLICES)
{
	struct pipe from = new_pipe(0), to = new_pipe(0);
	struct call *writer = start_put(&from, LARGE);

	while (to.received < LARGE)
		get_all(&from, get_all(&to, TRY(pipe_tee(from.r, to.w, LARGE, 0))));
	SEE(finish(writer));
	prove_path(from.r);
}

CASE(tee_refuses_bad_arguments, ALL | SPLICES)
{
	struct pipe from = new_pipe(0), to = new_pipe(0);

	put(&from, 10);
	SEE(pipe_tee(from.r, from.w, 1, 0));
	SEE(pipe_tee(from.w, to.w, 1, 0));
	SEE(pipe_tee(from.r, to.r, 1, 0));
	SEE(pipe_tee(from.r, -1, 1, 0));
	SEE(pipe_tee(from.r, stream_file(0), 1, 0));
	SEE(pipe_tee(stream_file(1), to.w, 1, 0));
	SEE(pipe_tee(from.r, to.w, 1, 0x100));
}
