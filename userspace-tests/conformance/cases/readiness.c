// SPDX-License-Identifier: GPL-2.0
/* poll, epoll and SIGIO. */
#include <sys/epoll.h>

#include "case.h"

CASE(poll_follows_the_contents, ALL)
{
	struct pipe p = new_pipe(0);

	SEE(events(p.r));
	SEE(events(p.w));
	put(&p, 1);
	SEE(events(p.r));
	SEE(events(p.w));
	get(&p, 1);
	SEE(events(p.r));
}

CASE(poll_out_means_that_a_page_fits, ALL)
{
	struct pipe p = full_pipe(O_NONBLOCK);

	SEE(events(p.w));
	get(&p, PAGE - 1);
	SEE(events(p.w));
	get(&p, 1);
	SEE(events(p.w));
	SEE(put(&p, PAGE));
	SEE(events(p.w));
}

CASE(poll_hangs_up_with_no_writer, ALL)
{
	struct pipe p = new_pipe(0);

	put(&p, 1);
	close(p.w);
	SEE(events(p.r));
	get(&p, 1);
	SEE(events(p.r));
}

CASE(poll_gives_an_error_with_no_reader, ALL)
{
	struct pipe empty = new_pipe(0), full = full_pipe(0);

	close(empty.r);
	close(full.r);
	SEE(events(empty.w));
	SEE(events(full.w));
}

CASE(poll_while_a_large_writer_is_blocked, ALL | LENDS)
{
	struct pipe p = new_pipe(0);

	SEE(blocks(start_put(&p, LARGE)));
	SEE(events(p.r));
	SEE(events(p.w));
	prove_path(p.r);
}

static long wait_in_poll(struct call *call)
{
	struct pollfd asked = { .fd = call->in, .events = call->flags };

	TRY(poll(&asked, 1, -1));
	return asked.revents;
}

CASE(poll_wakes_for_data_and_for_a_hang_up, ALL | LENDS)
{
	static const size_t lengths[] = { 1, LARGE };
	struct pipe p = new_pipe(0);

	for (size_t i = 0; i < LENGTH(lengths); i++) {
		struct call *poller = START(wait_in_poll, .in = p.r, .flags = POLLIN);
		struct call *writer = start_put(&p, lengths[i]);

		SEE(finish(poller));
		SEE(get_all(&p, lengths[i]));
		SEE(finish(writer));
	}
	prove_path(p.r);
	struct call *poller = START(wait_in_poll, .in = p.r, .flags = POLLIN);
	close(p.w);
	SEE(finish(poller));
}

CASE(poll_wakes_for_room_and_for_an_error, ALL)
{
	struct pipe p = full_pipe(0);
	struct call *poller = START(wait_in_poll, .in = p.w, .flags = POLLOUT);

	SEE(blocks(poller));
	get(&p, PAGE);
	SEE(finish(poller));
	put(&p, PAGE);
	poller = START(wait_in_poll, .in = p.w, .flags = POLLOUT);
	close(p.r);
	SEE(finish(poller));
}

CASE(poll_wakes_for_room_after_a_large_write_has_ended, ALL | LENDS)
{
	struct pipe p = new_pipe(0);
	struct call *writer = start_put(&p, LARGE);
	struct call *poller = START(wait_in_poll, .in = p.w, .flags = POLLOUT);

	SEE(get_all(&p, LARGE));
	SEE(finish(writer));
	SEE(finish(poller));
	prove_path(p.r);
}

static int watch(int fd, unsigned wanted)
{
	int epoll = TRY(epoll_create1(0));

	TRY(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){ .events = wanted }));
	return epoll;
}

static int next_event(int epoll)
{
	struct epoll_event event = { 0 };

	TRY(epoll_wait(epoll, &event, 1, 0));
	return event.events;
}

CASE(epoll_has_an_edge_for_every_write, ALL | LENDS)
{
	static const size_t lengths[] = { 1, 1, PAGE, LENDABLE, 1 };
	struct pipe p = new_pipe(0);
	int epoll = watch(p.r, EPOLLIN | EPOLLET);

	SEE(next_event(epoll));
	for (size_t i = 0; i < LENGTH(lengths); i++) {
		put(&p, lengths[i]);
		SEE(next_event(epoll));
		SEE(next_event(epoll));
	}
	get(&p, 1);
	SEE(next_event(epoll));
	close(p.w);
	SEE(next_event(epoll));
}

CASE(epoll_has_an_edge_when_a_full_pipe_gets_room, ALL)
{
	struct pipe p = full_pipe(0);
	int epoll = watch(p.w, EPOLLOUT | EPOLLET);

	for (int i = 0; i < 2; i++) {
		SEE(next_event(epoll));
		get(&p, PAGE - 1);
		SEE(next_event(epoll));
		get(&p, 1);
		SEE(next_event(epoll));
		SEE(next_event(epoll));
		put(&p, PAGE);
	}
	close(p.r);
	SEE(next_event(epoll));
}

CASE(epoll_edges_carry_a_large_write_to_its_end, ALL | LENDS)
{
	struct pipe p = new_pipe(0);
	int epoll = watch(p.r, EPOLLIN | EPOLLET);
	struct call *writer = start_put(&p, STREAM_SIZE / 2);
	struct epoll_event event;

	add_flags(p.r, O_NONBLOCK);
	while (p.received < STREAM_SIZE / 2) {
		TRY(epoll_wait(epoll, &event, 1, -1));
		get_all(&p, STREAM_SIZE);
	}
	SEE(finish(writer));
	prove_path(p.r);
}

CASE(epoll_edges_reach_a_reader_that_takes_only_what_fionread_shows, ALL | LENDS)
{
	struct pipe p = new_pipe(0);
	int epoll = watch(p.r, EPOLLIN | EPOLLET);
	struct call *writer = start_put(&p, LARGE + PAGE);
	struct epoll_event event;

	while (p.received < LARGE + PAGE) {
		TRY(epoll_wait(epoll, &event, 1, -1));
		get(&p, queued(p.r));
	}
	SEE(finish(writer));
	prove_path(p.r);
}

CASE(epoll_level_lasts_as_long_as_the_data, ALL)
{
	struct pipe p = new_pipe(0);
	int epoll = watch(p.r, EPOLLIN);

	put(&p, 2);
	for (int i = 0; i < 2; i++) {
		SEE(next_event(epoll));
		get(&p, 1);
	}
	SEE(next_event(epoll));
	put(&p, 1);
	close(p.r);
	SEE(next_event(epoll));
}

/* With a real-time signal, which stays queued and says why it came. */
static void ask_for_signals(int fd)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGRTMIN);
	TRY(sigprocmask(SIG_BLOCK, &set, NULL));
	TRY(fcntl(fd, F_SETOWN, getpid()));
	TRY(fcntl(fd, F_SETSIG, SIGRTMIN));
	add_flags(fd, O_ASYNC);
}

/* The poll events of all queued signals. */
static long signalled(int fd)
{
	siginfo_t information;
	sigset_t set;
	long band = 0;

	sigemptyset(&set);
	sigaddset(&set, SIGRTMIN);
	while (sigtimedwait(&set, &information, &(struct timespec){ 0 }) > 0) {
		MUST(information.si_fd == fd);
		band |= information.si_band;
	}
	return band;
}

CASE(sigio_comes_to_the_reader_for_every_write, ALL | LENDS)
{
	static const size_t lengths[] = { LENDABLE, 1, 1, 0 };
	struct pipe p = new_pipe(0);

	ask_for_signals(p.r);
	for (size_t i = 0; i < LENGTH(lengths); i++) {
		put(&p, lengths[i]);
		SEE(signalled(p.r));
	}
	prove_path(p.r);
	get(&p, LARGE);
	SEE(signalled(p.r));
	close(p.w);
	SEE(signalled(p.r));
}

CASE(sigio_comes_to_the_reader_before_a_writer_blocks, ALL | LENDS)
{
	struct pipe p = new_pipe(0);

	ask_for_signals(p.r);
	SEE(blocks(start_put(&p, LARGE)));
	SEE(signalled(p.r));
	prove_path(p.r);
}

CASE(sigio_comes_to_the_writer_for_every_read, ALL)
{
	struct pipe p = full_pipe(0);

	ask_for_signals(p.w);
	for (int i = 0; i < 2; i++) {
		get(&p, PAGE);
		SEE(signalled(p.w));
	}
	close(p.r);
	SEE(signalled(p.w));
}

CASE(sigio_comes_to_the_other_side_of_a_call_that_gives_eagain, ALL)
{
	struct pipe empty = new_pipe(O_NONBLOCK), full = full_pipe(O_NONBLOCK);

	ask_for_signals(empty.w);
	ask_for_signals(full.r);
	SEE(get(&empty, 1));
	SEE(signalled(empty.w));
	SEE(put(&full, 1));
	SEE(signalled(full.r));
}

CASE(sigio_stops_when_asked, ALL)
{
	struct pipe p = new_pipe(0);

	ask_for_signals(p.r);
	SEE(fcntl(p.r, F_GETFL) & O_ASYNC);
	remove_flags(p.r, O_ASYNC);
	put(&p, 1);
	SEE(signalled(p.r));
}
