/* SPDX-License-Identifier: (GPL-2.0 WITH Linux-syscall-note) OR MIT */
/*
 * The bsdpipe ABI. The module and the Rust library are generated from this file.
 *
 * Every reserved field must be zero, and an unknown flag is refused: both give EINVAL.
 * An unknown ioctl gives ENOTTY. Pointers travel as 64-bit integers.
 */
#ifndef _UAPI_BSDPIPE_H
#define _UAPI_BSDPIPE_H

#include <linux/ioctl.h>
#include <linux/types.h>

#define BSDPIPE_CONTROL_PATH "/dev/bsdpipe-control"

/* The f_type that statfs(2) gives for a mount of named FIFOs. A pair gives PIPEFS_MAGIC. */
#define BSDPIPE_FS_MAGIC 0x42534450

/*
 * Marks, which are flags for personality(2), and so pass to children and outlast exec.
 * Unless takeover is off, the kernel's own calls give bsdpipes to a task that has the first.
 * A task that has the second gets Linux's pipes from them, in every mode.
 * The bsdpipes that they give to a task that has the third are bulk pipes.
 * A mark wins over a rule for the task's cgroup.
 */
#define BSDPIPE_PER_LAUNCHED 0x10000000
#define BSDPIPE_PER_LINUX 0x20000000
#define BSDPIPE_PER_BULK 0x40000000

/*
 * A flag for a new pair, which asks for a bulk pipe: a capacity of 1 MiB, or the limit if that is lower, and
 * a block size of 64 KiB. A user who is past half of their allowance gets an ordinary pipe.
 */
#define BSDPIPE_BULK 0x40000000

/**
 * struct bsdpipe_pair - the arguments of pipe2(2)
 * @fds: points to two ints, which receive the reading end and the writing end
 * @flags: any of O_CLOEXEC, O_NONBLOCK, O_DIRECT and BSDPIPE_BULK
 */
struct bsdpipe_pair {
	__aligned_u64 fds;
	__u32 flags;
	__u32 reserved[5];
};

/**
 * struct bsdpipe_pair_and_close - the arguments of pipe2(2), for a caller with no descriptor to spare
 * @fds: as in struct bsdpipe_pair
 * @flags: as in struct bsdpipe_pair
 * @control: a descriptor of the control device's open file, which is closed before the two ends get
 *           theirs. If it has been closed it becomes -1, even if the call then fails
 *
 * This is for a library that stands in for pipe2(2), so a task with BSDPIPE_PER_LINUX gets EPERM.
 */
struct bsdpipe_pair_and_close {
	__aligned_u64 fds;
	__u32 flags;
	__s32 control;
	__u32 reserved[4];
};

/**
 * struct bsdpipe_splice - the arguments of splice(2) or tee(2)
 * @fd_in: the source
 * @fd_out: the destination
 * @off_in: points to the source's 64-bit offset, or is 0; always 0 for tee
 * @off_out: points to the destination's 64-bit offset, or is 0; always 0 for tee
 * @len: the most bytes to move
 * @flags: SPLICE_F_*
 */
struct bsdpipe_splice {
	__s32 fd_in;
	__s32 fd_out;
	__aligned_u64 off_in;
	__aligned_u64 off_out;
	__aligned_u64 len;
	__u32 flags;
	__u32 reserved[3];
};

/**
 * struct bsdpipe_vmsplice - the arguments of vmsplice(2)
 * @iov: points to an array of struct iovec
 * @count: the length of that array
 * @flags: SPLICE_F_*
 */
struct bsdpipe_vmsplice {
	__aligned_u64 iov;
	__aligned_u64 count;
	__u32 flags;
	__u32 reserved[3];
};

/**
 * struct bsdpipe_process - a process that made or used a pipe
 * @pid: its number in the watcher's PID namespace, or 0 if there was no process that it may see
 * @comm: its name at the time, which ends with a NUL
 */
struct bsdpipe_process {
	__s32 pid;
	__u8 comm[16];
};

/* A flag of a record: a limit or a lack of memory refused the pipe. Only @maker is set. */
#define BSDPIPE_REFUSED 0x1

/**
 * struct bsdpipe_record - what is kept of a watched pipe after its last close
 * @id: as in fdinfo, as are the next five
 * @flags: BSDPIPE_BULK or BSDPIPE_REFUSED
 * @maker: who made the pipe, or first opened the FIFO
 * @writer: of those who wrote to it, the first in the last timer tick in which any did
 * @reader: the same, of those who read from it
 */
struct bsdpipe_record {
	__aligned_u64 id;
	__aligned_u64 ring_bytes;
	__aligned_u64 direct_bytes;
	__aligned_u64 page_bytes;
	__aligned_u64 read_wait_ms;
	__aligned_u64 write_wait_ms;
	__u32 flags;
	struct bsdpipe_process maker;
	struct bsdpipe_process writer;
	struct bsdpipe_process reader;
};

/* How many records are kept for a watcher that has not taken them. */
#define BSDPIPE_MAX_RECORDS 4096

/**
 * struct bsdpipe_records - where BSDPIPE_RECORDS puts the oldest records, which it then forgets
 * @records: points to an array of struct bsdpipe_record
 * @count: the length of that array. The call returns how many it filled, and does not wait for any
 * @missed: receives how many pipes so far have no record: there was no room, or their maker had
 *          other ids or more capabilities than a watcher that lacked CAP_SYS_PTRACE
 *
 * Calls that overlap may get the same record.
 */
struct bsdpipe_records {
	__aligned_u64 records;
	__u32 count;
	__u32 missed;
	__u32 reserved[4];
};

#define BSDPIPE_IOCTL_TYPE 0xBD

/*
 * Each ioctl returns what the call beside it returns, and fails as that call does.
 * Under a seccomp filter, one that involves a pipe that takeover made gives ENOTTY: make the call itself.
 */
enum {
	/* On the control device. */
	BSDPIPE_PAIR = _IOW(BSDPIPE_IOCTL_TYPE, 0, struct bsdpipe_pair), /* pipe2 */
	BSDPIPE_PAIR_AND_CLOSE = _IOWR(BSDPIPE_IOCTL_TYPE, 6, struct bsdpipe_pair_and_close), /* close, pipe2 */

	/*
	 * On the control device. From BSDPIPE_WATCH until that open file is closed, each bsdpipe that a
	 * descendant of the calling process makes leaves a record. Of several watchers, the nearest ancestor
	 * gets it. A process or file that already watches gets EBUSY, and a user's 257th watcher ENFILE.
	 * BSDPIPE_RECORDS with no watch gives EINVAL.
	 */
	BSDPIPE_WATCH = _IO(BSDPIPE_IOCTL_TYPE, 7),
	BSDPIPE_RECORDS = _IOWR(BSDPIPE_IOCTL_TYPE, 8, struct bsdpipe_records),

	/* On either end of a pipe. BSDPIPE_SET_SIZE takes the size itself, not a pointer to it. */
	BSDPIPE_GET_SIZE = _IO(BSDPIPE_IOCTL_TYPE, 1), /* fcntl(F_GETPIPE_SZ) */
	BSDPIPE_SET_SIZE = _IO(BSDPIPE_IOCTL_TYPE, 2), /* fcntl(F_SETPIPE_SZ) */
	BSDPIPE_VMSPLICE = _IOW(BSDPIPE_IOCTL_TYPE, 3, struct bsdpipe_vmsplice), /* vmsplice */

	/*
	 * On whichever of fd_in and fd_out is a bsdpipe. Between a bsdpipe and a Linux pipe, splice(2)
	 * itself works, and BSDPIPE_SPLICE gives EINVAL.
	 */
	BSDPIPE_SPLICE = _IOW(BSDPIPE_IOCTL_TYPE, 4, struct bsdpipe_splice), /* splice */
	BSDPIPE_TEE = _IOW(BSDPIPE_IOCTL_TYPE, 5, struct bsdpipe_splice), /* tee */
};

#endif /* _UAPI_BSDPIPE_H */
