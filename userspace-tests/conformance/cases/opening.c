// SPDX-License-Identifier: GPL-2.0
/* A FIFO's open rules, and reopening a pipe through /proc. */
#include "case.h"

CASE(open_for_reading_waits_for_a_writer_even_one_that_closes_at_once, NAMED)
{
	const char *path = new_name();
	struct call *first = start_open(path, O_RDONLY), *second = start_open(path, O_RDONLY);

	SEE(blocks(first));
	SEE(blocks(second));
	close(TRY(open(path, O_WRONLY | O_NONBLOCK)));
	SEE(read(finish(first), scratch, 1));
	SEE(events(finish(second)));
}

CASE(open_for_writing_waits_for_a_reader_even_one_that_closes_at_once, NAMED)
{
	const char *path = new_name();
	struct call *first = start_open(path, O_WRONLY), *second = start_open(path, O_WRONLY);

	SEE(blocks(first));
	SEE(blocks(second));
	close(TRY(open(path, O_RDONLY)));
	SEE(write(finish(first), stream, 1));
	SEE(events(finish(second)));
}

CASE(open_for_both_never_waits_and_is_its_own_partner, NAMED)
{
	const char *path = new_name();
	struct call *reader = start_open(path, O_RDONLY);
	int fd = TRY(open(path, O_RDWR | O_NONBLOCK));
	struct pipe p = { .r = fd, .w = fd };

	SEE(close(finish(reader)));
	SEE(events(fd));
	SEE(get(&p, 1));
	SEE(put(&p, 10));
	SEE(events(fd));
	SEE(get(&p, PAGE));
	SEE(close(open(new_name(), O_RDWR)));
}

CASE(open_shows_no_hang_up_before_a_writer_has_come_and_gone, NAMED)
{
	const char *path = new_name();
	int early = TRY(open(path, O_RDONLY | O_NONBLOCK));

	SEE(events(early));
	SEE(read(early, scratch, 1));
	close(TRY(open(path, O_WRONLY)));
	int late = TRY(open(path, O_RDONLY | O_NONBLOCK));
	SEE(events(early));
	SEE(events(late));
	int writer = TRY(open(path, O_WRONLY));
	SEE(events(early));
	SEE(read(early, scratch, 1));
	close(writer);
	SEE(events(late));
}

CASE(open_with_truncation_does_nothing, ALL)
{
	struct pipe p = new_pipe(0);

	put(&p, 10);
	SEE(close(reopen(p.w, O_WRONLY | O_TRUNC)));
	SEE(get(&p, PAGE));
}

CASE(open_finds_the_data_until_the_last_close, NAMED)
{
	const char *path = new_name();
	int first = TRY(open(path, O_RDWR)), writer = TRY(open(path, O_WRONLY));

	TRY(pipe_set_size(writer, LARGE));
	TRY(write(writer, stream, 10));
	close(first);
	int second = TRY(open(path, O_RDONLY));
	SEE(queued(second));
	close(second);
	close(writer);
	int fresh = TRY(open(path, O_RDWR));
	SEE(queued(fresh));
	SEE(pipe_get_size(fresh));
}

CASE(open_that_is_interrupted_leaves_no_partner, NAMED)
{
	const char *path = new_name();
	struct call *opener = start_open(path, O_RDONLY);

	interrupt(opener, 0);
	SEE(finish(opener));
	SEE(open(path, O_WRONLY | O_NONBLOCK));
	opener = start_open(path, O_WRONLY);
	interrupt(opener, 0);
	SEE(finish(opener));
	SEE(read(open(path, O_RDONLY | O_NONBLOCK), scratch, 1));
}

CASE(open_is_restarted_after_a_signal, NAMED)
{
	const char *path = new_name();
	struct call *opener = start_open(path, O_WRONLY);

	interrupt(opener, SA_RESTART);
	SEE(blocks(opener));
	TRY(open(path, O_RDONLY));
	SEE(write(finish(opener), stream, 1));
}

CASE(open_for_neither_direction_is_refused, ALL)
{
	SEE(reopen(new_pipe(0).r, O_ACCMODE));
}

CASE(open_for_direct_io_is_refused, ALL)
{
	SEE(reopen(new_pipe(0).w, O_WRONLY | O_DIRECT));
}

CASE(reopen_has_flags_of_its_own, ALL)
{
	struct pipe p = new_pipe(0);

	TRY(dup2(p.r, STDIN_FILENO));
	int second = TRY(open("/dev/stdin", O_RDONLY | O_NONBLOCK));
	SEE(read(second, scratch, 1));
	SEE(fcntl(p.r, F_GETFL) & O_NONBLOCK);
	put(&p, 10);
	SEE(read(second, scratch, PAGE));
}

CASE(reopen_never_waits, PAIR)
{
	struct pipe no_writer = new_pipe(0), no_reader = new_pipe(0);

	close(no_writer.w);
	close(no_reader.r);
	SEE(events(reopen(no_writer.r, O_RDONLY)));
	SEE(events(reopen(no_writer.r, O_RDONLY | O_NONBLOCK)));
	SEE(events(reopen(no_reader.w, O_WRONLY)));
	SEE(events(reopen(no_reader.w, O_WRONLY | O_NONBLOCK)));
}

CASE(reopen_checks_permissions, ALL)
{
	struct pipe p = new_pipe(0);

	become_nobody();
	SEE(reopen(p.r, O_RDONLY));
	SEE(reopen(p.w, O_WRONLY));
	SEE(put(&p, 10));
	SEE(get(&p, PAGE));
}
