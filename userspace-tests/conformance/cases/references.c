// SPDX-License-Identifier: GPL-2.0
/* Pages that a pipe refers to or shares: their order, their room, and who may change them. */
#include <sys/mman.h>
#include <sys/sendfile.h>

#include "case.h"

enum { FILE_SIZE = 2 * PAGE };

enum entry { SPLICE, SENDFILE, VMSPLICE, SPLICE_LINUX, TEE_LINUX, SPLICE_SUBJECT, TEE_SUBJECT, ENTRIES };

/* A file's pages, and all that it takes to put them in a pipe. */
struct source {
	int file;
	char *mapping;
	struct pipe linux_pipe, subject_pipe;
};

static struct source new_source(void)
{
	int file = stream_file(FILE_SIZE);
	char *mapping = (char *)TRY(mmap(NULL, FILE_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0));

	return (struct source){ file, mapping, linux_pipe(0), new_pipe(0) };
}

/* Puts the file's first `length` bytes in `to`. After a tee, gives the pipe that still has them too. */
static struct pipe *enter(struct source *source, enum entry entry, struct pipe *to, long length, unsigned flags)
{
	struct pipe *via = entry < SPLICE_SUBJECT ? &source->linux_pipe : &source->subject_pipe;
	bool tees = entry == TEE_LINUX || entry == TEE_SUBJECT;
	off_t start = 0;

	if (entry == SENDFILE)
		MUST(sendfile(to->w, source->file, &start, length) == length);
	else if (entry == VMSPLICE)
		MUST(pipe_vmsplice(to->w, &(struct iovec){ source->mapping, length }, 1, flags) == length);
	else
		MUST(pipe_splice(source->file, &start, (entry == SPLICE ? to : via)->w, NULL, length, flags) == length);
	if (entry > VMSPLICE)
		MUST((tees ? pipe_tee(via->r, to->w, length, flags) : move(via, to, length, flags)) == length);
	return tees ? via : NULL;
}

/* Leaves every slot of a Linux pipe as a plain write does, with PIPE_BUF_FLAG_CAN_MERGE. */
static void use_every_slot(struct pipe *p)
{
	TRY(fcntl(p->w, F_SETFL, O_NONBLOCK));
	MUST(write(p->w, stream, CAPACITY) == CAPACITY && read(p->r, scratch, CAPACITY) == CAPACITY);
	TRY(fcntl(p->w, F_SETFL, 0));
}

/* The pipe holds the stream's first `length` bytes. Adds others than those that follow in the file, and takes all. */
static void write_behind(struct pipe *p, long length, int write_flags)
{
	TRY(fcntl(p->w, F_SETFL, write_flags));
	p->sent = LARGE;
	MUST(put(p, 100) == 100);
	p->received = 0;
	MUST(get_all(p, length) == length);
	p->received = LARGE;
	MUST(get(p, LARGE) == 100);
}

static void write_behind_each_entry(unsigned flags, long length, int write_flags)
{
	enum { STAYS, IS_SPLICED_ON, IS_TEED_ON, FATES };
	struct source source = new_source();
	struct pipe p = new_pipe(0), next = linux_pipe(0);

	for (enum entry entry = 0; entry < ENTRIES; entry++) {
		for (int fate = 0; fate < FATES; fate++) {
			use_every_slot(fate == STAYS ? &p : &next);
			struct pipe *via = enter(&source, entry, &p, length, flags);

			if (fate == IS_SPLICED_ON)
				MUST(move(&p, &next, length, flags) == length);
			if (fate == IS_TEED_ON)
				MUST(pipe_tee(p.r, next.w, length, flags) == length);
			if (fate != STAYS)
				write_behind(&next, length, write_flags);
			if (fate != IS_SPLICED_ON)
				write_behind(&p, length, write_flags);
			if (via)
				write_behind(via, length, write_flags);
			MUST(!memcmp(source.mapping, stream, FILE_SIZE));
		}
	}
	prove_references(p.r, ENTRIES * FATES * length);
	close_range(source.file, next.w, 0);
}

CASE(no_write_reaches_a_spliced_page, PAIR | SPLICES)
{
	static const unsigned flags[] = { 0, SPLICE_F_MOVE, SPLICE_F_MORE, SPLICE_F_GIFT, SPLICE_F_NONBLOCK };

	for (size_t i = 0; i < LENGTH(flags); i++) {
		for (long length = 1; length < FILE_SIZE; length += PAGE) {
			write_behind_each_entry(flags[i], length, 0);
			write_behind_each_entry(flags[i], length, O_DIRECT);
		}
		SEE(flags[i]);
	}
}

/* Each side's next bytes would go just behind the shared ones, in the same page. */
BETWEEN_PIPES(no_write_reaches_a_page_that_splice_or_tee_has_shared, PAIR)
{
	enum { SHARED = 2 * PAGE + 10 };

	/* The first round makes it a pipe whose reader splices. */
	for (int round = 0; round < 6; round++) {
		bool tees = round % 2;
		long unshared = round / 2 * 50;

		use_every_slot(&to);
		from.sent = 0;
		put(&from, SHARED + unshared);
		MUST(SEE(tees ? pipe_tee(from.r, to.w, SHARED, 0) : move(&from, &to, SHARED, 0)) == SHARED);
		to.sent = LARGE;
		put(&to, 20);
		put(&from, 200);
		from.received = tees ? 0 : SHARED;
		to.received = 0;
		/* Not by a read, after which writes would go to the ring. */
		int file = stream_file(from.received);
		TRY(pipe_splice(from.r, NULL, file, &(off_t){ from.received }, LARGE, 0));
		SEE(holds_stream(file, 0, from.sent));
		SEE(get(&to, SHARED));
		to.received = LARGE;
		SEE(get(&to, LARGE));
	}
}

CASE(a_later_change_to_a_spliced_page_reaches_the_reader, ALL | SPLICES | ONLY_REFERS)
{
	struct source source = new_source();
	struct pipe p = new_pipe(0), others[] = { new_pipe(0), linux_pipe(0), unix_sockets(SOCK_STREAM) };

	for (enum entry entry = 0; entry < ENTRIES; entry++) {
		for (size_t i = 0; i <= LENGTH(others); i++) {
			struct pipe *last = i < LENGTH(others) ? &others[i] : &p, *via = enter(&source, entry, &p, 10, 0);

			MUST(last == &p || move(&p, last, 10, 0) == 10);
			source.mapping[0]++;
			MUST(read(last->r, scratch, PAGE) == 10 && SEE(scratch[0] == source.mapping[0]));
			MUST(!via || read(via->r, scratch, PAGE) == 10);
		}
	}
	prove_references(p.r, ENTRIES * 10);
}

CASE(spliced_pages_outlast_truncation_and_unmapping, ALL | SPLICES)
{
	struct pipe p = new_pipe(0);
	int file = stream_file(LENDABLE);
	char *memory = before_fault(2 * LENDABLE);

	SEE(pipe_splice(file, NULL, p.w, NULL, LENDABLE, 0));
	SEE(pipe_vmsplice(p.w, &(struct iovec){ memory + LENDABLE, LENDABLE }, 1, 0));
	TRY(ftruncate(file, 0));
	TRY(munmap(memory, 2 * LENDABLE));
	/* This would take the pages, were they free. */
	TRY(pwrite(file, stream + LARGE, LARGE, 0));
	close(file);
	SEE(get(&p, LARGE));
	prove_references(p.r, 2 * LENDABLE);
}

CASE(a_read_of_one_spliced_byte_frees_a_slot_and_wakes_a_writer, ALL | SPLICES)
{
	struct pipe p = new_pipe(0);

	while (vmsplice_in(&p, 1, SPLICE_F_NONBLOCK) == 1) {}
	struct call *writer = start_put(&p, 1);
	SEE(blocks(writer));
	SEE(get(&p, 1));
	SEE(finish(writer));
	SEE(get(&p, LARGE));
}
