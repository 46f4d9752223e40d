// SPDX-License-Identifier: GPL-2.0
/*
 * Throughput and round trips through /dev/bsdpipe0 and /dev/bsdpipe1, beside Linux's default pipe.
 *
 * This process reads and keeps the time on one CPU. Its child, on another, writes or echoes until
 * it is killed. The writer stamps every cache line, and the reader checks each stamp.
 */
#include <err.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { ROUNDS = 9, WARM_UP_US = 25000, ROUND_US = 100000, CACHE_LINE = 64, PAGE = 4096 };
enum peer { LINUX, BSDPIPE, PEERS };

static const struct work {
	const char *name;
	size_t size;
	bool round_trip;
} works[] = {
	{ "512 B writes", 512, false },
	{ "4 KiB writes", 4 << 10, false },
	{ "8 KiB writes", 8 << 10, false },
	{ "64 KiB writes", 64 << 10, false },
	{ "1 MiB writes", 1 << 20, false },
	{ "1 B round trip", 1, true },
};

struct channel {
	int reader, writer;
};

/* The parent's side of a round. */
struct round {
	const struct work *work;
	struct channel from_child, to_child;
	uint8_t *buffer;
	uint64_t received;
};

static int parent_cpu, child_cpu;
static volatile sig_atomic_t time_is_up;

static void on_alarm(int signal)
{
	time_is_up = signal;
}

static double seconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec + now.tv_nsec / 1e9;
}

static void choose_cpus(void)
{
	cpu_set_t allowed;

	if (sched_getaffinity(0, sizeof(allowed), &allowed) || CPU_COUNT(&allowed) < 2)
		errx(1, "this needs two CPUs");
	while (!CPU_ISSET(child_cpu, &allowed))
		child_cpu++;
	for (parent_cpu = child_cpu + 1; !CPU_ISSET(parent_cpu, &allowed);)
		parent_cpu++;
}

static void pin_to(int cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	if (sched_setaffinity(0, sizeof(set), &set))
		err(1, "cannot move to CPU %d", cpu);
}

/* Touched, so that no page fault is timed. */
static uint8_t *new_buffer(size_t size)
{
	void *buffer;

	if (posix_memalign(&buffer, PAGE, size))
		errx(1, "out of memory");
	return memset(buffer, 0x55, size);
}

static struct channel open_channel(enum peer peer, const char *device)
{
	int ends[2];

	if (peer == LINUX) {
		if (pipe(ends))
			err(1, "pipe");
	} else if ((ends[0] = open(device, O_RDONLY | O_NONBLOCK)) < 0 ||
		   (ends[1] = open(device, O_WRONLY)) < 0 || fcntl(ends[0], F_SETFL, 0)) {
		err(1, "cannot open %s, which takes the module and root", device);
	}
	return (struct channel){ ends[0], ends[1] };
}

static uint64_t counter(int fd, const char *key)
{
	char path[64], line[256];
	FILE *fdinfo;

	snprintf(path, sizeof(path), "/proc/self/fdinfo/%d", fd);
	if (!(fdinfo = fopen(path, "r")))
		err(1, "%s", path);
	while (fgets(line, sizeof(line), fdinfo)) {
		if (!strncmp(line, key, strlen(key))) {
			fclose(fdinfo);
			return strtoull(line + strlen(key), NULL, 10);
		}
	}
	errx(1, "%s has no %s", path, key);
}

/* The first byte of a cache line: a hash of its place in the stream. */
static uint8_t stamp(uint64_t line)
{
	return (line + 1) * 0x9e3779b97f4a7c15 >> 56;
}

static _Noreturn void write_forever(int fd, size_t size)
{
	uint8_t *buffer = new_buffer(size);

	for (uint64_t line = 0;;) {
		for (size_t at = 0; at < size; at += CACHE_LINE)
			buffer[at] = stamp(line++);
		if (write(fd, buffer, size) != (ssize_t)size)
			err(1, "write");
	}
}

static _Noreturn void echo_forever(int in, int out)
{
	uint8_t byte;

	while (read(in, &byte, 1) == 1 && write(out, &byte, 1) == 1)
		;
	errx(1, "the echo failed");
}

static void read_and_check(struct round *round)
{
	ssize_t count = read(round->from_child.reader, round->buffer, round->work->size);
	uint64_t line = (round->received + CACHE_LINE - 1) / CACHE_LINE;
	uint8_t difference = 0;

	if (count < 0)
		err(1, "read");
	if (count == 0)
		errx(1, "the stream ended early");
	for (ssize_t at = line * CACHE_LINE - round->received; at < count; at += CACHE_LINE)
		difference |= round->buffer[at] ^ stamp(line++);
	if (difference)
		errx(1, "wrong data after byte %ju", (uintmax_t)round->received);
	round->received += count;
}

static void ask(struct round *round)
{
	uint8_t question = stamp(round->received++), answer;

	if (write(round->to_child.writer, &question, 1) != 1 ||
	    read(round->from_child.reader, &answer, 1) != 1 || answer != question)
		errx(1, "round trip %ju failed", (uintmax_t)round->received);
}

/* Gives bytes a second. An alarm ends the loop, so that the loop reads no clock. */
static double receive_for(struct round *round, long microseconds)
{
	struct itimerval timer = { .it_value.tv_usec = microseconds };
	uint64_t received = round->received;
	double began = seconds();

	time_is_up = 0;
	if (setitimer(ITIMER_REAL, &timer, NULL))
		err(1, "setitimer");
	do
		(round->work->round_trip ? ask : read_and_check)(round);
	while (!time_is_up);
	return (round->received - received) / (seconds() - began);
}

/* Gives bytes a second, and for bsdpipe also sets the share of them that went direct. */
static double run_round(const struct work *work, enum peer peer, double *direct_share)
{
	struct round round = {
		.work = work,
		.from_child = open_channel(peer, "/dev/bsdpipe0"),
		.to_child = open_channel(peer, "/dev/bsdpipe1"),
	};
	pid_t child = fork();

	if (child < 0)
		err(1, "fork");
	if (child == 0) {
		close(round.from_child.reader);
		close(round.to_child.writer);
		pin_to(child_cpu);
		if (work->round_trip)
			echo_forever(round.to_child.reader, round.from_child.writer);
		write_forever(round.from_child.writer, work->size);
	}
	close(round.from_child.writer);
	close(round.to_child.reader);
	round.buffer = new_buffer(work->size);

	/* The first call waits out the child's start, which may take longer than the warm-up. */
	receive_for(&round, 1);
	receive_for(&round, WARM_UP_US);
	double rate = receive_for(&round, ROUND_US);

	if (peer == BSDPIPE) {
		uint64_t direct = counter(round.from_child.reader, "bsdpipe_direct_bytes:");

		if (direct + counter(round.from_child.reader, "bsdpipe_ring_bytes:") != round.received)
			errx(1, "bsdpipe's counters do not match the bytes read");
		*direct_share = (double)direct / round.received;
	}
	kill(child, SIGKILL);
	waitpid(child, NULL, 0);
	close(round.from_child.reader);
	close(round.to_child.writer);
	free(round.buffer);
	return rate;
}

static int ascending(const void *a, const void *b)
{
	double x = *(const double *)a, y = *(const double *)b;

	return (x > y) - (x < y);
}

static double median(double values[ROUNDS])
{
	qsort(values, ROUNDS, sizeof(*values), ascending);
	return values[ROUNDS / 2];
}

static void compare(const struct work *work)
{
	double rates[PEERS][ROUNDS], speeds[ROUNDS], direct_shares[ROUNDS];

	for (int round = 0; round < ROUNDS; round++) {
		for (int turn = 0; turn < PEERS; turn++) {
			enum peer peer = (round + turn) % PEERS;

			rates[peer][round] = run_round(work, peer, &direct_shares[round]);
		}
		speeds[round] = rates[BSDPIPE][round] / rates[LINUX][round];
	}

	double of_linux = median(rates[LINUX]), of_bsdpipe = median(rates[BSDPIPE]);

	if (work->round_trip)
		printf("%-14s %11.1f us %9.1f us", work->name, 1e6 / of_linux, 1e6 / of_bsdpipe);
	else
		printf("%-14s %9.0f MB/s %7.0f MB/s", work->name, of_linux / 1e6, of_bsdpipe / 1e6);
	printf(" %7.2fx %6.0f%%\n", median(speeds), 100 * median(direct_shares));
}

int main(void)
{
	struct sigaction on_time = { .sa_handler = on_alarm, .sa_flags = SA_RESTART };

	choose_cpus();
	pin_to(parent_cpu);
	sigaction(SIGALRM, &on_time, NULL);
	/* Nothing may be left in the buffer for a child to inherit. */
	setvbuf(stdout, NULL, _IOLBF, 0);
	printf("%-14s %14s %12s %8s %7s\n", "Work", "Linux's pipe", "bsdpipe", "Speed", "Direct");
	for (size_t index = 0; index < sizeof(works) / sizeof(*works); index++)
		compare(&works[index]);
	return 0;
}
