// SPDX-License-Identifier: GPL-2.0
/* splice between a pipe and a file, sendfile into a pipe, and vmsplice. */
#include <limits.h>
#include <sys/eventfd.h>
#include <sys/sendfile.h>

#include "case.h"

CASE(splice_from_a_file_moves_its_position_or_the_offset, ALL | SPLICES)
{
	struct pipe p = new_pipe(0);
	int file = stream_file(LENDABLE + 100);
	off_t offset = 10;

	SEE(pipe_splice(file, NULL, p.w, NULL, 10, 0));
	SEE(pipe_splice(file, &offset, p.w, NULL, LARGE, 0));
	SEE(offset);
	SEE(lseek(file, 0, SEEK_CUR));
	SEE(pipe_splice(file, &offset, p.w, NULL, LARGE, 0));
	SEE(get(&p, LARGE));
	prove_references(p.r, p.received);
}

CASE(splice_from_a_file_takes_what_fits_and_then_waits, ALL | SPLICES)
{
	struct pipe p = new_pipe(0);
	int file = stream_file(LARGE);

	SEE(pipe_splice(file, NULL, p.w, NULL, LARGE, 0));
	SEE(pipe_splice(file, NULL, p.w, NULL, LARGE, SPLICE_F_NONBLOCK));
	struct call *mover = start_splice(file, p.w);
	SEE(blocks(mover));
	get(&p, PAGE);
	SEE(finish(mover));
	SEE(get(&p, LARGE));
	close(p.r);
	SEE(pipe_splice(file, NULL, p.w, NULL, LARGE, 0));
	SEE(got_sigpipe());
	SEE(lseek(file, 0, SEEK_CUR));
}

CASE(splice_from_a_file_is_not_changed_by_a_later_write, ALL | SPLICES)
{
	struct pipe p = new_pipe(0);
	int file = stream_file(PAGE);

	SEE(pipe_splice(file, NULL, p.w, NULL, 1, 0));
	SEE(write(p.w, "not the file's", 14));
	SEE(holds_stream(file, 0, PAGE));
}

CASE(splice_to_a_file_moves_its_position_or_the_offset, ALL | SPLICES)
{
	struct pipe p = new_pipe(0);
	int file = stream_file(0);
	off_t offset = 10;

	put(&p, LENDABLE + 100);
	SEE(pipe_splice(p.r, NULL, file, NULL, 10, 0));
	SEE(pipe_splice(p.r, NULL, file, &offset, LARGE, 0));
	SEE(offset);
	SEE(lseek(file, 0, SEEK_CUR));
	SEE(holds_stream(file, 0, LENDABLE + 100));
	SEE(pipe_splice(p.r, NULL, file, NULL, LARGE, SPLICE_F_NONBLOCK));
	close(p.w);
	SEE(pipe_splice(p.r, NULL, file, NULL, LARGE, 0));
}

CASE(splice_to_a_file_waits_for_a_large_write, ALL | LENDS | SPLICES)
{
	struct pipe p = new_pipe(0);
	int file = stream_file(0);
	struct call *mover = start_splice(p.r, file);

	SEE(blocks(mover));
	struct call *writer = start_put(&p, LARGE);
	for (long moved = TRY(finish(mover)); moved < LARGE;)
		moved += TRY(pipe_splice(p.r, NULL, file, NULL, LARGE, 0));
	SEE(finish(writer));
	SEE(holds_stream(file, 0, LARGE));
	prove_path(p.r);
}

CASE(splice_to_a_file_that_fails_loses_nothing, ALL | SPLICES)
{
	struct pipe p = new_pipe(0);
	int file = stream_file(0), appending = TRY(reopen(file, O_WRONLY | O_APPEND));

	put(&p, 10);
	SEE(pipe_splice(p.r, &(off_t){ 0 }, file, NULL, 1, 0));
	SEE(pipe_splice(file, NULL, p.w, &(off_t){ 0 }, 1, 0));
	SEE(pipe_splice(p.r, NULL, file, &(off_t){ -1 }, 1, 0));
	SEE(pipe_splice(p.r, NULL, file, (off_t *)before_fault(0), 1, 0));
	SEE(pipe_splice(p.r, NULL, appending, NULL, 1, 0));
	SEE(pipe_splice(appending, NULL, p.w, NULL, 1, 0));
	SEE(pipe_splice(p.r, NULL, reopen(file, O_RDONLY), NULL, 1, 0));
	SEE(pipe_splice(p.r, NULL, open("/dev/full", O_WRONLY), NULL, 1, 0));
	SEE(pipe_splice(open("/", O_RDONLY), NULL, p.w, NULL, 1, 0));
	SEE(get(&p, PAGE));
}

CASE(splice_with_the_null_and_zero_devices, ALL | SPLICES)
{
	struct pipe p = new_pipe(0);

	SEE(pipe_splice(open("/dev/zero", O_RDONLY), NULL, p.w, NULL, LENDABLE, 0));
	SEE(pipe_splice(p.r, NULL, open("/dev/null", O_WRONLY), NULL, LARGE, 0));
	SEE(queued(p.r));
}

CASE(splice_refuses_a_file_that_cannot_do_it, ALL | SPLICES)
{
	struct pipe p = new_pipe(0);
	int counter = TRY(eventfd(1, 0));

	put(&p, 8);
	SEE(pipe_splice(counter, NULL, p.w, NULL, 8, 0));
	SEE(pipe_splice(p.r, NULL, counter, NULL, 8, 0));
	SEE(get(&p, PAGE));
}

CASE(sendfile_moves_the_position_or_the_offset, ALL | SPLICES)
{
	struct pipe p = new_pipe(0);
	int file = stream_file(LENDABLE + 100);
	off_t offset = 10;

	SEE(sendfile(p.w, file, NULL, 10));
	SEE(sendfile(p.w, file, &offset, LARGE));
	SEE(offset);
	SEE(lseek(file, 0, SEEK_CUR));
	SEE(sendfile(p.w, file, &offset, LARGE));
	SEE(get(&p, LARGE));
	close(p.r);
	SEE(sendfile(p.w, file, NULL, 10));
	SEE(got_sigpipe());
}

CASE(sendfile_and_splice_reach_far_into_a_file, ALL | SPLICES)
{
	struct pipe p = new_pipe(0);
	int file = stream_file(0);
	off_t offset = 5l << 30;

	TRY(pwrite(file, stream, 200, offset));
	SEE(sendfile(p.w, file, &offset, 100));
	SEE(pipe_splice(file, &offset, p.w, NULL, 100, 0));
	SEE(offset);
	close(p.w);
	SEE(get(&p, PAGE));
}

CASE(sendfile_without_blocking_takes_what_fits, ALL | SPLICES)
{
	struct pipe p = new_pipe(O_NONBLOCK);
	int file = stream_file(LARGE);

	SEE(sendfile(p.w, file, NULL, LARGE));
	SEE(sendfile(p.w, file, NULL, LARGE));
	SEE(lseek(file, 0, SEEK_CUR));
	SEE(get(&p, LARGE));
}

CASE(sendfile_takes_what_fits_with_no_reader_running, ALL | SPLICES)
{
	struct pipe p = new_pipe(0);

	SEE(sendfile(p.w, stream_file(LARGE), NULL, LARGE));
	SEE(get(&p, LARGE));
	prove_references(p.r, CAPACITY);
}

static long send_whole_file(struct call *call)
{
	long total = 0;

	for (long count; (count = TRY(sendfile(call->out, call->in, NULL, STREAM_SIZE))) > 0;)
		total += count;
	return total;
}

CASE(sendfile_carries_a_large_file, ALL | LENDS | SPLICES)
{
	struct pipe p = new_pipe(0);
	struct call *sender = START(send_whole_file, .in = stream_file(LARGE + 5), .out = p.w);

	SEE(blocks(sender));
	SEE(get_all(&p, LARGE + 5));
	SEE(finish(sender));
	prove_references(p.r, p.received);
}

static long vmsplice_out(struct pipe *p, size_t length, unsigned flags)
{
	return received(p, pipe_vmsplice(p->r, &(struct iovec){ scratch, length }, 1, flags));
}

static long run_vmsplice_in(struct call *call)
{
	return vmsplice_in(call->pipe, call->length, 0);
}

static long run_vmsplice_out(struct call *call)
{
	return vmsplice_out(call->pipe, call->length, 0);
}

CASE(vmsplice_writes_what_fits_and_then_waits, ALL | SPLICES)
{
	struct pipe p = new_pipe(0);

	SEE(vmsplice_in(&p, LARGE, SPLICE_F_GIFT));
	SEE(vmsplice_in(&p, LARGE, SPLICE_F_NONBLOCK));
	struct call *writer = START(run_vmsplice_in, .pipe = &p, .length = LARGE);
	SEE(blocks(writer));
	get(&p, PAGE);
	SEE(finish(writer));
	SEE(get(&p, LARGE));
	prove_references(p.r, p.received);
	close(p.r);
	SEE(vmsplice_in(&p, 1, 0));
	SEE(got_sigpipe());
}

CASE(vmsplice_reads_what_is_there_and_then_waits, ALL | SPLICES)
{
	struct pipe p = new_pipe(0);

	put(&p, LENDABLE + 5);
	SEE(vmsplice_out(&p, 3, 0));
	SEE(vmsplice_out(&p, LARGE, 0));
	SEE(vmsplice_out(&p, LARGE, SPLICE_F_NONBLOCK));
	struct call *reader = START(run_vmsplice_out, .pipe = &p, .length = LARGE);
	SEE(blocks(reader));
	put(&p, 10);
	SEE(finish(reader));
	close(p.w);
	SEE(vmsplice_out(&p, LARGE, 0));
}

CASE(vmsplice_heeds_its_own_flag_and_not_the_descriptors, ALL | SPLICES)
{
	struct pipe empty = new_pipe(O_NONBLOCK), full = full_pipe(O_NONBLOCK);

	SEE(blocks(START(run_vmsplice_out, .pipe = &empty, .length = 1)));
	SEE(blocks(START(run_vmsplice_in, .pipe = &full, .length = 1)));
}

CASE(vmsplice_takes_vectors_and_refuses_bad_ones, ALL | SPLICES)
{
	struct pipe p = new_pipe(0);
	struct iovec parts[] = { { stream, 3 }, { NULL, 0 }, { stream + 3, PAGE } }, bad = { before_fault(0), 1 };

	SEE(pipe_vmsplice(p.w, parts, LENGTH(parts), 0));
	SEE(pipe_vmsplice(p.w, NULL, 0, 0));
	SEE(pipe_vmsplice(p.w, parts, 1, 0x100));
	SEE(pipe_vmsplice(p.w, parts, IOV_MAX + 1, 0));
	SEE(pipe_vmsplice(p.w, (struct iovec *)before_fault(0), 1, 0));
	SEE(pipe_vmsplice(p.w, &bad, 1, 0));
	SEE(pipe_vmsplice(p.r, &bad, 1, 0));
	SEE(get(&p, LARGE));
}
