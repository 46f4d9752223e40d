// SPDX-License-Identifier: GPL-2.0
/*
 * The harness of every C test. It runs each case on Linux's pipe and on bsdpipe, every run in a process of its own, and
 * compares what they saw. With cases/ it makes the program `conformance`, and with preload/ the program `preload`.
 *
 * usage: PROGRAM [--takeover] [--list | --show] [WORD...]
 *        PROGRAM --case CASE linux|bsdpipe
 *
 * A run is named CASE/WAY/PATH. Words choose the runs whose name holds one. --show prints what Linux's pipe gives,
 * at 1 MiB too for a BULK case.
 * --takeover makes pipes and calls by the system calls alone, on fewer paths. The module must have takeover=all.
 * --case runs a LAUNCHED case in this process, which must get that kind of pipe from pipe(3).
 */
#include <err.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/pidfd.h>
#include <sys/wait.h>

#include "case.h"

#define PARAMETERS "/sys/module/bsdpipe/parameters/"
#define FOR_EACH(item, array) for (typeof(*array) *item = array; item < array + LENGTH(array); item++)

static struct test_case {
	const char *name;
	int flags;
	void (*run)(void);
} *cases;
static size_t case_count;

static const struct way {
	const char *name;
	int flag;
} ways[] = { { "pair", PAIR }, { "fifo", FIFO }, { "device", DEVICE } };

#define TWO_PAGES (PAGE == 4096 ? "8192" : "32768")

/* The first has the module's defaults. */
static const struct path {
	const char *name, *mindirect, *direct, *loan_ms, *splice;
	int lending, needed_flags, barred_flags;
	bool is_for_takeover;
} paths[] = {
	{ "adaptive", TWO_PAGES, "adaptive", "10", "auto", MAY_LEND, 0, ONLY_REFERS, false },
	{ "ring", "0", "adaptive", "10", "copy", NEVER_LENDS, 0, ONLY_REFERS | LAUNCHED, false },
	{ "always", TWO_PAGES, "always", "10", "auto", ALWAYS_LENDS, 0, ONLY_REFERS, false },
	{ "held", TWO_PAGES, "always", "100", "auto", ALWAYS_LENDS, LENDS, ONLY_REFERS, false },
	{ "refer", TWO_PAGES, "adaptive", "10", "refer", MAY_LEND, SPLICES, 0, false },
	{ "bulk", TWO_PAGES, "adaptive", "10", "auto", MAY_LEND, BULK, ONLY_REFERS, false },
	{ "adaptive", TWO_PAGES, "adaptive", "10", "auto", MAY_LEND, 0, LAUNCHED, true },
	{ "held", TWO_PAGES, "always", "100", "auto", ALWAYS_LENDS, LENDS, LAUNCHED, true },
	{ "bulk", TWO_PAGES, "adaptive", "10", "auto", MAY_LEND, BULK, LAUNCHED, true },
};

/* What one run saw. */
struct record {
	enum { GAVE_UP, ENDED, HUNG, SKIPPED } outcome;
	char text[32 * 1024];
};

static char **words;

void add_case(const char *name, int flags, void (*run)(void))
{
	cases = reallocarray(cases, case_count + 1, sizeof(*cases));
	cases[case_count++] = (struct test_case){ name, flags, run };
}

static void set_parameter(const char *file, const char *value)
{
	int fd = TRY(open(file, O_WRONLY));

	TRY(write(fd, value, strlen(value)));
	close(fd);
}

static void select_path(const struct path *path)
{
	set_parameter(PARAMETERS "mindirect", path->mindirect);
	set_parameter(PARAMETERS "direct", path->direct);
	set_parameter(PARAMETERS "loan_ms", path->loan_ms);
	set_parameter(PARAMETERS "splice", path->splice);
}

/* The mounts go away with the namespace, however the suite ends. */
static void mount_fifos(bool with_bsdpipe)
{
	if (unshare(CLONE_NEWNS) || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) ||
	    mount("none", LINUX_FIFOS, "tmpfs", 0, NULL) || mkdir(BSDPIPE_FIFOS, 0755) ||
	    (with_bsdpipe && mount("none", BSDPIPE_FIFOS, "bsdpipe", 0, NULL)))
		err(EXIT_FAILURE, "this needs root and the module, as in `make test`: cannot mount");
}

static bool ends_in_time(const struct test_case *test, pid_t child)
{
	int limit_ms = (test->flags & LAUNCHED ? 60000 : 15000) * atoi(getenv("BSDPIPE_TEST_SLOWDOWN") ?: "1");
	struct pollfd end = { .fd = TRY(pidfd_open(child, 0)), .events = POLLIN };
	bool ended = poll(&end, 1, limit_ms) == 1;

	close(end.fd);
	return ended;
}

/* Starts this program again for the case, under the launcher if the subject is bsdpipe. */
static void launch(const struct test_case *test)
{
	char *self = program_invocation_name, *kind = subject.is_bsdpipe ? "bsdpipe" : "linux";
	char *command[] = { "bsdpipe", "run", "--", self, "--case", (char *)test->name, kind, NULL };
	char **start = subject.is_bsdpipe ? command : command + 3;

	TRY(dup2(subject.way == PAIR ? new_pipe(O_CLOEXEC).r : TRY(open(new_name(), O_RDWR)), STDIN_FILENO));
	TRY(execvp(*start, start));
}

/* Standard output goes into the record too, for what a case's own children print. */
static void run(const struct test_case *test, struct subject on, struct record *record)
{
	bool has_disk = (test->flags & ON_DISK) && mount_disk();
	int status = 0, file = TRY(memfd_create("record", 0));

	add_flags(file, O_APPEND);
	pid_t child = TRY(fork());
	if (child == 0) {
		TRY(dup2(file, STDOUT_FILENO));
		TRY(dup2(file, STDERR_FILENO));
		begin_record();
		subject = on;
		if (test->flags & LAUNCHED)
			launch(test);
		if ((test->flags & ON_DISK) && !has_disk)
			_exit(SKIP_STATUS);
		mark_for_subject();
		make_stream();
		count_sigpipes();
		test->run();
		_exit(EXIT_SUCCESS);
	}
	bool hung = !ends_in_time(test, child);
	/* A call that waits for a frozen file system cannot be killed. */
	if (has_disk)
		thaw_disk();
	if (hung) {
		kill(child, SIGKILL);
		dprintf(file, ends_in_time(test, child) ? "hung here\n" : "hung here, and cannot be killed\n");
	}
	TRY(waitpid(child, &status, hung ? WNOHANG : 0));
	if (!hung && WIFSIGNALED(status))
		dprintf(file, "killed here by SIG%s\n", sigabbrev_np(WTERMSIG(status)));

	size_t length = TRY(pread(file, record->text, sizeof(record->text), 0));
	MUST(length < sizeof(record->text));
	record->text[length] = '\0';
	record->outcome = hung ? HUNG : status == 0 && (length > 0 || (test->flags & BEYOND_LINUX)) ? ENDED : GAVE_UP;
	if (WIFEXITED(status) && WEXITSTATUS(status) == SKIP_STATUS)
		record->outcome = SKIPPED;
	close(file);
}

static bool is_bulk(const struct path *path)
{
	return path->needed_flags & BULK;
}

static bool is_chosen(const struct test_case *test, const struct way *way, const struct path *path)
{
	char name[256];

	if (!(test->flags & way->flag) || (path->needed_flags & ~test->flags) || (path->barred_flags & test->flags))
		return false;
	if (path->is_for_takeover != takeover || (!takeover && (test->flags & NEEDS_TAKEOVER)))
		return false;
	if (takeover && way->flag == DEVICE && !(test->flags & ON_ANY_BSDPIPE))
		return false;
	/* Only takeover makes bulk FIFOs. */
	if (is_bulk(path) && way->flag != PAIR && !(takeover && way->flag == FIFO))
		return false;
	snprintf(name, sizeof(name), "%s/%s/%s", test->name, way->name, path->name);
	for (char **word = words; *word; word++)
		if (strstr(name, *word))
			return true;
	return !*words;
}

static bool has_chosen_run(const struct test_case *test)
{
	FOR_EACH(way, ways)
		FOR_EACH(path, paths)
			if (is_chosen(test, way, path))
				return true;
	return false;
}

static int linux_way(const struct test_case *test, int way)
{
	return way == PAIR || (test->flags & AS_PIPE) ? PAIR : FIFO;
}

static void print_differences(const struct record *expected, const struct record *seen)
{
	setenv("LINUX", expected->text, true);
	setenv("BSDPIPE", seen->text, true);
	TRY(system("bash -c 'diff -U 0 -L Linux -L bsdpipe <(echo \"$LINUX\") <(echo \"$BSDPIPE\") | head -n 20'"));
}

enum verdict { FAILED, PASSED, IGNORED };

static enum verdict judge(const struct test_case *test)
{
	static struct record expected, seen;
	struct subject known = { 0 };
	bool passed = true;

	FOR_EACH(way, ways) {
		FOR_EACH(path, paths) {
			if (!is_chosen(test, way, path))
				continue;
			struct subject oracle = { .way = linux_way(test, way->flag), .is_bulk = is_bulk(path) };
			if (test->flags & BEYOND_LINUX)
				expected = (struct record){ .outcome = ENDED };
			else if (oracle.way != known.way || oracle.is_bulk != known.is_bulk)
				run(test, known = oracle, &expected);
			if (expected.outcome == SKIPPED)
				return IGNORED;
			if (expected.outcome != ENDED) {
				printf("# %s does not run on Linux's own pipe:\n%s", test->name, expected.text);
				return FAILED;
			}
			select_path(path);
			bool refers = !strcmp(path->splice, "refer") || (takeover && way->flag != DEVICE);
			run(test, (struct subject){ way->flag, true, path->lending, refers, oracle.is_bulk }, &seen);
			if (seen.outcome == ENDED && !strcmp(seen.text, expected.text))
				continue;

			printf("# %s/%s/%s differs%s\n", test->name, way->name, path->name, passed ? ":" : " too");
			if (passed)
				print_differences(&expected, &seen);
			passed = false;
			/* The other runs would most likely use up their time limits too. */
			if (seen.outcome == HUNG)
				return FAILED;
		}
	}
	return passed ? PASSED : FAILED;
}

static void show(const struct test_case *test)
{
	static struct record shown;
	int way = linux_way(test, test->flags & PAIR ?: FIFO);

	for (int bulk = 0; bulk <= !!(test->flags & BULK); bulk++) {
		run(test, (struct subject){ .way = way, .is_bulk = bulk }, &shown);
		printf("%s%s\n%s\n", test->name, bulk ? ", at 1 MiB" : "", shown.text);
	}
}

static int run_here(const char *name, const char *kind)
{
	subject.is_bsdpipe = !strcmp(kind, "bsdpipe");
	for (const struct test_case *test = cases; test < cases + case_count; test++) {
		if (!strcmp(test->name, name)) {
			test->run();
			return EXIT_SUCCESS;
		}
	}
	errx(2, "there is no case %s", name);
}

int main(int count, char **arguments)
{
	takeover = count > 1 && !strcmp(arguments[1], "--takeover");
	count -= takeover;
	arguments += takeover;

	const char *option = count > 1 && arguments[1][0] == '-' ? arguments[1] : "";
	bool lists = !strcmp(option, "--list"), shows = !strcmp(option, "--show");
	int status = EXIT_SUCCESS;

	begin_record();
	if (count == 4 && !strcmp(option, "--case"))
		return run_here(arguments[2], arguments[3]);
	if (*option && !lists && !shows)
		errx(2, "give [--takeover] [--list | --show] [WORD...], or --case CASE linux|bsdpipe");
	words = arguments + (*option ? 2 : 1);
	setlinebuf(stdout);
	if (!lists) {
		make_stream();
		mount_fifos(!shows && !takeover);
	}
	for (const struct test_case *test = cases; test < cases + case_count; test++) {
		if (!has_chosen_run(test))
			continue;
		if (lists) {
			puts(test->name);
		} else if (shows) {
			show(test);
		} else {
			static const char *const names[] = { [FAILED] = "FAILED", [PASSED] = "ok", [IGNORED] = "ignored" };
			enum verdict verdict = judge(test);

			printf("test %s::%s%s ... %s\n", program_invocation_short_name, takeover ? "takeover::" : "",
			       test->name, names[verdict]);
			status |= verdict == FAILED;
			select_path(paths);
		}
	}
	return status;
}
