// SPDX-License-Identifier: GPL-2.0
/* Each call that waits for data or for room, with each thing that may happen meanwhile. */
#include <sys/sendfile.h>

#include "case.h"

/* From SPLICE_FILE on, a call has another file or pipe as its other side. */
enum kind { POLL, COPY, VMSPLICE, SPLICE_FILE, SENDFILE, SPLICE, TEE, SPLICE_LINUX, TEE_LINUX, KINDS };
enum event { INTERRUPTION, RESTART, RESIZE, CLOSE };

static long make_call(struct call *call)
{
	bool takes = call->in == call->pipe->r;
	struct pollfd end = { takes ? call->in : call->out, takes ? POLLIN : POLLOUT, 0 };
	struct iovec memory = { takes ? scratch : stream + CAPACITY, LENDABLE };

	switch (call->flags) {
	case POLL:
		return poll(&end, 1, -1) == -1 ? -1 : end.revents;
	case COPY:
		return takes ? readv(end.fd, &memory, 1) : write(end.fd, memory.iov_base, PAGE);
	case VMSPLICE:
		/* It heeds only its own flag. */
		add_flags(end.fd, O_NONBLOCK);
		return pipe_vmsplice(end.fd, &memory, 1, 0);
	case SENDFILE:
		return sendfile(call->out, call->in, NULL, LARGE);
	case TEE:
	case TEE_LINUX:
		return pipe_tee(call->in, call->out, LARGE, 0);
	default:
		return pipe_splice(call->in, NULL, call->out, NULL, LARGE, 0);
	}
}

static void wait_once(bool takes, enum kind kind, enum event event)
{
	struct pipe p = takes ? new_pipe(0) : full_pipe(0), other = kind < SPLICE_LINUX ? new_pipe(0) : linux_pipe(0);
	int file = stream_file(takes ? 0 : LARGE), partner = takes ? p.w : p.r;

	/* A call that gives bytes has those that follow the pipe's. */
	if (!takes) {
		TRY(lseek(file, CAPACITY, SEEK_SET));
		other.sent = CAPACITY;
		put(&other, LENDABLE);
	}
	int side = kind < SPLICE ? file : takes ? other.w : other.r;
	struct call *call = START(make_call, .pipe = &p, .flags = kind, .in = takes ? p.r : side, .out = takes ? side : p.w);
	MUST(blocks(call));
	if (event == CLOSE)
		close(partner);
	else if (event == RESIZE)
		SEE(pipe_set_size(partner, takes ? PAGE : CAPACITY));
	else
		interrupt(call, event == RESTART ? SA_RESTART : 0);
	/* No signal restarts poll. */
	if ((event == RESTART || event == RESIZE) && SEE(blocks(call)))
		SEE(takes ? put(&p, 10) : get(&p, PAGE));

	long result = SEE(finish(call));
	SEE(got_sigpipe());
	SEE(queued(other.r));
	SEE(lseek(file, 0, SEEK_CUR));
	if (SEE(queued(p.r)) > 0)
		SEE(get(&p, LARGE));
	if (takes && result > 0 && kind != POLL)
		MUST(kind >= SPLICE ? get(&other, LARGE) == result :
		     kind == SPLICE_FILE ? holds_stream(file, 0, result) : !memcmp(scratch, stream, result));
	close_range(p.r, file, 0);
}

static void wait_in_each_call(enum event event)
{
	for (int takes = 0; takes < 2; takes++)
		for (enum kind kind = 0; kind < KINDS; kind++)
			/* sendfile reads no pipe. */
			if (!takes || kind != SENDFILE)
				wait_once(takes, SEE(kind), event);
}

CASE(wait_is_interrupted_and_loses_nothing, ALL | SPLICES)
{
	wait_in_each_call(INTERRUPTION);
}

CASE(wait_is_restarted_after_a_signal, ALL | SPLICES)
{
	wait_in_each_call(RESTART);
}

CASE(wait_outlasts_a_resize_and_ends_with_data_or_room, ALL | SPLICES)
{
	wait_in_each_call(RESIZE);
}

CASE(wait_ends_when_the_other_side_closes, ALL | SPLICES)
{
	wait_in_each_call(CLOSE);
}
