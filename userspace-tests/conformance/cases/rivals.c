// SPDX-License-Identifier: GPL-2.0
/* Several writers on one pipe: where one's bytes may cut another's write, and whose turn it is. */
#include <limits.h>

#include "case.h"

enum { WRITERS = 4 };

/* Each writer's bytes are all its own number. */
static struct writer {
	enum { WRITES, POLLS, SPLICES_PAGES } manner;
	long length, count;
	/* How many of its bytes have been read. */
	atomic_long arrived;
} writers[WRITERS];

/* With this, writers keep so few bytes in flight that each write fits. */
static atomic_long room;
static bool keeps_room;

static void take_room(long length)
{
	for (long left = room; left < length || !atomic_compare_exchange_weak(&room, &left, left - length); left = room)
		usleep(100);
}

/* One of up to a page, which is all or nothing. */
static long write_when_ready(int fd, const char *bytes, long length)
{
	long result;

	do
		TRY(poll(&(struct pollfd){ .fd = fd, .events = POLLOUT }, 1, -1));
	while ((result = write(fd, bytes, length)) == -1 && errno == EAGAIN);
	return result;
}

static long write_records(struct call *call)
{
	const struct writer *writer = &writers[call->flags];
	long length = writer->length;
	char *record = memset(malloc(length), call->flags, length);
	int file = stream_file(0);

	TRY(write(file, record, writer->manner == SPLICES_PAGES ? length : 0));
	for (long i = 0; i < writer->count; i++) {
		if (keeps_room)
			take_room(length);
		if (writer->manner == WRITES)
			MUST(write(call->out, record, length) == length);
		else if (writer->manner == POLLS)
			MUST(write_when_ready(call->out, record, length) == length);
		else
			MUST(pipe_splice(file, &(off_t){ 0 }, call->out, NULL, length, 0) == length);
	}
	return close(call->out);
}

static struct call *start_writer(struct pipe *p, int number, struct writer writer)
{
	int fd = TRY(reopen(p->w, O_WRONLY | (writer.manner == POLLS ? O_NONBLOCK : 0)));

	writers[number] = writer;
	return START(write_records, .out = fd, .flags = number);
}

/* One read. Wherever a write turns out to have been cut, `may_cut` must allow it. */
static long take(int fd, long length, bool (*may_cut)(long offset, long length))
{
	static int last;
	long count = TRY(read(fd, scratch, length));

	for (long at = 0, end; at < count; at = end) {
		int number = scratch[at];

		MUST(number >= 0 && number < WRITERS);
		long offset = number == last ? 0 : writers[last].arrived % writers[last].length;
		MUST(offset == 0 || may_cut(offset, writers[last].length));
		for (end = at; end < count && scratch[end] == number;)
			end++;
		writers[last = number].arrived += end - at;
	}
	room += count;
	return count;
}

static bool never(long offset, long length)
{
	(void)offset, (void)length;
	return false;
}

/* Only a write's first `length % PAGE` bytes can join an earlier slot. */
static bool between_slots(long offset, long length)
{
	return offset % PAGE == 0 || (length - offset) % PAGE == 0;
}

static bool all_have_arrived(void)
{
	for (int i = 0; i < WRITERS; i++)
		if (writers[i].arrived != writers[i].count * writers[i].length)
			return false;
	return true;
}

/* A writer with enough records to fill the pipe about so many times. */
static struct writer filling(int times, int manner, long length)
{
	return (struct writer){ manner, length, (subject.is_bulk ? 1 : times) * capacity() / length + 1, 0 };
}

CASE(rivals_cut_a_write_only_between_slots, PAIR | BULK)
{
	const long lengths[WRITERS] = { 2 * PAGE, 2 * PAGE + 64, 5 * PAGE + 640, capacity() + 192 };
	struct pipe p = new_pipe(0);

	for (int i = 0; i < WRITERS; i++)
		start_writer(&p, i, filling(3, WRITES, lengths[i]));
	close(p.w);
	while (take(p.r, capacity() / 64 - 24, between_slots) > 0) {}
	SEE(all_have_arrived());
}

static void write_what_fits(bool is_relayed)
{
	struct pipe p = new_pipe(0), relayed = new_pipe(0);
	long count = subject.is_bulk ? 6 : 60;

	keeps_room = true;
	room = capacity() / 2;
	for (int i = 0; i < WRITERS; i++)
		start_writer(&p, i, (struct writer){ .length = (i + 1) * capacity() / 16 + 100, .count = count });
	close(p.w);
	for (long length = capacity(); length > 0;) {
		if (is_relayed)
			length = TRY(move(&p, &relayed, capacity(), 0));
		if (length > 0)
			length = take(is_relayed ? relayed.r : p.r, capacity(), never);
	}
	SEE(all_have_arrived());
}

CASE(rivals_do_not_cut_a_write_that_fits, PAIR | BULK)
{
	write_what_fits(false);
}

CASE(rivals_do_not_cut_a_write_that_fits_when_the_reader_splices, PAIR | BULK)
{
	write_what_fits(true);
}

CASE(rivals_never_cut_a_blocking_write_of_up_to_the_capacity, ALL | BULK | BEYOND_LINUX)
{
	struct pipe p = new_pipe(0);

	start_writer(&p, 0, filling(4, WRITES, capacity()));
	start_writer(&p, 1, filling(4, WRITES, 3 * PAGE + 100));
	start_writer(&p, 2, (struct writer){ .manner = POLLS, .length = 100, .count = 100 });
	start_writer(&p, 3, (struct writer){ .manner = SPLICES_PAGES, .length = 100, .count = 50 });
	close(p.w);
	while (take(p.r, capacity() / 16 - 24, never) > 0) {}
	MUST(all_have_arrived());
}

/* Two writers that never end, and a third with one record. The reader takes a little whenever all three wait. */
static long bytes_ahead_of(struct writer latecomer)
{
	struct pipe p = new_pipe(0);
	struct writer endless = { .length = capacity(), .count = LONG_MAX };
	struct call *calls[3];
	long total = 0;

	for (int i = 0; i < 3; i++)
		calls[i] = start_writer(&p, i, i < 2 ? endless : latecomer);
	while (writers[2].arrived == 0) {
		count_done(calls, 3, 0);
		total += take(p.r, capacity() / 16, never);
	}
	return total;
}

/* In turn it would have three records ahead of it. The bound leaves room for a few that overtake. */
#define MUST_GET_A_TURN(...) MUST(bytes_ahead_of((struct writer){ __VA_ARGS__, .count = 1 }) < 16 * capacity())

CASE(rivals_do_not_starve_a_small_write, PAIR | BULK | BEYOND_LINUX)
{
	MUST_GET_A_TURN(.length = 1);
}

CASE(rivals_do_not_starve_a_large_write, PAIR | BULK | BEYOND_LINUX)
{
	MUST_GET_A_TURN(.length = capacity());
}

/* These two are in no queue on Linux either, so they need only end. */
CASE(rivals_do_not_starve_a_splice, PAIR | BULK | BEYOND_LINUX)
{
	MUST(bytes_ahead_of((struct writer){ .manner = SPLICES_PAGES, .length = 100, .count = 1 }) > capacity());
}

CASE(rivals_do_not_starve_a_writer_that_polls, PAIR | BULK | BEYOND_LINUX)
{
	MUST(bytes_ahead_of((struct writer){ .manner = POLLS, .length = 100, .count = 1 }) > capacity());
}
