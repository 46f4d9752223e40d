// SPDX-License-Identifier: GPL-2.0
/*
 * usage: calls --list | calls CASE linux|bsdpipe | calls --close-all-and-run COMMAND...
 */
#include "calls.h"

#include <err.h>
#include <sched.h>
#include <sys/resource.h>

static struct {
	const char *name;
	void (*run)(void);
} cases[100];
static size_t case_count;

static bool expects_bsdpipe;

/* Standard output, moved out of the way of cases that close or count descriptors. */
enum { TRANSCRIPT = 100 };

void add_case(const char *name, void (*run)(void))
{
	REQUIRE(case_count < sizeof(cases) / sizeof(*cases));
	cases[case_count].name = name;
	cases[case_count++].run = run;
}

long show(const char *text, long value)
{
	dprintf(TRANSCRIPT, "%s = %ld, %s\n", text, value, errno == UNTOUCHED ? "errno untouched" : strerror(errno));
	return value;
}

void unmet(const char *file, int line, const char *condition)
{
	dprintf(TRANSCRIPT, "%s:%d: %s does not hold (%m)\n", file, line, condition);
	_exit(1);
}

/* The text stays valid until this thread's next call. */
static const char *read_proc(const char *format, int number)
{
	static _Thread_local char text[2048];
	snprintf(text, sizeof(text), format, number);
	int file = open(text, O_RDONLY | O_CLOEXEC);
	ssize_t length = read(file, text, sizeof(text) - 1);
	REQUIRE(length > 0);
	text[length] = '\0';
	close(file);
	return text;
}

bool is_bsdpipe(int fd)
{
	return strstr(read_proc("/proc/self/fdinfo/%d", fd), "bsdpipe_id:");
}

void require_kind(int fd)
{
	REQUIRE(is_bsdpipe(fd) == expects_bsdpipe);
}

void make_pipe(int fds[2])
{
	REQUIRE(pipe(fds) == 0);
	require_kind(fds[0]);
}

void make_linux_pipe(int fds[2])
{
	REQUIRE(syscall(SYS_pipe2, fds, 0) == 0 && !is_bsdpipe(fds[0]));
}

void show_contents(int fd)
{
	char text[256];
	ssize_t length = read(fd, text, sizeof(text));
	REQUIRE(length >= 0);
	dprintf(TRANSCRIPT, "read '%.*s'\n", (int)length, text);
}

long open_descriptors(void)
{
	int saved = errno;
	long mask = 0;
	for (int fd = 0; fd < 63; fd++)
		mask |= (long)(fcntl(fd, F_GETFD) >= 0) << fd;
	errno = saved;
	return mask;
}

static void set_descriptor_limit(rlim_t soft)
{
	struct rlimit limit;
	REQUIRE(getrlimit(RLIMIT_NOFILE, &limit) == 0);
	limit.rlim_cur = soft;
	REQUIRE(setrlimit(RLIMIT_NOFILE, &limit) == 0);
}

void leave_free_descriptors(int count)
{
	long open = open_descriptors();
	int limit = 0;
	for (; count > 0 || open >> limit & 1; limit++)
		count -= !(open >> limit & 1);
	set_descriptor_limit(limit);
}

void lift_descriptor_limit(void)
{
	set_descriptor_limit(1024);
}

int wait_status(pid_t child)
{
	int status;
	REQUIRE(child > 0 && waitpid(child, &status, 0) == child);
	return status;
}

void run_on_threads(void *(*work)(void *))
{
	enum { THREADS = 4 };
	pthread_t threads[THREADS];
	for (int i = 0; i < THREADS; i++)
		REQUIRE(pthread_create(&threads[i], NULL, work, NULL) == 0);
	for (int i = 0; i < THREADS; i++)
		REQUIRE(pthread_join(threads[i], NULL) == 0);
}

void await_sleep(pid_t task)
{
	while (!strstr(read_proc("/proc/%d/stat", task), ") S "))
		sched_yield();
}

int main(int argc, char **argv)
{
	if (argc == 2 && strcmp(argv[1], "--list") == 0) {
		for (size_t i = 0; i < case_count; i++)
			puts(cases[i].name);
		return 0;
	}
	if (argc > 2 && strcmp(argv[1], "--close-all-and-run") == 0) {
		closefrom(0);
		execvp(argv[2], argv + 2);
		return 127;
	}
	for (size_t i = 0; argc == 3 && i < case_count; i++) {
		if (strcmp(argv[1], cases[i].name) != 0)
			continue;
		expects_bsdpipe = strcmp(argv[2], "bsdpipe") == 0;
		closefrom(3);
		dup3(STDOUT_FILENO, TRANSCRIPT, O_CLOEXEC);
		cases[i].run();
		return 0;
	}
	errx(2, "name a case from --list, and then linux or bsdpipe");
}
