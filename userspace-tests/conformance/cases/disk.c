// SPDX-License-Identifier: GPL-2.0
/* splice with files on a disk: O_DIRECT, and a file system that is frozen. */
#include "case.h"

enum { HEADER = 100 };

static int disk_file(int flags)
{
	return TRY(open(DISK, O_TMPFILE | O_RDWR | flags, 0600));
}

CASE(disk_gives_direct_blocks_to_a_pipe_that_holds_a_header, PAIR | SPLICES | BULK | ON_DISK)
{
	struct pipe p = new_pipe(0);
	int file = disk_file(O_DIRECT);

	TRY(pwrite(file, stream, 2 * capacity(), 0));
	put(&p, HEADER);
	SEE(pipe_splice(file, NULL, p.w, NULL, 2 * capacity(), 0));
	SEE(get(&p, HEADER));
	p.received = 0;
	SEE(get(&p, capacity()));
}

CASE(disk_takes_direct_blocks_that_follow_a_header, PAIR | LENDS | SPLICES | BULK | ON_DISK)
{
	struct pipe p = new_pipe(0);
	int file = disk_file(O_DIRECT);

	put(&p, HEADER);
	p.sent = 0;
	struct call *writer = start_put(&p, 2 * capacity());
	SEE(get(&p, HEADER));
	for (long left = 2 * capacity(); left > 0;)
		left -= TRY(pipe_splice(p.r, NULL, file, NULL, left, 0));
	SEE(finish(writer));
	remove_flags(file, O_DIRECT);
	SEE(holds_stream(file, 0, 2 * capacity()));
}

static long run_splice(struct call *call)
{
	return pipe_splice(call->in, NULL, call->out, NULL, call->length, 0);
}

/* A snapshot script's own log may go this way. A call that is held up hangs the case. */
CASE(disk_that_is_frozen_holds_up_only_the_splice_to_it, ALL | SPLICES | BULK | ON_DISK)
{
	struct pipe p = new_pipe(O_NONBLOCK);
	int log = disk_file(0), source = stream_file(capacity());

	put(&p, 10);
	freeze_disk();
	struct call *relay = START_PROCESS(run_splice, .in = p.r, .out = log, .length = capacity());
	await_wchan(relay->thread_id, "percpu_rwsem_wait");

	SEE(put(&p, 300));
	remove_flags(p.w, O_NONBLOCK);
	SEE(put(&p, LENDABLE));
	SEE(sent(&p, pipe_splice(source, &(off_t){ p.sent }, p.w, NULL, 100, 0)));
	SEE(vmsplice_in(&p, 100, 0));
	SEE(queued(p.w));
	SEE(pipe_set_size(p.w, 2 * capacity()));
	SEE(get(&p, 5));
	thaw_disk();
	long moved = SEE(reap(relay));
	MUST(moved > 0 && pread(log, scratch, moved, 0) == moved);
	received(&p, moved);
}

/* Its times cannot be written meanwhile. */
CASE(disk_that_is_frozen_holds_up_no_fifo_on_it, FIFO | NEEDS_TAKEOVER | ON_DISK)
{
	unlink(DISK "/fifo");
	TRY(mkfifo(DISK "/fifo", 0600));
	freeze_disk();
	int fd = TRY(open(DISK "/fifo", O_RDWR));
	struct pipe p = { .r = fd, .w = fd };

	require_kind(fd);
	SEE(put(&p, 10));
	SEE(get(&p, PAGE));
}
