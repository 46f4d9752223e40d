// SPDX-License-Identifier: GPL-2.0
/* Makes pipes of the kind under test, and gives both kinds one set of calls. */
#include <bsdpipe.h>
#include <stdint.h>
#include <sys/personality.h>
#include <sys/syscall.h>

#include "case.h"

struct subject subject;
bool takeover;

/* A counter from fdinfo, or -1 if there is none. */
static long counter(int fd, const char *key)
{
	char path[64], text[2048];

	snprintf(path, sizeof(path), "/proc/self/fdinfo/%d", fd);
	int info = TRY(open(path, O_RDONLY | O_CLOEXEC));
	text[TRY(read(info, text, sizeof(text) - 1))] = '\0';
	close(info);
	const char *line = strstr(text, key);
	return line ? atol(line + strlen(key)) : -1;
}

bool has_counters(int fd)
{
	return counter(fd, "bsdpipe_id:") != -1;
}

bool is_of_subject(int fd)
{
	if (subject.is_bsdpipe && (counter(fd, "bsdpipe_bulk:") == 1) != subject.is_bulk)
		return false;
	return counter(fd, "bsdpipe_takeover:") == (subject.is_bsdpipe ? takeover && subject.way != DEVICE : -1);
}

static void mark(int marks)
{
	TRY(personality((personality(0xffffffff) & ~BSDPIPE_PER_LINUX) | marks));
}

void mark_for_subject(void)
{
	if (!subject.is_bsdpipe)
		mark(BSDPIPE_PER_LINUX);
	else
		mark(takeover && subject.is_bulk ? BSDPIPE_PER_LAUNCHED | BSDPIPE_PER_BULK : 0);
}

long capacity(void)
{
	return subject.is_bulk ? BULK_CAPACITY : CAPACITY;
}

static bool needs_ioctls(void)
{
	return subject.is_bsdpipe && !takeover;
}

void prove_path(int fd)
{
	if (subject.lending == NEVER_LENDS)
		MUST(counter(fd, "bsdpipe_loans:") == 0 && counter(fd, "bsdpipe_direct_bytes:") == 0);
	if (subject.lending == ALWAYS_LENDS)
		MUST(counter(fd, "bsdpipe_loans:") > 0);
}

void prove_references(int fd, long bytes)
{
	if (subject.refers)
		MUST(counter(fd, "bsdpipe_zero_copy_in_bytes:") >= bytes);
}

const char *new_name(void)
{
	static int count;
	char *path;

	if (subject.way == DEVICE) {
		/* There are four, so a case that needs more closes the earlier ones. */
		TRY(asprintf(&path, "/dev/bsdpipe%d", count++ % 4));
		return path;
	}
	TRY(asprintf(&path, "%s/%d-%d", needs_ioctls() ? BSDPIPE_FIFOS : LINUX_FIFOS, getpid(), count++));
	TRY(mkfifo(path, 0600));
	return path;
}

struct pipe new_pipe(int flags)
{
	int fds[2];

	if (subject.way == PAIR) {
		TRY(pipe_create(fds, flags));
	} else {
		const char *path = new_name();

		fds[0] = TRY(open(path, O_RDONLY | O_NONBLOCK));
		fds[1] = TRY(open(path, O_WRONLY));
		TRY(fcntl(fds[0], F_SETFL, flags & O_NONBLOCK));
		TRY(fcntl(fds[1], F_SETFL, flags));
	}
	require_kind(fds[0]);
	if (subject.is_bulk && !subject.is_bsdpipe)
		TRY(fcntl(fds[0], F_SETPIPE_SZ, BULK_CAPACITY));
	return (struct pipe){ .r = fds[0], .w = fds[1] };
}

struct pipe full_pipe(int flags)
{
	struct pipe pipe = new_pipe(flags | O_NONBLOCK);

	MUST(put(&pipe, capacity()) == capacity());
	remove_flags(pipe.r, ~flags & O_NONBLOCK);
	remove_flags(pipe.w, ~flags & O_NONBLOCK);
	return pipe;
}

struct pipe linux_pipe(int flags)
{
	int fds[2];

	mark(BSDPIPE_PER_LINUX);
	TRY(pipe2(fds, flags));
	mark_for_subject();
	if (subject.is_bulk)
		TRY(fcntl(fds[0], F_SETPIPE_SZ, BULK_CAPACITY));
	MUST(!takeover || !has_counters(fds[0]));
	return (struct pipe){ .r = fds[0], .w = fds[1] };
}

long pipe_create(int *fds, int flags)
{
	/* High, so that the same descriptors are free on either subject. */
	enum { CONTROL = 500 };
	struct bsdpipe_pair pair = { .fds = (uintptr_t)fds, .flags = flags | (subject.is_bulk ? BSDPIPE_BULK : 0) };

	if (!needs_ioctls())
		return syscall(SYS_pipe2, fds, flags);
	if (fcntl(CONTROL, F_GETFD) < 0) {
		int control = TRY(open(BSDPIPE_CONTROL_PATH, O_RDONLY));

		TRY(dup2(control, CONTROL));
		close(control);
	}
	return ioctl(CONTROL, BSDPIPE_PAIR, &pair);
}

static bool needs_ioctl(int fd)
{
	return !takeover && ioctl(fd, BSDPIPE_GET_SIZE) > 0;
}

static bool is_linux_pipe(int fd)
{
	return fcntl(fd, F_GETPIPE_SZ) > 0;
}

long pipe_get_size(int fd)
{
	return takeover || is_linux_pipe(fd) ? fcntl(fd, F_GETPIPE_SZ) : ioctl(fd, BSDPIPE_GET_SIZE);
}

long pipe_set_size(int fd, unsigned long size)
{
	return needs_ioctl(fd) ? syscall(SYS_ioctl, fd, BSDPIPE_SET_SIZE, size) :
				 syscall(SYS_fcntl, fd, F_SETPIPE_SZ, size);
}

long pipe_vmsplice(int fd, const struct iovec *vector, size_t count, unsigned flags)
{
	struct bsdpipe_vmsplice arguments = { .iov = (uintptr_t)vector, .count = count, .flags = flags };

	return needs_ioctl(fd) ? ioctl(fd, BSDPIPE_VMSPLICE, &arguments) : vmsplice(fd, vector, count, flags);
}

long pipe_splice(int in, off_t *in_offset, int out, off_t *out_offset, size_t length, unsigned flags)
{
	struct bsdpipe_splice arguments = {
		.fd_in = in,
		.fd_out = out,
		.off_in = (uintptr_t)in_offset,
		.off_out = (uintptr_t)out_offset,
		.len = length,
		.flags = flags,
	};

	if (!needs_ioctls() || is_linux_pipe(in) || is_linux_pipe(out))
		return splice(in, in_offset, out, out_offset, length, flags);
	return ioctl(needs_ioctl(in) ? in : out, BSDPIPE_SPLICE, &arguments);
}

long pipe_tee(int in, int out, size_t length, unsigned flags)
{
	struct bsdpipe_splice arguments = { .fd_in = in, .fd_out = out, .len = length, .flags = flags };

	if (!needs_ioctls())
		return tee(in, out, length, flags);
	return ioctl(needs_ioctl(in) ? in : out, BSDPIPE_TEE, &arguments);
}
