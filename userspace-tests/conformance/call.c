// SPDX-License-Identifier: GPL-2.0
/* Calls that may block, each in a task of its own, and the signals that they get. Nothing waits for a fixed time. */
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "case.h"

enum { PAUSE_US = 200 };

static atomic_bool sigpipe_came, interruption_came;

static void *make_call(void *argument)
{
	struct call *call = argument;

	call->thread_id = gettid();
	call->result = call->run(call);
	call->error = errno;
	call->done = true;
	return NULL;
}

/* The start of one of a task's files in /proc, which is empty if the task is gone. */
static const char *read_about(pid_t task, const char *name)
{
	static _Thread_local char text[128];

	snprintf(text, sizeof(text), "/proc/%d/task/%d/%s", task, task, name);
	int fd = open(text, O_RDONLY);
	long length = fd < 0 ? 0 : read(fd, text, sizeof(text) - 1);
	text[length > 0 ? length : 0] = '\0';
	close(fd);
	return text;
}

/* Its letter in /proc/PID/stat, or 0 if the task is gone. */
static char state_of(pid_t task)
{
	const char *name_end = strstr(read_about(task, "stat"), ") ");

	return name_end ? name_end[2] : 0;
}

void await_wchan(pid_t task, const char *function)
{
	while (!strstr(read_about(task, "wchan"), function))
		usleep(PAUSE_US);
}

void await_state(pid_t task, const char *states)
{
	/* strchr finds a 0 too. */
	while (!strchr(states, state_of(task)))
		usleep(PAUSE_US);
}

bool blocks(struct call *call)
{
	while (!call->done && state_of(call->thread_id) != 'S')
		usleep(PAUSE_US);
	return !call->done;
}

struct call *begin(const struct call *arguments)
{
	struct call *call = malloc(sizeof(*call));

	MUST(call);
	*call = *arguments;
	MUST(pthread_create(&call->thread, NULL, make_call, call) == 0);
	while (!call->thread_id)
		usleep(PAUSE_US);
	return call;
}

struct call *start(const struct call *arguments)
{
	struct call *call = begin(arguments);

	blocks(call);
	return call;
}

long finish(struct call *call)
{
	MUST(pthread_join(call->thread, NULL) == 0);
	errno = call->error;
	return call->result;
}

struct call *start_process(const struct call *arguments)
{
	struct call *call = mmap(NULL, sizeof(*call), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	MUST(call != MAP_FAILED);
	*call = *arguments;
	if (TRY(fork()) == 0) {
		TRY(prctl(PR_SET_PDEATHSIG, SIGKILL));
		make_call(call);
		_exit(EXIT_SUCCESS);
	}
	while (!call->thread_id)
		usleep(PAUSE_US);
	return call;
}

long reap(struct call *call)
{
	TRY(waitpid(call->thread_id, NULL, 0));
	errno = call->error;
	return call->result;
}

int count_done(struct call **calls, int count, int wanted)
{
	for (;;) {
		int done = 0;

		for (int i = 0; i < count; i++)
			done += !blocks(calls[i]);
		if (done >= wanted)
			return done;
		usleep(PAUSE_US);
	}
}

static long run_put(struct call *call)
{
	return put(call->pipe, call->length);
}

struct call *start_put(struct pipe *pipe, size_t length)
{
	return START(run_put, .pipe = pipe, .length = length);
}

static long run_get(struct call *call)
{
	return get(call->pipe, call->length);
}

struct call *start_get(struct pipe *pipe, size_t length)
{
	return START(run_get, .pipe = pipe, .length = length);
}

static long run_write(struct call *call)
{
	return write(call->out, stream, call->length);
}

struct call *start_write(int fd, size_t length)
{
	return START(run_write, .out = fd, .length = length);
}

static long run_splice(struct call *call)
{
	return pipe_splice(call->in, NULL, call->out, NULL, LARGE, call->flags);
}

struct call *start_splice(int in, int out)
{
	return start_splice_with(in, out, 0);
}

struct call *start_splice_with(int in, int out, int flags)
{
	return START(run_splice, .in = in, .out = out, .flags = flags);
}

static long run_open(struct call *call)
{
	return open(call->path, call->flags);
}

struct call *start_open(const char *path, int flags)
{
	return START(run_open, .path = path, .flags = flags);
}

static void on_signal(int number)
{
	*(number == SIGPIPE ? &sigpipe_came : &interruption_came) = true;
}

static void handle(int number, int flags)
{
	TRY(sigaction(number, &(struct sigaction){ .sa_handler = on_signal, .sa_flags = flags }, NULL));
}

void interrupt(struct call *call, int flags)
{
	handle(SIGUSR1, flags);
	MUST(!call->done);
	MUST(pthread_kill(call->thread, SIGUSR1) == 0);
	while (!atomic_exchange(&interruption_came, false))
		usleep(PAUSE_US);
}

void count_sigpipes(void)
{
	handle(SIGPIPE, 0);
}

bool got_sigpipe(void)
{
	return atomic_exchange(&sigpipe_came, false);
}

void send_sigpipe_for_sigio(int fd)
{
	TRY(fcntl(fd, F_SETOWN, getpid()));
	TRY(fcntl(fd, F_SETSIG, SIGPIPE));
	add_flags(fd, O_ASYNC);
}
