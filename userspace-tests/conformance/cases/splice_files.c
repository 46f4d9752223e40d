// SPDX-License-Identifier: GPL-2.0
/* splice between a pipe and a file, sendfile into a pipe, and vmsplice. */
#include <limits.h>
#include <sys/eventfd.h>
#include <sys/mount.h>
#include <sys/sendfile.h>

#include "case.h"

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

/* For lockdep: overlayfs takes a Linux pipe's mutex under its file's lock, unlike other file systems. */
CASE(overlayfs_takes_and_gives_splices, PAIR | SPLICES)
{
	struct pipe p = new_pipe(0), other = linux_pipe(0);
	char folder[] = LINUX_FIFOS "/overlay-XXXXXX";

	MUST(mkdtemp(folder) && !chdir(folder) && !mkdir("lower", 0700) && !mkdir("upper", 0700) && !mkdir("work", 0700));
	if (mount("none", "lower", "overlay", 0, "lowerdir=lower,upperdir=upper,workdir=work") && errno == ENODEV)
		_exit(SKIP_STATUS);
	int file = TRY(open("lower/file", O_CREAT | O_RDWR, 0600));
	TRY(umount2("lower", MNT_DETACH));
	put(&other, LENDABLE);
	SEE(pipe_splice(other.r, NULL, file, NULL, PAGE, 0));
	SEE(move(&other, &p, LARGE, 0));
	SEE(pipe_splice(p.r, NULL, file, NULL, LARGE, 0));
	SEE(pipe_splice(file, &(off_t){ 0 }, p.w, NULL, LARGE, 0));
	SEE(move(&p, &other, LARGE, 0));
	MUST(get(&other, LARGE) == LENDABLE);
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

/* Without takeover the pipe gets 16 pages at a time, and the first of them raise the signal. */
CASE(sendfile_fills_a_large_pipe_in_spite_of_a_signal, ALL | SPLICES)
{
	struct pipe p = new_pipe(0);
	long capacity = TRY(pipe_set_size(p.w, 64 * PAGE));

	send_sigpipe_for_sigio(p.r);
	SEE(sendfile(p.w, stream_file(capacity), NULL, capacity));
	SEE(got_sigpipe());
	SEE(queued(p.r));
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
