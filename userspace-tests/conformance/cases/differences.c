// SPDX-License-Identifier: GPL-2.0
/* One case for each row of docs/differences.md. */
#include <bsdpipe.h>
#include <linux/magic.h>
#include <sys/sendfile.h>
#include <sys/vfs.h>

#include "case.h"

CASE(differs_in_the_calls_that_the_kernel_keeps_for_its_own_pipe, ALL | ON_ANY_BSDPIPE)
{
	struct pipe p = new_pipe(0), other = new_pipe(0);

	put(&p, 10);
	DIFFERS_UNLESS_TAKEOVER(fcntl(p.r, F_GETPIPE_SZ), CAPACITY, -EBADF);
	DIFFERS_UNLESS_TAKEOVER(fcntl(p.r, F_SETPIPE_SZ, LARGE), LARGE, -EBADF);
	DIFFERS_UNLESS_TAKEOVER(vmsplice(p.w, &(struct iovec){ stream, 1 }, 1, 0), 1, -EBADF);
	DIFFERS_UNLESS_TAKEOVER(tee(p.r, other.w, 1, 0), 1, -EINVAL);
	DIFFERS_UNLESS_TAKEOVER(splice(p.r, NULL, other.w, NULL, 1, 0), 1, -EINVAL);
	DIFFERS_UNLESS_TAKEOVER(splice(p.r, NULL, stream_file(0), NULL, 1, 0), 1, -EINVAL);
}

CASE(differs_in_that_a_pair_keeps_its_times, PAIR)
{
	static const struct timespec long_ago[] = { { .tv_sec = 1 }, { .tv_sec = 1 } };
	struct pipe p = new_pipe(0);
	struct stat status;

	TRY(futimens(p.r, long_ago));
	put(&p, 1);
	get(&p, 1);
	TRY(fstat(p.r, &status));
	DIFFERS(status.st_mtime > 1, false, true);
	DIFFERS(status.st_atime > 1, false, true);
}

CASE(differs_in_the_block_size_of_a_bulk_pair, PAIR | BULK)
{
	struct stat status;

	TRY(fstat(new_pipe(0).r, &status));
	DIFFERS(status.st_blksize, PAGE, subject.is_bulk ? 65536 : PAGE);
}

CASE(differs_in_the_file_system_of_a_pair, PAIR)
{
	struct stat own, linux_own;

	TRY(fstat(new_pipe(0).r, &own));
	TRY(fstat(linux_pipe(0).r, &linux_own));
	DIFFERS(own.st_dev == linux_own.st_dev, true, false);
}

CASE(differs_in_the_file_system_of_a_fifo, FIFO)
{
	struct statfs file_system;

	TRY(statfs(new_name(), &file_system));
	DIFFERS_UNLESS_TAKEOVER(file_system.f_type, TMPFS_MAGIC, BSDPIPE_FS_MAGIC);
}

CASE(differs_in_that_a_numbered_pipe_is_a_device, DEVICE | ON_ANY_BSDPIPE)
{
	struct pipe p = new_pipe(0);
	struct stat status;

	TRY(fstat(p.r, &status));
	DIFFERS(status.st_mode & S_IFMT, S_IFIFO, S_IFCHR);
	DIFFERS(posix_fadvise(p.r, 0, 0, POSIX_FADV_SEQUENTIAL), ESPIPE, 0);
	DIFFERS(fallocate(p.w, 0, 0, PAGE), -ESPIPE, -ENODEV);
}

/* Not with splice=refer, nor in a pipe that takeover made: see references.c. */
CASE(differs_in_that_spliced_pages_are_copied, ALL | ON_ANY_BSDPIPE)
{
	struct pipe p = new_pipe(0);
	char byte = 'a', seen[2];
	int file = stream_file(0);

	TRY(pwrite(file, &byte, 1, 0));
	TRY(pipe_vmsplice(p.w, &(struct iovec){ &byte, 1 }, 1, 0));
	TRY(pipe_splice(file, NULL, p.w, NULL, 1, 0));
	byte = 'b';
	TRY(pwrite(file, &byte, 1, 0));
	MUST(read(p.r, seen, 2) == 2);
	DIFFERS(seen[0], 'b', subject.refers ? 'b' : 'a');
	DIFFERS(seen[1], 'b', subject.refers ? 'b' : 'a');
}

CASE(differs_in_that_splice_with_a_linux_pipe_takes_it_for_a_file, ALL | ON_ANY_BSDPIPE)
{
	struct pipe p = new_pipe(0), other = linux_pipe(0);

	put(&p, 10);
	put(&other, 10);
	DIFFERS_UNLESS_TAKEOVER(splice(p.r, &(off_t){ 0 }, other.w, NULL, 1, 0), -ESPIPE, -EINVAL);
	DIFFERS(sendfile(other.w, p.r, NULL, 1), -EINVAL, 1);
	add_flags(p.w, O_APPEND);
	DIFFERS_UNLESS_TAKEOVER(splice(other.r, NULL, p.w, NULL, 1, 0), 1, -EINVAL);
}

static long splice_a_page(struct call *call)
{
	return splice(call->in, NULL, call->out, NULL, PAGE, call->flags);
}

CASE(differs_in_that_splice_waits_for_a_full_linux_pipe_from_a_nonblocking_end, ALL | ON_ANY_BSDPIPE)
{
	struct pipe p = new_pipe(O_NONBLOCK), full = linux_pipe(0);

	put(&p, 10);
	put(&full, CAPACITY);
	DIFFERS_UNLESS_TAKEOVER(blocks(START(splice_a_page, .in = p.r, .out = full.w)), false, true);
}

CASE(differs_in_that_splice_looks_at_a_linux_pipe_first, ALL | ON_ANY_BSDPIPE)
{
	struct pipe p = new_pipe(0), other = linux_pipe(0);

	close(other.r);
	DIFFERS_UNLESS_TAKEOVER(splice(p.r, NULL, other.w, NULL, 1, SPLICE_F_NONBLOCK), -EAGAIN, -EPIPE);
}

CASE(differs_in_that_splice_from_an_end_with_o_direct_waits_for_data, ALL | ON_ANY_BSDPIPE)
{
	struct pipe p = new_pipe(0), other = linux_pipe(0);

	add_flags(p.r, O_DIRECT);
	DIFFERS_UNLESS_TAKEOVER(blocks(START(splice_a_page, .in = p.r, .out = other.w, .flags = SPLICE_F_NONBLOCK)),
				false, true);
}

CASE(differs_in_refusing_sendfile_from_a_socket, ALL | ON_ANY_BSDPIPE)
{
	struct pipe p = new_pipe(0), sockets = unix_sockets(SOCK_STREAM);

	put(&sockets, 10);
	DIFFERS_UNLESS_TAKEOVER(sendfile(p.w, sockets.r, NULL, PAGE), 10, -EINVAL);
}

/* The rest of this promise is in rivals.c. */
CASE(differs_in_that_no_bytes_join_a_write_that_is_half_done, ALL | BULK)
{
	struct pipe p = new_pipe(0);

	/* Every slot is taken, but the last has room for the first 50 bytes, and for more. */
	put(&p, capacity() - PAGE + 100);
	SEE(blocks(start_put(&p, PAGE + 50)));
	SEE(queued(p.r));
	DIFFERS(write(reopen(p.w, O_WRONLY | O_NONBLOCK), stream, 1), 1, -EAGAIN);
}

CASE(differs_in_having_no_notification_pipes, PAIR)
{
	enum { NOTIFICATION_PIPE = O_EXCL };
	int fds[2];

	/* A kernel without them says ENOPKG. */
	DIFFERS_UNLESS_TAKEOVER(pipe_create(fds, NOTIFICATION_PIPE) == -1 && errno == EINVAL, false, true);
}

/* Gives the value that the setting had. */
static long swap_setting(const char *path, long value)
{
	FILE *file = fopen(path, "r");
	long old;

	MUST(file && fscanf(file, "%ld", &old) == 1 && freopen(path, "w", file));
	MUST(fprintf(file, "%ld\n", value) > 0 && fclose(file) == 0);
	return old;
}

CASE(differs_in_having_limits_of_its_own, PAIR)
{
	enum { USER = 1001 };
	const char *const limit = "/proc/sys/fs/pipe-max-size";
	struct pipe p = new_pipe(0);
	long old = swap_setting(limit, CAPACITY);

	TRY(seteuid(USER));
	long result = pipe_set_size(p.w, LARGE);
	TRY(seteuid(0));
	swap_setting(limit, old);
	DIFFERS_UNLESS_TAKEOVER(result == LARGE, false, true);
}
