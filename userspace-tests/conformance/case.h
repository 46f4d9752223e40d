/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What a case is written with.
 *
 * A case does not know the right answers. It makes calls on "the subject" and records what it sees. The suite runs it
 * with Linux's pipe or FIFO as the subject, then with bsdpipe on each way in and each path, and compares the records.
 */
#ifndef CASE_H
#define CASE_H

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#define LENGTH(array) (sizeof(array) / sizeof(*(array)))

enum {
	PAGE = TEST_PAGE_SIZE,
	CAPACITY = 16 * PAGE,
	LENDABLE = 8 * PAGE, /* Fits, and is over the threshold of direct writes. */
	LARGE = 4 * CAPACITY,
	STREAM_SIZE = 32 * CAPACITY,
	BULK_CAPACITY = 1 << 20,
	/* How long the stream is in a run on bulk pipes. */
	BULK_STREAM_SIZE = STREAM_SIZE + 2 * BULK_CAPACITY,
};

/* Cases and their records: main.c and record.c. */

enum {
	/* The ways in. A pair is compared with Linux's pipe, the others with Linux's FIFO. */
	PAIR = 1 << 0,
	FIFO = 1 << 1,
	DEVICE = 1 << 2,
	NAMED = FIFO | DEVICE,
	ALL = PAIR | NAMED,
	/* Also run with loans held open for long, so that the case's calls fall in the middle of one. */
	LENDS = 1 << 3,
	/* Compare every way in with Linux's pipe, as its FIFO lacks the feature. */
	AS_PIPE = 1 << 4,
	/* Run in a new program, under `bsdpipe run` if the subject is bsdpipe, with the subject as standard input. */
	LAUNCHED = 1 << 5,
	/* Also run with splice=refer. */
	SPLICES = 1 << 6,
	/* With SPLICES: run on no other path. */
	ONLY_REFERS = 1 << 7,
	/* Run only with --takeover. */
	NEEDS_TAKEOVER = 1 << 8,
	/* With --takeover, run on the devices too. */
	ON_ANY_BSDPIPE = 1 << 9,
	/* Run with the scratch disk at DISK, or skip on a kernel that cannot. */
	ON_DISK = 1 << 10,
	/* Tests a promise that Linux does not make. It has no record to match, and passes if each MUST holds. */
	BEYOND_LINUX = 1 << 11,
	/* Also run on bulk pipes, which are compared with Linux's at 1 MiB. Such a case counts in capacity(). */
	BULK = 1 << 12,
};

struct subject {
	int way;
	bool is_bsdpipe;
	enum { MAY_LEND, NEVER_LENDS, ALWAYS_LENDS } lending;
	bool refers;
	bool is_bulk;
};

extern struct subject subject;
/* The module has takeover=all. Pipes and FIFOs come from the kernel's own calls, and no ioctl stands for a call. */
extern bool takeover;

void add_case(const char *name, int flags, void (*run)(void));

#define CASE(name, flags) \
	static void name(void); \
	__attribute__((constructor)) static void add_##name(void) \
	{ \
		add_case(#name, flags, name); \
	} \
	static void name(void)

/* Makes three cases: the subject is the source, the destination or both. The other pipe is Linux's. */
#define BETWEEN_PIPES(name, flags) \
	static void name(struct pipe from, struct pipe to); \
	CASE(name##_to_linux, flags | SPLICES) \
	{ \
		name(new_pipe(0), linux_pipe(0)); \
	} \
	CASE(name##_from_linux, flags | SPLICES) \
	{ \
		name(linux_pipe(0), new_pipe(0)); \
	} \
	CASE(name##_between_two, flags | SPLICES) \
	{ \
		name(new_pipe(0), new_pipe(0)); \
	} \
	static void name(struct pipe from, struct pipe to)

/* The exit status of a case that this kernel cannot run, as in Automake. */
enum { SKIP_STATUS = 77 };

/* The record's descriptor, out of the way of cases that close or count theirs. */
enum { RECORD = 100 };

/* Sends the record to standard output, and closes all but the standard descriptors. */
void begin_record(void);

#define HERE __FILE_NAME__, __LINE__

/* Records a call's result, or its errno if that is -1. */
#define SEE(call) see(HERE, #call, (long)(call))
/* Pins down a row of docs/differences.md. An error is given as a negative errno. */
#define DIFFERS(call, on_linux, on_bsdpipe) differs(HERE, #call, (long)(call), on_linux, on_bsdpipe)
/* The same, for a difference that takeover removes. */
#define DIFFERS_UNLESS_TAKEOVER(call, on_linux, on_bsdpipe) \
	differs(HERE, #call, (long)(call), on_linux, takeover ? (on_linux) : (on_bsdpipe))
/* Ends the run unless the condition holds. */
#define MUST(condition) ((condition) ? (void)0 : fail(HERE, #condition))
/* Gives a call's result, or ends the run if that is -1. */
#define TRY(call) succeeded(HERE, #call, (long)(call))

long see(const char *file, int line, const char *call, long result);
void differs(const char *file, int line, const char *call, long result, long on_linux, long on_bsdpipe);
long succeeded(const char *file, int line, const char *call, long result);
_Noreturn void fail(const char *file, int line, const char *condition);

/* The subject: subject.c. */

/* Mounts, in the suite's own namespace. */
#define LINUX_FIFOS "/mnt"
#define BSDPIPE_FIFOS "/mnt/bsdpipe"

/* Both ends, and how much of `stream` has gone into and come out of them. */
struct pipe {
	int r, w;
	size_t sent, received;
};

/* A new pipe's, in this run. */
long capacity(void);
/* `flags` are those of pipe2(2). */
struct pipe new_pipe(int flags);
/* One that holds its capacity. */
struct pipe full_pipe(int flags);
/* Linux's own, whatever the subject. */
struct pipe linux_pipe(int flags);
/* The path of a FIFO or device that is not open. */
const char *new_name(void);
/* Tells a bsdpipe by its fdinfo, which takes one spare descriptor. */
bool has_counters(int fd);
/* Whether it is the subject's kind of pipe, and made by takeover if it should be. */
bool is_of_subject(int fd);
#define require_kind(fd) MUST(is_of_subject(fd))
/* Gives this thread the marks with which the kernel's own calls make the subject's kind of pipe. */
void mark_for_subject(void);
/* Checks by the counters that a blocking write of LENDABLE or more took the path that this run is for. */
void prove_path(int fd);
/* Checks by the counters, if this run refers to pages, that so many bytes have entered with no copy. */
void prove_references(int fd, long bytes);

/* Each is the system call or, where only takeover would send that to a module, the ioctl that stands for it. */
long pipe_create(int *fds, int flags);
long pipe_get_size(int fd);
long pipe_set_size(int fd, unsigned long size);
long pipe_vmsplice(int fd, const struct iovec *vector, size_t count, unsigned flags);
long pipe_splice(int in, off_t *in_offset, int out, off_t *out_offset, size_t length, unsigned flags);
long pipe_tee(int in, int out, size_t length, unsigned flags);

/* Connected sockets, of a type such as SOCK_STREAM: sockets.c. */

struct pipe unix_sockets(int type);
struct pipe loopback_sockets(int type);

/* An ext4 file system on the VM's scratch disk: disk.c. */

#define DISK "/mnt/disk"

/* Gives false if the kernel has no such disk. */
bool mount_disk(void);
void freeze_disk(void);
/* Does nothing unless it is frozen. */
void thaw_disk(void);

/* Data and small probes: traffic.c. */

/* What every pipe carries. No part of it repeats another. */
extern char stream[BULK_STREAM_SIZE];
extern char scratch[BULK_STREAM_SIZE];

/* STREAM_SIZE, or in a run on bulk pipes BULK_STREAM_SIZE. */
long stream_size(void);
void make_stream(void);
/* One write(2) of the stream's next bytes. */
long put(struct pipe *pipe, size_t length);
/* One read(2), which must give the stream's next bytes. */
long get(struct pipe *pipe, size_t length);
/* Reads until it has `length` bytes or the pipe gives no more, and returns how many it got. */
long get_all(struct pipe *pipe, size_t length);
/* A splice of what `from` holds, and a vmsplice of the stream's next bytes. */
long move(struct pipe *from, struct pipe *to, size_t length, unsigned flags);
long vmsplice_in(struct pipe *pipe, size_t length, unsigned flags);
/* Accounts for a write or a read into `scratch` that was made some other way, and passes its result on. */
long sent(struct pipe *pipe, long result);
long received(struct pipe *pipe, long result);

long queued(int fd);
int events(int fd);
/* Makes it non-blocking, and gives an epoll instance that has it with EPOLLET. */
int watch_edges(int fd, unsigned wanted);
void add_flags(int fd, int flags);
void remove_flags(int fd, int flags);
int reopen(int fd, int flags);
/* A file that holds the stream's first `length` bytes, at offset 0. */
int stream_file(size_t length);
bool holds_stream(int file, off_t offset, size_t length);
/* The stream's first `length` bytes, followed by memory that faults. */
char *before_fault(size_t length);
void become_nobody(void);
/* Keeps this thread, and those that it starts, on one processor. */
void run_on(int cpu);

/* Calls that may block: call.c. */

struct call {
	long (*run)(struct call *call);
	/* Arguments, as `run` needs them. */
	struct pipe *pipe;
	int in, out, flags;
	size_t length;
	const char *path, *bytes;

	pthread_t thread;
	atomic_int thread_id;
	atomic_bool done;
	long result;
	int error;
};

/* Makes a call in a thread of its own, and returns once that sleeps or is done. */
#define START(function, ...) start(&(struct call){ .run = function, __VA_ARGS__ })
/* The same, but returns as soon as the thread runs. */
#define BEGIN(function, ...) begin(&(struct call){ .run = function, __VA_ARGS__ })

struct call *start(const struct call *call);
struct call *begin(const struct call *call);
struct call *start_put(struct pipe *pipe, size_t length);
struct call *start_get(struct pipe *pipe, size_t length);
/* A write(2) of bytes that are no part of the stream, for a writer that has rivals. */
struct call *start_write(int fd, size_t length);
/* Asks for LARGE bytes. */
struct call *start_splice(int in, int out);
struct call *start_splice_with(int in, int out, int flags);
struct call *start_open(const char *path, int flags);
/* Waits until the call sleeps or is done. A write that fits may sleep on a loan: finish() such a call instead. */
bool blocks(struct call *call);
/* Waits for the call's result and errno. */
long finish(struct call *call);
/* Waits until `wanted` calls are done and the others sleep, and returns how many are done. */
int count_done(struct call **calls, int count, int wanted);
/* Waits until a thread or process is in one of these states of /proc/PID/stat, such as "SD", or is gone. */
void await_state(pid_t task, const char *states);
/* Waits until it sleeps in this function of the kernel. */
void await_wchan(pid_t task, const char *function);
/* Makes a call in a process of its own, which dies with this one. The call's result is there once `done` is set. */
#define START_PROCESS(function, ...) start_process(&(struct call){ .run = function, __VA_ARGS__ })
struct call *start_process(const struct call *call);
/* Waits for such a process to end, and gives the call's result. */
long reap(struct call *call);
/* Sends the call a signal, whose handler has these sigaction(2) flags, and waits until that has run. */
void interrupt(struct call *call, int flags);

void count_sigpipes(void);
/* Whether SIGPIPE has come since the last asking. */
bool got_sigpipe(void);
/* Sets O_ASYNC, with a signal that got_sigpipe() reports. */
void send_sigpipe_for_sigio(int fd);

#endif /* CASE_H */
