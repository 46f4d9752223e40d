// SPDX-License-Identifier: GPL-2.0
/* What a pipe looks like, how one is made, and the calls that make no sense on it. */
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/vfs.h>

#include "case.h"

static struct stat status_of(int fd)
{
	struct stat status;

	TRY(fstat(fd, &status));
	return status;
}

CASE(identity_is_an_empty_fifo_even_with_data_queued, PAIR | FIFO)
{
	struct pipe p = new_pipe(0);

	put(&p, 100);
	struct stat status = status_of(p.r);
	SEE(status.st_mode);
	SEE(status.st_size);
	SEE(status.st_blocks);
	SEE(status.st_nlink);
	SEE(status.st_rdev);
}

CASE(identity_has_a_block_size_of_a_page, ALL)
{
	SEE(status_of(new_pipe(0).r).st_blksize);
}

CASE(identity_is_one_inode_for_each_pipe, ALL)
{
	struct pipe p = new_pipe(0), other = new_pipe(0);

	SEE(status_of(p.r).st_ino == status_of(p.w).st_ino);
	SEE(status_of(p.r).st_ino == status_of(other.r).st_ino);
	SEE(status_of(p.r).st_dev == status_of(other.r).st_dev);
}

CASE(identity_in_proc_and_statfs, PAIR)
{
	struct pipe p = new_pipe(0);
	char path[64], expected[64], link[64] = "";
	struct statfs file_system;

	snprintf(path, sizeof(path), "/proc/self/fd/%d", p.w);
	snprintf(expected, sizeof(expected), "pipe:[%lu]", status_of(p.w).st_ino);
	TRY(readlink(path, link, sizeof(link) - 1));
	SEE(strcmp(link, expected) == 0);
	SEE(fstatfs(p.r, &file_system));
	SEE(file_system.f_type);
}

CASE(identity_belongs_to_the_creator, PAIR)
{
	become_nobody();
	struct pipe p = new_pipe(0);

	SEE(status_of(p.r).st_uid);
	SEE(status_of(p.r).st_gid);
	SEE(fchmod(p.r, 0640));
	SEE(status_of(p.w).st_mode);
	SEE(fchown(p.r, 0, 0));
}

CASE(create_sets_the_flags_on_each_end, PAIR)
{
	static const int flags[] = { 0, O_CLOEXEC, O_NONBLOCK, O_DIRECT, O_CLOEXEC | O_NONBLOCK | O_DIRECT };

	for (size_t i = 0; i < LENGTH(flags); i++) {
		struct pipe p = new_pipe(flags[i]);

		SEE(fcntl(p.r, F_GETFL));
		SEE(fcntl(p.w, F_GETFL));
		SEE(fcntl(p.r, F_GETFD));
		SEE(fcntl(p.w, F_GETFD));
	}
}

CASE(create_fails_cleanly, PAIR)
{
	int lowest = new_pipe(0).w + 1, fds[2] = { -7, -7 };
	struct rlimit one_free = { lowest + 1, lowest + 1 };

	SEE(pipe_create(fds, O_APPEND));
	SEE(pipe_create(NULL, 0));
	SEE(pipe_create((int *)before_fault(sizeof(int)), 0));
	TRY(setrlimit(RLIMIT_NOFILE, &one_free));
	SEE(pipe_create(fds, 0));
	SEE(fds[0] == -7 && fds[1] == -7);
	SEE(dup(0) == lowest);
}

CASE(calls_for_files_terminals_and_sockets_are_refused, ALL)
{
	struct pipe p = new_pipe(0);
	struct winsize window;

	put(&p, 100);
	for (int i = 0; i < 2; i++) {
		int fd = i ? p.w : p.r;

		SEE(lseek(fd, 0, SEEK_CUR));
		SEE(lseek(fd, 0, SEEK_SET));
		SEE(pread(fd, scratch, 1, 0));
		SEE(pwrite(fd, stream, 1, 0));
		SEE(fsync(fd));
		SEE(fdatasync(fd));
		SEE(ftruncate(fd, 0));
		SEE(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, fd, 0));
		SEE(isatty(fd));
		SEE(ioctl(fd, TIOCGWINSZ, &window));
		SEE(shutdown(fd, SHUT_RDWR));
	}
	SEE(copy_file_range(p.r, NULL, stream_file(0), NULL, 1, 0));
	SEE(get(&p, PAGE));
}

CASE(calls_on_ranges_are_refused, PAIR | FIFO)
{
	struct pipe p = new_pipe(0);

	SEE(posix_fadvise(p.r, 0, 0, POSIX_FADV_SEQUENTIAL));
	SEE(fallocate(p.w, 0, 0, PAGE));
	SEE(sync_file_range(p.w, 0, 0, 0));
}

CASE(calls_on_any_descriptor_work, ALL)
{
	struct pipe p = new_pipe(0);

	SEE(flock(p.r, LOCK_EX));
	SEE(flock(p.w, LOCK_EX | LOCK_NB));
	SEE(ioctl(p.r, FIONBIO, &(int){ 1 }));
	SEE(get(&p, 1));
	add_flags(p.w, O_APPEND);
	SEE(put(&p, 5));
	SEE(get(&p, PAGE));
}

CASE(fionread_shows_a_full_pipe_while_a_large_writer_is_blocked, ALL | LENDS)
{
	struct pipe p = new_pipe(0);

	SEE(blocks(start_put(&p, LARGE)));
	SEE(queued(p.r));
	prove_path(p.r);
}
