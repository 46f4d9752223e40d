// SPDX-License-Identifier: GPL-2.0
/* One case for each row of docs/differences.md. */
#include <bsdpipe.h>
#include <linux/magic.h>
#include <sys/sendfile.h>
#include <sys/vfs.h>

#include "case.h"

CASE(differs_in_the_calls_that_the_kernel_keeps_for_its_own_pipe, ALL)
{
	struct pipe p = new_pipe(0), other = new_pipe(0);

	put(&p, 10);
	DIFFERS(fcntl(p.r, F_GETPIPE_SZ), CAPACITY, -EBADF);
	DIFFERS(fcntl(p.r, F_SETPIPE_SZ, LARGE), LARGE, -EBADF);
	DIFFERS(vmsplice(p.w, &(struct iovec){ stream, 1 }, 1, 0), 1, -EBADF);
	DIFFERS(tee(p.r, other.w, 1, 0), 1, -EINVAL);
	DIFFERS(splice(p.r, NULL, other.w, NULL, 1, 0), 1, -EINVAL);
	DIFFERS(splice(p.r, NULL, stream_file(0), NULL, 1, 0), 1, -EINVAL);
}

CASE(differs_in_counting_bytes_and_not_slots, ALL)
{
	struct pipe p = new_pipe(O_NONBLOCK);

	/* No two of these share a page. */
	for (int i = 0; i < CAPACITY / PAGE; i++)
		put(&p, PAGE / 2 + 1);
	DIFFERS(events(p.w) & POLLOUT, 0, POLLOUT);
	DIFFERS(put(&p, PAGE), -EAGAIN, PAGE);
	get(&p, 3 * PAGE);
	DIFFERS(pipe_set_size(p.w, CAPACITY / 2), -EBUSY, CAPACITY / 2);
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
	DIFFERS(file_system.f_type, TMPFS_MAGIC, BSDPIPE_FS_MAGIC);
}

CASE(differs_in_that_a_numbered_pipe_is_a_device, DEVICE)
{
	struct pipe p = new_pipe(0);
	struct stat status;

	TRY(fstat(p.r, &status));
	DIFFERS(status.st_mode & S_IFMT, S_IFIFO, S_IFCHR);
	DIFFERS(posix_fadvise(p.r, 0, 0, POSIX_FADV_SEQUENTIAL), ESPIPE, 0);
	DIFFERS(fallocate(p.w, 0, 0, PAGE), -ESPIPE, -ENODEV);
}

CASE(differs_in_that_nowait_works_on_every_end, ALL)
{
	int reopened = TRY(reopen(new_pipe(0).r, O_RDONLY));

	DIFFERS(preadv2(reopened, &(struct iovec){ scratch, 1 }, 1, -1, RWF_NOWAIT), -EOPNOTSUPP, -EAGAIN);
}

CASE(differs_in_that_spliced_pages_are_copied, ALL)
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
	DIFFERS(seen[0], 'b', 'a');
	DIFFERS(seen[1], 'b', 'a');
}

CASE(differs_in_that_splice_with_a_linux_pipe_takes_it_for_a_file, ALL)
{
	struct pipe p = new_pipe(0), other = linux_pipe(0);

	put(&p, 10);
	put(&other, 10);
	DIFFERS(splice(p.r, &(off_t){ 0 }, other.w, NULL, 1, 0), -ESPIPE, -EINVAL);
	DIFFERS(sendfile(other.w, p.r, NULL, 1), -EINVAL, 1);
	add_flags(p.w, O_APPEND);
	DIFFERS(splice(other.r, NULL, p.w, NULL, 1, 0), 1, -EINVAL);
}

CASE(differs_in_that_a_packet_never_joins_earlier_bytes, ALL)
{
	struct pipe p = new_pipe(0);

	put(&p, 10);
	add_flags(p.w, O_DIRECT);
	put(&p, 20);
	put(&p, 30);
	DIFFERS(get(&p, PAGE), 60, 30);
}
