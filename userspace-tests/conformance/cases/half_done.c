// SPDX-License-Identifier: GPL-2.0
/* A blocking write of up to the capacity that is half done keeps other writers out, but only while it can go on. */
#include <sched.h>
#include <sys/sendfile.h>
#include <sys/wait.h>

#include "case.h"

/* It runs only when this case's main thread sleeps, which so sees the room that a read has just made. */
static long write_last_of_all(struct call *call)
{
	TRY(sched_setscheduler(0, SCHED_IDLE, &(struct sched_param){ 0 }));
	return write(call->out, call->bytes, capacity());
}

/* Starts a process that writes a capacity of these bytes, or of the stream, to a pipe that has room for one page. */
static struct call *start_half(struct pipe *p, const char *bytes)
{
	*p = new_pipe(O_NONBLOCK);
	put(p, capacity() - PAGE);
	remove_flags(p->r, O_NONBLOCK);
	remove_flags(p->w, O_NONBLOCK);
	run_on(0);
	struct call *writer = START_PROCESS(write_last_of_all, .out = p->w, .bytes = bytes ?: stream + p->sent);

	/* The reader need not wait for room for all of it. */
	MUST(blocks(writer) && queued(p->r) == capacity());
	return writer;
}

#define MUST_FIND_IT_FULL(call) MUST((call) == -1 && errno == EAGAIN)

CASE(half_done_write_shows_others_a_full_pipe, ALL | LENDS | BULK | BEYOND_LINUX)
{
	struct pipe p, source = new_pipe(0), linux_source = linux_pipe(0);
	struct call *writer = start_half(&p, NULL);
	int rival = TRY(reopen(p.w, O_WRONLY | O_NONBLOCK)), file = stream_file(PAGE);

	put(&source, 10);
	put(&linux_source, 10);
	for (int i = 0; i < 4; i++) {
		get(&p, 3 * PAGE);
		MUST_FIND_IT_FULL(write(rival, stream, 1));
		MUST_FIND_IT_FULL(write(rival, stream, LARGE));
		MUST(blocks(writer) && !(events(rival) & POLLOUT));
		MUST_FIND_IT_FULL(pipe_splice(file, NULL, rival, NULL, PAGE, 0));
		MUST_FIND_IT_FULL(sendfile(rival, file, NULL, PAGE));
		MUST_FIND_IT_FULL(pipe_vmsplice(rival, &(struct iovec){ stream, 1 }, 1, SPLICE_F_NONBLOCK));
		MUST_FIND_IT_FULL(pipe_splice(source.r, NULL, rival, NULL, PAGE, 0));
		MUST_FIND_IT_FULL(pipe_splice(linux_source.r, NULL, rival, NULL, PAGE, 0));
		MUST_FIND_IT_FULL(pipe_tee(source.r, rival, PAGE, 0));
	}
	get_all(&p, 2 * capacity() - PAGE - p.received);
	MUST(reap(writer) == capacity());
	MUST((events(rival) & POLLOUT) && write(rival, stream, 1) == 1);
}

static long wait_for_room(struct call *call)
{
	return poll(&(struct pollfd){ .fd = call->out, .events = POLLOUT }, 1, -1);
}

CASE(half_done_write_makes_others_wait_until_it_ends, ALL | LENDS | BULK | BEYOND_LINUX)
{
	struct pipe p;
	struct call *writer = start_half(&p, NULL);
	struct call *others[] = { start_write(p.w, 1), start_write(p.w, 2 * PAGE), start_splice(stream_file(10), p.w),
				  START(wait_for_room, .out = p.w) };

	for (int i = 0; i < 4; i++) {
		/* Else the read would wake the poller, which may see the room before the writer has used it. */
		MUST(blocks(writer));
		get(&p, 3 * PAGE);
		MUST(count_done(others, LENGTH(others), 0) == 0);
	}
	get_all(&p, 2 * capacity() - PAGE - p.received);
	MUST(reap(writer) == capacity());
	count_done(others, LENGTH(others), LENGTH(others));
	MUST(queued(p.r) == 1 + 2 * PAGE + 10);
}

/* A rival that is asleep behind the writer must go on once `halt` has stopped that. */
static void halt_with_a_rival_behind(struct pipe *p, struct call *writer, void (*halt)(pid_t))
{
	struct call *rival = start_write(p->w, 1);

	halt(writer->thread_id);
	MUST(get_all(p, capacity()) == capacity());
	MUST(finish(rival) == 1 && read(p->r, scratch, LARGE) == 1);
	MUST(events(p->w) & POLLOUT);
}

static void stop(pid_t process)
{
	TRY(kill(process, SIGSTOP));
	TRY(waitpid(process, NULL, WUNTRACED));
}

CASE(half_done_write_that_is_stopped_holds_nobody_up, ALL | LENDS | BULK | BEYOND_LINUX)
{
	struct pipe p;
	struct call *writer = start_half(&p, NULL);

	halt_with_a_rival_behind(&p, writer, stop);
	TRY(kill(writer->thread_id, SIGCONT));
	MUST(reap(writer) == PAGE);
}

#define FREEZER "/sys/fs/cgroup/conformance-freezer"

static void set(const char *path, int value)
{
	int fd = TRY(open(path, O_WRONLY));

	MUST(dprintf(fd, "%d", value) > 0);
	close(fd);
}

static void freeze(pid_t process)
{
	char text[64] = "";

	MUST(mkdir(FREEZER, 0755) == 0 || errno == EEXIST);
	set(FREEZER "/cgroup.procs", process);
	set(FREEZER "/cgroup.freeze", 1);
	for (int fd = TRY(open(FREEZER "/cgroup.events", O_RDONLY));;) {
		TRY(pread(fd, text, sizeof(text) - 1, 0));
		if (strstr(text, "frozen 1"))
			return;
		TRY(poll(&(struct pollfd){ .fd = fd, .events = POLLPRI }, 1, -1));
	}
}

CASE(half_done_write_that_is_frozen_holds_nobody_up, ALL | LENDS | BULK | BEYOND_LINUX)
{
	struct pipe p;
	struct call *writer = start_half(&p, NULL);

	halt_with_a_rival_behind(&p, writer, freeze);
	set(FREEZER "/cgroup.freeze", 0);
	MUST(reap(writer) == PAGE);
	TRY(rmdir(FREEZER));
}

static void end(pid_t process)
{
	TRY(kill(process, SIGKILL));
	TRY(waitpid(process, NULL, 0));
}

CASE(half_done_write_that_is_killed_holds_nobody_up, ALL | LENDS | BULK | BEYOND_LINUX)
{
	struct pipe p;

	halt_with_a_rival_behind(&p, start_half(&p, NULL), end);
}

CASE(half_done_write_that_faults_holds_nobody_up, ALL | LENDS | BULK | BEYOND_LINUX)
{
	struct pipe p;
	struct call *writer = start_half(&p, before_fault(2 * PAGE));
	struct call *rival = start_write(p.w, 1);

	get_all(&p, capacity() - PAGE);
	MUST(reap(writer) == 2 * PAGE && finish(rival) == 1);
	p.received = 0;
	MUST(get(&p, 2 * PAGE) == 2 * PAGE && queued(p.r) == 1);
}

CASE(half_done_write_is_followed_though_the_next_in_line_is_stopped, ALL | BULK | BEYOND_LINUX)
{
	struct pipe p;
	struct call *writer = start_half(&p, NULL);
	struct call *next = START_PROCESS(write_last_of_all, .out = p.w, .bytes = stream);

	MUST(blocks(next));
	struct call *last = start_write(p.w, 1);
	stop(next->thread_id);
	get_all(&p, 2 * capacity() - PAGE);
	MUST(reap(writer) == capacity() && finish(last) == 1 && queued(p.r) == 1);
	end(next->thread_id);
}
