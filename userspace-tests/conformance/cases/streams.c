// SPDX-License-Identifier: GPL-2.0
/*
 * What programs infer from a pipe's size while a stream runs through it.
 *
 * The order of the calls varies, so each case asks only for what holds on Linux in every order.
 */
#include <limits.h>
#include <sys/epoll.h>

#include "case.h"

/* Writes the whole stream in pieces, and closes the pipe. */
static long put_stream(struct call *call)
{
	while (call->pipe->sent + call->length <= (size_t)stream_size())
		MUST(put(call->pipe, call->length) == (long)call->length);
	close(call->pipe->w);
	return call->pipe->sent;
}

static struct call *start_stream(struct pipe *p, size_t piece)
{
	return START(put_stream, .pipe = p, .length = piece);
}

/* Reads in pieces until end of file. */
static long discard_stream(struct call *call)
{
	char *buffer = malloc(call->length);
	long total = 0;

	for (long count; (count = TRY(read(call->in, buffer, call->length))) > 0;)
		total += count;
	return total;
}

/* Lets the pipe fill at every fourth round, so that each side is kept waiting in turn. */
static bool falls_behind(struct call *writer, int round)
{
	return round % 4 == 3 && blocks(writer);
}

/* CRIU saves a pipe by one tee into a new pipe of the same size. */
CASE(stream_can_be_saved_in_a_pipe_of_the_same_size, PAIR | FIFO | BULK)
{
	struct pipe p = new_pipe(0), saved = new_pipe(0);
	struct call *writer = start_stream(&p, CAPACITY);

	for (int round = 0; get(&p, CAPACITY) > 0; round++) {
		if (!falls_behind(writer, round) || round % (capacity() / CAPACITY) > 3)
			continue;
		long size = TRY(pipe_get_size(p.r)), held = queued(p.r);

		MUST(size == capacity() && held <= size);
		TRY(pipe_set_size(saved.w, size));
		saved.received = p.received;
		MUST(held == 0 || get_all(&saved, TRY(pipe_tee(p.r, saved.w, size, SPLICE_F_NONBLOCK))) >= held);
	}
	SEE(finish(writer));
	SEE(p.received);
}

/* Each half of the file is rewritten once a whole capacity has entered the pipe behind it. */
static long splice_through_a_file(struct call *call)
{
	int file = stream_file(0);

	for (long done = 0; done < stream_size(); done += capacity()) {
		off_t offset = done % (2 * capacity()), end = offset + capacity();

		TRY(pwrite(file, stream + done, capacity(), offset));
		while (offset < end)
			TRY(pipe_splice(file, &offset, call->out, NULL, end - offset, 0));
	}
	return close(call->out);
}

CASE(stream_has_left_a_spliced_file_once_a_capacity_has_followed, PAIR | SPLICES | BULK)
{
	struct pipe p = new_pipe(0);
	struct call *writer = START(splice_through_a_file, .out = p.w);

	for (int round = 0; get(&p, CAPACITY) > 0; round++)
		falls_behind(writer, round);
	SEE(finish(writer));
	SEE(p.received);
	prove_references(p.r, p.received);
}

/* tee cannot resume, so an empty pipe must take all that another of its size has taken. */
CASE(stream_fans_out_by_two_tees, PAIR | SPLICES | BULK)
{
	struct pipe in = new_pipe(0), first = new_pipe(0), second = new_pipe(0);
	struct call *consumer = START(discard_stream, .in = first.r, .length = 2 * CAPACITY);
	struct call *writer = start_stream(&in, 2 * CAPACITY);
	int null = TRY(open("/dev/null", O_WRONLY));
	long length;

	for (int round = 0; (length = TRY(pipe_tee(in.r, first.w, INT_MAX, 0))) > 0; round++) {
		MUST(pipe_tee(in.r, second.w, length, 0) == length);
		MUST(get(&second, length) == length);
		MUST(pipe_splice(in.r, NULL, null, NULL, length, 0) == length);
		falls_behind(writer, round);
	}
	close(first.w);
	SEE(finish(writer));
	SEE(finish(consumer));
	SEE(second.received);
}

CASE(stream_of_records_is_read_in_whole_records_by_reads_of_the_capacity, PAIR | BULK)
{
	enum { RECORD_SIZE = 1000 };
	struct pipe p = new_pipe(0);
	struct call *writer = start_stream(&p, RECORD_SIZE);

	for (int round = 0; get(&p, capacity()) > 0; round++) {
		MUST(p.received % RECORD_SIZE == 0);
		falls_behind(writer, round);
	}
	SEE(finish(writer));
	SEE(p.received);
}

/* Such a write always fills the pipe, so another edge must come. */
CASE(stream_needs_only_one_write_of_the_capacity_for_each_edge, PAIR | BULK)
{
	struct pipe p = new_pipe(0);
	struct call *reader = START(discard_stream, .in = p.r, .length = capacity() / 8);
	int epoll = watch_edges(p.w, EPOLLOUT);

	while ((long)p.sent + capacity() <= stream_size()) {
		TRY(epoll_wait(epoll, &(struct epoll_event){ 0 }, 1, -1));
		MUST(put(&p, capacity()) > 0 || errno == EAGAIN);
	}
	close(p.w);
	SEE(finish(reader) == (long)p.sent);
}

/* Such a read always empties the pipe, so the next write brings another edge. */
CASE(stream_needs_only_one_read_of_the_capacity_for_each_edge, PAIR | BULK)
{
	struct pipe p = new_pipe(0);
	int epoll = watch_edges(p.r, EPOLLIN);
	struct call *writer = start_stream(&p, 2 * CAPACITY);

	for (int round = 0; (long)p.received < stream_size(); round++) {
		TRY(epoll_wait(epoll, &(struct epoll_event){ 0 }, 1, -1));
		MUST(get(&p, capacity()) > 0 || errno == EAGAIN);
		falls_behind(writer, round);
	}
	SEE(finish(writer));
}

enum probe { READ, COUNT, VMSPLICE, SPLICE_TO_FILE, SPLICE_TO_PIPE, TEE, PROBES };

/* Waits for data, and gives how much one call of this kind finds. It leaves the pipe without those bytes. */
static long look(struct pipe *p, enum probe probe, struct pipe *other, int file)
{
	switch (probe) {
	case READ:
		return get(p, capacity());
	case COUNT:
		while (queued(p->r) == 0) {}
		return get(p, queued(p->r));
	case VMSPLICE:
		return received(p, pipe_vmsplice(p->r, &(struct iovec){ scratch, capacity() }, 1, 0));
	case SPLICE_TO_FILE:
		return pipe_splice(p->r, NULL, file, &(off_t){ 0 }, capacity(), 0);
	case SPLICE_TO_PIPE:
		return get(other, TRY(move(p, other, capacity(), 0)));
	default:
		return get(p, get(other, TRY(pipe_tee(p->r, other->w, capacity(), 0))));
	}
}

/* Writes one message for each byte that it is sent. */
static long answer_requests(struct call *call)
{
	run_on(1);
	while (TRY(read(call->in, &(char){ 0 }, 1)))
		MUST(write(call->out, stream, call->length) == (long)call->length);
	return 0;
}

CASE(stream_shows_all_or_none_of_a_write_that_fits, PAIR | LENDS | BULK)
{
	struct pipe p = new_pipe(0), other = new_pipe(0), requests = linux_pipe(0);
	long message = capacity() - PAGE - 100;
	int file = stream_file(0), rounds = subject.is_bulk || subject.lending == ALWAYS_LENDS ? 2 : 20;
	struct call *writer = START(answer_requests, .in = requests.r, .out = p.w, .length = message);

	run_on(0);
	for (enum probe probe = 0; probe < PROBES; probe++) {
		long found = message;

		for (int round = 0; round < rounds && found == message; round++) {
			p.received = other.received = 0;
			put(&requests, 1);
			found = look(&p, probe, &other, file);
		}
		MUST(SEE(found) == message);
	}
	close(requests.w);
	SEE(finish(writer));
	prove_path(p.r);
}
