// SPDX-License-Identifier: GPL-2.0
/* pipe and pipe2. */
#include "support.h"

#include <bsdpipe.h>
#include <sys/time.h>

static void show_new_pipe(int flags)
{
	int fds[2];
	SHOW(pipe2(fds, flags));
	for (int end = 0; end < 2; end++) {
		require_kind(fds[end]);
		SHOW(fds[end]);
		SHOW(fcntl(fds[end], F_GETFD));
		SHOW(fcntl(fds[end], F_GETFL));
	}
	SHOW(write(fds[1], "data", 4));
	show_contents(fds[0]);
	SHOW(open_descriptors());
}

/* Sends a value that no other caller is sending, so a descriptor shared by mistake shows. */
static void use_and_close(int fds[2])
{
	int *sent = fds, *received = NULL;
	MUST(write(fds[1], &sent, sizeof(sent)) == sizeof(sent));
	MUST(read(fds[0], &received, sizeof(received)) == sizeof(received) && received == sent);
	MUST(close(fds[0]) == 0 && close(fds[1]) == 0);
}

PRELOAD_CASE(pipe_takes_the_two_lowest_free_descriptors)
{
	show_new_pipe(0);
	for (int fd = 5; fd < 12; fd++)
		dup2(STDERR_FILENO, fd);
	close(6);
	close(9);
	show_new_pipe(0);
	close(7);
	show_new_pipe(0);
}

PRELOAD_CASE(pipe_works_with_every_low_descriptor_closed)
{
	show_new_pipe(0);
	close_range(0, 63, 0);
	show_new_pipe(0);
}

PRELOAD_CASE(pipe2_sets_each_flag)
{
	show_new_pipe(O_CLOEXEC);
	show_new_pipe(O_NONBLOCK);
	show_new_pipe(O_DIRECT);
	show_new_pipe(O_CLOEXEC | O_NONBLOCK | O_DIRECT);
}

PRELOAD_CASE(a_failed_pipe_leaves_nothing_open)
{
	int fds[2] = { -7, -7 };
	MUST(SHOW(pipe2(fds, O_APPEND)) == -1);
	MUST(SHOW(pipe2(fds, BSDPIPE_BULK)) == -1);
	SHOW(fds[0]);

	char *pages = mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	MUST(mprotect(pages + PAGE, PAGE, PROT_READ) == 0);
	int *volatile bad[] = { NULL, (int *)(pages + PAGE), (int *)(pages + PAGE - 4), (int *)-4096L };
	for (int i = 0; i < 4; i++)
		MUST(SHOW(pipe(bad[i])) == -1);
	SHOW(open_descriptors());
	show_new_pipe(0);
}

PRELOAD_CASE(pipe_needs_no_spare_descriptor)
{
	for (int free = 0; free <= 3; free++) {
		int fds[2] = { -7, -7 };
		leave_free_descriptors(free);
		SHOW(pipe(fds));
		leave_free_descriptors(PLENTY);
		SHOW(fds[0]);
		SHOW(fds[1]);
		SHOW(open_descriptors());
		if (free >= 2) {
			require_kind(fds[0]);
			use_and_close(fds);
		}
	}
}

static atomic_int failures, of_another_kind;

static void *make_pipes_with_no_spare_descriptor(void *unused)
{
	for (int i = 0; i < 1000; i++) {
		int fds[2];
		if (pipe(fds) < 0) {
			failures++;
			continue;
		}
		of_another_kind += (ioctl(fds[0], BSDPIPE_GET_SIZE, 0) > 0) != subject.is_bsdpipe;
		use_and_close(fds);
	}
	return unused;
}

PRELOAD_CASE(threads_share_just_enough_descriptors)
{
	pthread_t threads[8];
	leave_free_descriptors(2 * LENGTH(threads));
	for (size_t i = 0; i < LENGTH(threads); i++)
		MUST(pthread_create(&threads[i], NULL, make_pipes_with_no_spare_descriptor, NULL) == 0);
	for (size_t i = 0; i < LENGTH(threads); i++)
		MUST(pthread_join(threads[i], NULL) == 0);
	SHOW(failures);
	SHOW(of_another_kind);
}

/* launcher.sh counts the system calls between the two marks. */
PRELOAD_CASE(one_pipe_between_marks)
{
	int fds[2];
	getppid();
	int result = pipe(fds);
	getppid();
	MUST(SHOW(result) == 0);
	require_kind(fds[0]);
}

static void *make_many_pipes(void *unused)
{
	for (int i = 0; i < 300; i++) {
		int fds[2];
		make_pipe(fds);
		use_and_close(fds);
	}
	return unused;
}

PRELOAD_CASE(threads_make_pipes_at_once)
{
	run_on_threads(make_many_pipes);
	SHOW(open_descriptors());
}

static volatile sig_atomic_t handled;
static int first_from_handler = -1;

static void make_pipe_in_handler(int signal)
{
	(void)signal;
	int saved = errno, fds[2];
	MUST(pipe(fds) == 0 && fcntl(fds[0], F_GETPIPE_SZ) == CAPACITY);
	if (handled++ == 0)
		first_from_handler = fcntl(fds[0], F_DUPFD, 70);
	use_and_close(fds);
	errno = saved;
}

PRELOAD_CASE(a_signal_handler_makes_pipes_while_pipe_and_malloc_run)
{
	signal(SIGALRM, make_pipe_in_handler);
	/* Each signal is asked for only after the last, so that a slow machine still gets on with the loop. */
	for (int round = 0; round < 200; round++) {
		setitimer(ITIMER_REAL, &(struct itimerval){ .it_value.tv_usec = 200 + 10 * round }, NULL);
		while (handled == round) {
			int fds[2];
			void *volatile block = malloc(5000);
			MUST(pipe(fds) == 0);
			free(block);
			use_and_close(fds);
		}
	}
	require_kind(first_from_handler);
	SHOW(open_descriptors());
}

PRELOAD_CASE(a_vfork_child_makes_a_pipe_and_leaves_its_parent_alone)
{
	static int fds[2];
	pid_t child = vfork();
	if (child == 0) {
		make_pipe(fds);
		_exit(fcntl(fds[0], F_GETPIPE_SZ) != CAPACITY);
	}
	MUST(wait_status(child) == 0);
	SHOW(open_descriptors());
	show_new_pipe(0);
}

static void *make_pipe_while_cancelled(void *fds)
{
	pthread_cancel(pthread_self());
	if (pipe(fds) < 0 || fcntl(*(int *)fds, F_SETPIPE_SZ, 2 * PAGE) < 0)
		return NULL;
	return fds;
}

PRELOAD_CASE(pipe_and_fcntl_are_not_cancellation_points)
{
	int fds[2];
	pthread_t thread;
	void *result;
	MUST(pthread_create(&thread, NULL, make_pipe_while_cancelled, fds) == 0);
	MUST(pthread_join(thread, &result) == 0 && result == fds);
	require_kind(fds[0]);
	SHOW(open_descriptors());
}
