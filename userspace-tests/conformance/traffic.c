// SPDX-License-Identifier: GPL-2.0
/* Checked reads and writes, and small probes of a descriptor. */
#include <sched.h>
#include <stdint.h>
#include <sys/epoll.h>
#include <sys/mman.h>

#include "case.h"

enum { NOBODY = 65534 };

_Alignas(PAGE) char stream[BULK_STREAM_SIZE];
_Alignas(PAGE) char scratch[BULK_STREAM_SIZE];

long stream_size(void)
{
	return subject.is_bulk ? BULK_STREAM_SIZE : STREAM_SIZE;
}

/* It goes on from where it last stopped. A stream that was always long would slow every fork. */
void make_stream(void)
{
	static uint64_t state = 1;
	static long made;

	for (long size = stream_size(); made < size; made += sizeof(uint32_t)) {
		state = state * 6364136223846793005u + 1442695040888963407u;
		memcpy(stream + made, &(uint32_t){ state >> 32 }, sizeof(uint32_t));
	}
}

long sent(struct pipe *pipe, long result)
{
	if (result > 0)
		pipe->sent += result;
	return result;
}

long received(struct pipe *pipe, long result)
{
	if (result > 0) {
		MUST(memcmp(scratch, stream + pipe->received, result) == 0);
		pipe->received += result;
	}
	return result;
}

long put(struct pipe *pipe, size_t length)
{
	MUST(pipe->sent + length <= (size_t)stream_size());
	return sent(pipe, write(pipe->w, stream + pipe->sent, length));
}

long get(struct pipe *pipe, size_t length)
{
	return received(pipe, read(pipe->r, scratch, length));
}

long get_all(struct pipe *pipe, size_t length)
{
	size_t total = 0;

	for (long count; total < length && (count = get(pipe, length - total)) > 0;)
		total += count;
	return total;
}

long move(struct pipe *from, struct pipe *to, size_t length, unsigned flags)
{
	return pipe_splice(from->r, NULL, to->w, NULL, length, flags);
}

long vmsplice_in(struct pipe *pipe, size_t length, unsigned flags)
{
	return sent(pipe, pipe_vmsplice(pipe->w, &(struct iovec){ stream + pipe->sent, length }, 1, flags));
}

long queued(int fd)
{
	int count;

	return ioctl(fd, FIONREAD, &count) ?: count;
}

int events(int fd)
{
	struct pollfd asked = { fd, POLLIN | POLLOUT | POLLPRI | POLLRDNORM | POLLWRNORM | POLLRDHUP, 0 };

	TRY(poll(&asked, 1, 0));
	return asked.revents;
}

int watch_edges(int fd, unsigned wanted)
{
	int epoll = TRY(epoll_create1(0));

	add_flags(fd, O_NONBLOCK);
	TRY(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){ .events = wanted | EPOLLET }));
	return epoll;
}

void add_flags(int fd, int flags)
{
	TRY(fcntl(fd, F_SETFL, TRY(fcntl(fd, F_GETFL)) | flags));
}

void remove_flags(int fd, int flags)
{
	TRY(fcntl(fd, F_SETFL, TRY(fcntl(fd, F_GETFL)) & ~flags));
}

int reopen(int fd, int flags)
{
	char path[32];

	snprintf(path, sizeof(path), "/dev/fd/%d", fd);
	return open(path, flags);
}

int stream_file(size_t length)
{
	int file = TRY(memfd_create("stream", 0));

	MUST(pwrite(file, stream, length, 0) == (ssize_t)length);
	return file;
}

bool holds_stream(int file, off_t offset, size_t length)
{
	return pread(file, scratch, STREAM_SIZE, offset) == (ssize_t)length && !memcmp(scratch, stream, length);
}

char *before_fault(size_t length)
{
	size_t usable = (length + PAGE - 1) / PAGE * PAGE;
	char *start = (char *)TRY(mmap(NULL, usable + LARGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));

	TRY(mprotect(start, usable, PROT_READ | PROT_WRITE));
	return memcpy(start + usable - length, stream, length);
}

void become_nobody(void)
{
	TRY(setgid(NOBODY));
	TRY(setuid(NOBODY));
}

void run_on(int cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu % sysconf(_SC_NPROCESSORS_ONLN), &set);
	TRY(sched_setaffinity(0, sizeof(set), &set));
}
