/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */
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
 * With takeover=launched, the kernel's own calls give bsdpipes to a task that has the first.
 * A task that has the second gets Linux's pipes from them, in every mode.
 * The bsdpipes that they give to a task that has the third are bulk pipes.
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

#define BSDPIPE_IOCTL_TYPE 0xBD

/*
 * Each ioctl returns what the call beside it returns, and fails as that call does.
 * Under a seccomp filter, one that involves a pipe that takeover made gives ENOTTY: make the call itself.
 */
enum {
	/* On the control device. */
	BSDPIPE_PAIR = _IOW(BSDPIPE_IOCTL_TYPE, 0, struct bsdpipe_pair), /* pipe2 */
	BSDPIPE_PAIR_AND_CLOSE = _IOWR(BSDPIPE_IOCTL_TYPE, 6, struct bsdpipe_pair_and_close), /* close, pipe2 */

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
