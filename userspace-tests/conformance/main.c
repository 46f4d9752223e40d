// SPDX-License-Identifier: GPL-2.0
/*
 * Runs each case on Linux's pipe and on bsdpipe, every run in a process of its own, and compares what they saw.
 *
 * usage: conformance [--list | --show] [WORD...]
 *
 * A run is named CASE/WAY/PATH. Words choose the runs whose name holds one. --show prints what Linux's pipe gives.
 */
#include <err.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/pidfd.h>
#include <sys/wait.h>

#include "suite.h"

enum { MOST_CASES = 512, TIME_LIMIT_MS = 15000 };

static struct test_case {
	const char *name;
	int flags;
	void (*run)(void);
} cases[MOST_CASES];
static size_t case_count;

static const struct way {
	const char *name;
	int flag;
} ways[] = { { "pair", PAIR }, { "fifo", FIFO }, { "device", DEVICE } };

static const char *const parameters[] = { "mindirect", "direct", "loan_ms" };

static const struct path {
	const char *name;
	const char *values[LENGTH(parameters)];
	int lending;
	int needed_flags;
} paths[] = {
	{ "ring", { "0", "adaptive", "10" }, NEVER_LENDS, 0 },
	{ "adaptive", { "8192", "adaptive", "10" }, MAY_LEND, 0 },
	{ "always", { "8192", "always", "10" }, ALWAYS_LENDS, 0 },
	{ "held", { "8192", "always", "100" }, ALWAYS_LENDS, LENDS },
};

static char **words;

void add_case(const char *name, int flags, void (*run)(void))
{
	if (case_count == MOST_CASES)
		errx(EXIT_FAILURE, "too many cases: raise MOST_CASES");
	cases[case_count++] = (struct test_case){ name, flags, run };
}

static int open_parameter(const char *name, int flags)
{
	char path[128];

	snprintf(path, sizeof(path), "/sys/module/bsdpipe/parameters/%s", name);
	int fd = open(path, flags);
	if (fd < 0)
		err(EXIT_FAILURE, "this needs root and the module, as in `make test`: %s", path);
	return fd;
}

static void set_parameters(const char *const *values)
{
	for (size_t i = 0; i < LENGTH(parameters); i++) {
		int fd = open_parameter(parameters[i], O_WRONLY);

		if (write(fd, values[i], strlen(values[i])) < 0)
			err(EXIT_FAILURE, "cannot set %s to %s", parameters[i], values[i]);
		close(fd);
	}
}

static const char *const *save_parameters(void)
{
	static char texts[LENGTH(parameters)][32];
	static const char *values[LENGTH(parameters)];

	for (size_t i = 0; i < LENGTH(parameters); i++) {
		int fd = open_parameter(parameters[i], O_RDONLY);

		if (read(fd, texts[i], sizeof(texts[i]) - 1) < 0)
			err(EXIT_FAILURE, "cannot read %s", parameters[i]);
		close(fd);
		values[i] = texts[i];
	}
	return values;
}

/* The mounts go away with the namespace, however the suite ends. */
static void mount_fifos(bool with_bsdpipe)
{
	if (unshare(CLONE_NEWNS) || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) ||
	    mount("none", LINUX_FIFOS, "tmpfs", 0, NULL) || mkdir(BSDPIPE_FIFOS, 0755) ||
	    (with_bsdpipe && mount("none", BSDPIPE_FIFOS, "bsdpipe", 0, NULL)))
		err(EXIT_FAILURE, "this needs root and the module, as in `make test`: cannot mount");
}

static bool ends_in_time(pid_t child)
{
	const char *slowdown = getenv("BSDPIPE_TEST_SLOWDOWN");
	struct pollfd end = { .fd = pidfd_open(child, 0), .events = POLLIN };
	bool ended = poll(&end, 1, TIME_LIMIT_MS * (slowdown ? atoi(slowdown) : 1)) == 1;

	close(end.fd);
	return ended;
}

enum outcome { ENDED, GAVE_UP, HUNG };

/* Leaves what the case saw in `record`. */
static enum outcome run(const struct test_case *test, struct subject on)
{
	int status = 0;

	record->length = 0;
	record->text[0] = '\0';
	pid_t child = fork();
	if (child < 0)
		err(EXIT_FAILURE, "fork");
	if (child == 0) {
		subject = on;
		count_sigpipes();
		test->run();
		_exit(EXIT_SUCCESS);
	}
	if (!ends_in_time(child)) {
		kill(child, SIGKILL);
		note(ends_in_time(child) ? "hung here\n" : "hung here, and cannot be killed\n");
		waitpid(child, NULL, WNOHANG);
		return HUNG;
	}
	waitpid(child, &status, 0);
	if (WIFSIGNALED(status))
		note("killed here by SIG%s\n", sigabbrev_np(WTERMSIG(status)));
	return status == 0 && record->length > 0 ? ENDED : GAVE_UP;
}

static bool is_chosen(const struct test_case *test, const struct way *way, const struct path *path)
{
	char name[256];

	if (!(test->flags & way->flag) || (path->needed_flags & ~test->flags))
		return false;
	snprintf(name, sizeof(name), "%s/%s/%s", test->name, way->name, path->name);
	for (char **word = words; *word; word++)
		if (strstr(name, *word))
			return true;
	return !*words;
}

static bool has_chosen_run(const struct test_case *test)
{
	for (size_t way = 0; way < LENGTH(ways); way++)
		for (size_t path = 0; path < LENGTH(paths); path++)
			if (is_chosen(test, &ways[way], &paths[path]))
				return true;
	return false;
}

static int linux_way(const struct test_case *test, int way)
{
	return way == PAIR || (test->flags & AS_PIPE) ? PAIR : FIFO;
}

static bool conforms(const struct test_case *test)
{
	static struct record expected, last_shown;
	int expected_way = 0;
	bool passed = true;

	for (const struct way *way = ways; way < ways + LENGTH(ways); way++) {
		for (const struct path *path = paths; path < paths + LENGTH(paths); path++) {
			if (!is_chosen(test, way, path))
				continue;
			if (expected_way != linux_way(test, way->flag)) {
				expected_way = linux_way(test, way->flag);
				if (run(test, (struct subject){ .way = expected_way }) != ENDED) {
					printf("# %s does not run on Linux's own pipe:\n%s", test->name, record->text);
					return false;
				}
				expected = *record;
			}
			set_parameters(path->values);
			enum outcome outcome = run(test, (struct subject){ way->flag, true, path->lending });
			if (outcome == ENDED && !strcmp(record->text, expected.text))
				continue;

			bool repeated = !passed && !strcmp(record->text, last_shown.text);
			printf("# %s/%s/%s differs%s\n", test->name, way->name, path->name, repeated ? " likewise" : ":");
			if (!repeated)
				print_differences(&expected, record);
			last_shown = *record;
			passed = false;
			/* The other runs would most likely use up their time limits too. */
			if (outcome == HUNG)
				return false;
		}
	}
	return passed;
}

static void show(const struct test_case *test)
{
	run(test, (struct subject){ .way = linux_way(test, test->flags & PAIR ? PAIR : FIFO) });
	printf("%s\n%s\n", test->name, record->text);
}

static void for_each_chosen(void (*action)(const struct test_case *))
{
	for (size_t i = 0; i < case_count; i++)
		if (has_chosen_run(&cases[i]))
			action(&cases[i]);
}

static void list(const struct test_case *test)
{
	puts(test->name);
}

static int status = EXIT_SUCCESS;

static void report(const struct test_case *test)
{
	bool passed = conforms(test);

	printf("test conformance::%s ... %s\n", test->name, passed ? "ok" : "FAILED");
	if (!passed)
		status = EXIT_FAILURE;
}

int main(int count, char **arguments)
{
	const char *option = count > 1 && arguments[1][0] == '-' ? arguments[1] : NULL;

	words = arguments + (option ? 2 : 1);
	if (option && !strcmp(option, "--list")) {
		for_each_chosen(list);
		return EXIT_SUCCESS;
	}
	if (option && strcmp(option, "--show"))
		errx(2, "usage: conformance [--list | --show] [WORD...]");

	setlinebuf(stdout);
	record = mmap(NULL, sizeof(*record), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (record == MAP_FAILED)
		err(EXIT_FAILURE, "mmap");
	make_stream();
	mount_fifos(!option);
	if (option) {
		for_each_chosen(show);
		return EXIT_SUCCESS;
	}
	const char *const *saved = save_parameters();
	for_each_chosen(report);
	set_parameters(saved);
	return status;
}
