// SPDX-License-Identifier: GPL-2.0
/* poll, epoll and SIGIO beside a large write. The differential suite has them beside calls that need not wait. */
#include <sys/epoll.h>

#include "case.h"

static long wait_in_poll(struct call *call)
{
	struct pollfd asked = { .fd = call->in, .events = call->flags };

	TRY(poll(&asked, 1, -1));
	return asked.revents;
}

CASE(poll_and_sigio_follow_a_large_write_from_start_to_end, ALL | LENDS)
{
	struct pipe p = new_pipe(0);
	sigset_t signals;
	siginfo_t cause;

	/* Blocked, so that it interrupts no call. */
	sigemptyset(&signals);
	sigaddset(&signals, SIGPIPE);
	TRY(sigprocmask(SIG_BLOCK, &signals, NULL));
	send_sigpipe_for_sigio(p.r);
	struct call *poller = START(wait_in_poll, .in = p.r, .flags = POLLIN), *writer = start_put(&p, LARGE);
	SEE(finish(poller));
	SEE(blocks(writer));
	MUST(sigtimedwait(&signals, &cause, &(struct timespec){ 0 }) == SIGPIPE && cause.si_fd == p.r);
	SEE(cause.si_band);
	SEE(events(p.r));
	SEE(events(p.w));
	poller = START(wait_in_poll, .in = p.w, .flags = POLLOUT);
	SEE(get_all(&p, LARGE));
	SEE(finish(writer));
	SEE(finish(poller));
	prove_path(p.r);
}

CASE(epoll_edges_reach_a_reader_that_takes_only_what_fionread_shows, ALL | LENDS)
{
	struct pipe p = new_pipe(0);
	int epoll = watch_edges(p.r, EPOLLIN);
	struct call *writer = start_put(&p, LARGE + PAGE);
	struct epoll_event event;

	while (p.received < LARGE + PAGE) {
		TRY(epoll_wait(epoll, &event, 1, -1));
		get(&p, queued(p.r));
	}
	SEE(finish(writer));
	prove_path(p.r);
}
