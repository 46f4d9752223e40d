// SPDX-License-Identifier: GPL-2.0
/* Packet mode: O_DIRECT on the writing end. */
#include "case.h"

CASE(packets_are_read_one_at_a_time, ALL)
{
	static const size_t lengths[] = { 1, 100, 0, PAGE, 7 };
	struct pipe p = new_pipe(O_DIRECT | O_NONBLOCK);

	for (size_t i = 0; i < LENGTH(lengths); i++)
		SEE(put(&p, lengths[i]));
	SEE(queued(p.r));
	for (size_t i = 0; i < LENGTH(lengths); i++)
		SEE(get(&p, LARGE));
}

CASE(packets_lose_what_a_read_did_not_ask_for, ALL)
{
	struct pipe p = new_pipe(O_DIRECT);

	put(&p, 100);
	put(&p, 50);
	SEE(get(&p, 0));
	SEE(get(&p, 10));
	SEE(queued(p.r));
	p.received = 100;
	SEE(get(&p, PAGE));
}

CASE(packets_are_at_most_a_page, ALL)
{
	struct pipe p = new_pipe(O_DIRECT);
	struct call *writer = start_put(&p, CAPACITY + PAGE + 5);

	while (p.received < CAPACITY + PAGE + 5)
		MUST(SEE(get(&p, LARGE)) > 0);
	SEE(finish(writer));
}

CASE(packets_gather_a_vector, ALL)
{
	struct pipe p = new_pipe(O_DIRECT);
	struct iovec parts[] = { { stream, 10 }, { stream + 10, 20 } };

	SEE(writev(p.w, parts, 2));
	SEE(get(&p, PAGE));
}

CASE(packets_begin_and_end_with_the_flag, ALL | LENDS)
{
	struct pipe p = new_pipe(0);

	put(&p, LENDABLE);
	prove_path(p.r);
	add_flags(p.w, O_DIRECT);
	put(&p, 10);
	put(&p, 20);
	remove_flags(p.w, O_DIRECT);
	put(&p, 30);
	put(&p, 40);
	SEE(get(&p, 100));
	for (int i = 0; i < 3; i++)
		SEE(get(&p, LARGE));
}

CASE(packets_join_plain_bytes_whose_slot_has_room, ALL)
{
	struct pipe p = new_pipe(O_NONBLOCK);

	put(&p, 10);
	add_flags(p.w, O_DIRECT);
	put(&p, 20);
	put(&p, 30);
	SEE(get(&p, PAGE));
	remove_flags(p.w, O_DIRECT);
	put(&p, PAGE - 10);
	add_flags(p.w, O_DIRECT);
	put(&p, PAGE + 5);
	put(&p, 20);
	SEE(get(&p, LARGE));
	SEE(get(&p, LARGE));
}

CASE(packets_take_a_slot_each, ALL | BULK)
{
	struct pipe p = new_pipe(O_DIRECT | O_NONBLOCK);

	while (put(&p, 1) == 1) {}
	SEE(queued(p.r));
	SEE(events(p.w));
}

CASE(packets_are_not_made_by_the_reading_end, ALL)
{
	struct pipe p = new_pipe(0);

	add_flags(p.r, O_DIRECT);
	put(&p, 10);
	put(&p, 20);
	SEE(get(&p, 5));
	SEE(get(&p, PAGE));
}

CASE(packets_fill_the_pipe_and_wrap, ALL)
{
	struct pipe p = new_pipe(O_DIRECT | O_NONBLOCK);

	for (int round = 0; round < 3; round++) {
		long written = 0, read = 0;

		for (int i = 0; i < CAPACITY / PAGE; i++)
			written += put(&p, PAGE - 7 * i) == PAGE - 7 * i;
		SEE(written);
		SEE(put(&p, PAGE));
		SEE(events(p.w));
		for (int i = 0; i < CAPACITY / PAGE; i++)
			read += get(&p, LARGE) == PAGE - 7 * i;
		SEE(read);
	}
}

CASE(packets_outlast_a_bad_buffer_and_a_resize, ALL)
{
	struct pipe p = new_pipe(O_DIRECT);

	put(&p, 200);
	SEE(write(p.w, before_fault(10), 20));
	put(&p, 300);
	SEE(read(p.r, before_fault(100), PAGE));
	SEE(pipe_set_size(p.w, LARGE));
	SEE(get(&p, PAGE));
	SEE(pipe_set_size(p.w, PAGE));
	SEE(get(&p, PAGE));
}

static void put_packets(struct pipe *p)
{
	add_flags(p->w, O_DIRECT);
	put(p, 10);
	put(p, PAGE + 20);
	put(p, 30);
	remove_flags(p->w, O_DIRECT);
	put(p, 40);
	put(p, 50);
}

static void see_each_read(struct pipe *p)
{
	while (queued(p->r) > 0)
		SEE(get(p, LARGE));
}

BETWEEN_PIPES(packets_keep_their_bounds_through_splice, ALL)
{
	put_packets(&from);
	SEE(move(&from, &to, LARGE, 0));
	see_each_read(&to);
}

BETWEEN_PIPES(packets_keep_their_bounds_through_tee, ALL)
{
	put_packets(&from);
	SEE(pipe_tee(from.r, to.w, LARGE, 0));
	see_each_read(&to);
	see_each_read(&from);
}

BETWEEN_PIPES(packets_that_splice_or_tee_cuts_become_two, PAIR)
{
	put_packets(&from);
	SEE(pipe_tee(from.r, to.w, 15, 0));
	see_each_read(&to);
	to.received = 0;
	SEE(move(&from, &to, 4, 0));
	SEE(move(&from, &to, 100, 0));
	see_each_read(&to);
	from.received = to.received;
	see_each_read(&from);
}

BETWEEN_PIPES(packets_are_not_made_by_splice, PAIR)
{
	add_flags(to.w, O_DIRECT);
	put(&from, 30);
	SEE(move(&from, &to, 10, 0));
	SEE(move(&from, &to, 20, 0));
	to.sent = from.sent;
	SEE(vmsplice_in(&to, 40, 0));
	SEE(get(&to, 5));
	see_each_read(&to);
}

CASE(packets_lose_nothing_in_a_splice_to_a_file, ALL | SPLICES)
{
	struct pipe p = new_pipe(0);
	int file = stream_file(0);

	put_packets(&p);
	p.received = SEE(pipe_splice(p.r, NULL, file, NULL, 15, 0));
	SEE(holds_stream(file, 0, 15));
	see_each_read(&p);
}
