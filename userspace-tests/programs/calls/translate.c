// SPDX-License-Identifier: GPL-2.0
/* fcntl, vmsplice, tee and splice. */
#include "calls.h"

#include <sched.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/uio.h>

#define TEXT(literal) (&(struct iovec){ literal, sizeof(literal) - 1 })

static int make_file(void)
{
	int file = memfd_create("file", 0);
	REQUIRE(pwrite(file, "0123456789", 10, 0) == 10);
	return file;
}

CASE(fcntl_gets_and_sets_the_size)
{
	static char block[20000];
	int fds[2];
	make_pipe(fds);
	SHOW(fcntl(fds[0], F_GETPIPE_SZ));
	REQUIRE(SHOW(fcntl(fds[1], F_SETPIPE_SZ, 100000)) == 131072);
	SHOW(fcntl64(fds[0], F_GETPIPE_SZ));
	SHOW(fcntl64(fds[0], F_SETPIPE_SZ, 0xdead00008000L));
	SHOW(write(fds[1], block, sizeof(block)));
	SHOW(fcntl(fds[1], F_SETPIPE_SZ, 4096));
	SHOW(fcntl(fds[1], F_SETPIPE_SZ, -1));
	REQUIRE(setuid(65534) == 0);
	SHOW(fcntl(fds[1], F_SETPIPE_SZ, 2 << 20));
	SHOW(fcntl(fds[1], F_GETPIPE_SZ));
}

CASE(vmsplice_writes_and_reads)
{
	int fds[2];
	char text[8] = "";
	make_pipe(fds);
	struct iovec pieces[] = { *TEXT("one "), *TEXT("two") };
	REQUIRE(SHOW(vmsplice(fds[1], pieces, 2, 0)) == 7);
	SHOW(vmsplice(fds[0], &(struct iovec){ text, 3 }, 1, 0));
	REQUIRE(strcmp(text, "one") == 0);
	show_contents(fds[0]);
	SHOW(vmsplice(fds[0], &(struct iovec){ text, 3 }, 1, SPLICE_F_NONBLOCK));
	SHOW(vmsplice(fds[1], &(struct iovec){ NULL, 3 }, 1, 0));
	SHOW(vmsplice(fds[1], pieces, 2, 1 << 20));
}

static void copy_and_move(int from[2], int to[2])
{
	SHOW(tee(from[0], to[1], 4, SPLICE_F_NONBLOCK));
	SHOW(splice(from[0], NULL, to[1], NULL, 4, SPLICE_F_NONBLOCK));
	SHOW(write(from[1], "abcdef", 6));
	REQUIRE(SHOW(tee(from[0], to[1], 4, 0)) == 4);
	show_contents(to[0]);
	REQUIRE(SHOW(splice(from[0], NULL, to[1], NULL, 2, 0)) == 2);
	show_contents(to[0]);
	show_contents(from[0]);
	SHOW(tee(from[1], to[1], 4, 0));
}

CASE(tee_and_splice_join_any_two_pipes)
{
	int first[2], second[2], native[2];
	make_pipe(first);
	make_pipe(second);
	make_linux_pipe(native);
	copy_and_move(first, second);
	copy_and_move(first, native);
	copy_and_move(native, second);
	SHOW(tee(first[0], first[1], 4, 0));
	SHOW(splice(first[0], NULL, first[1], NULL, 4, 0));
	SHOW(splice(first[0], &(loff_t){ 0 }, second[1], NULL, 4, 0));
}

CASE(splice_joins_a_pipe_to_a_file_or_a_socket)
{
	int fds[2], sockets[2], file = make_file();
	loff_t offset = 3;
	make_pipe(fds);
	REQUIRE(SHOW(splice(file, &offset, fds[1], NULL, 4, 0)) == 4);
	SHOW(offset);
	SHOW(splice(file, NULL, fds[1], NULL, 2, 0));
	SHOW(splice(fds[0], NULL, file, &offset, 100, 0));
	SHOW(offset);
	show_contents(file);

	REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0);
	SHOW(write(sockets[0], "there and back", 14));
	SHOW(splice(sockets[1], NULL, fds[1], NULL, 100, 0));
	SHOW(splice(fds[0], NULL, sockets[1], NULL, 100, 0));
	show_contents(sockets[0]);
	SHOW(tee(fds[0], file, 4, 0));
}

CASE(calls_through_syscall_are_translated)
{
	int first[2], second[2], file = make_file();
	loff_t offset = 5;
	make_pipe(first);
	make_pipe(second);
	REQUIRE(SHOW(syscall(SYS_fcntl, first[0], F_SETPIPE_SZ, 8192)) == 8192);
	SHOW(syscall(SYS_fcntl, first[1], F_GETPIPE_SZ));
	SHOW(syscall(SYS_fcntl, first[1], F_GETFL));
	SHOW(syscall(SYS_vmsplice, first[1], TEXT("abc"), 1, 0));
	SHOW(syscall(SYS_splice, file, &offset, first[1], NULL, 3, 0));
	SHOW(syscall(SYS_tee, first[0], second[1], 100, 0));
	show_contents(second[0]);
	SHOW(syscall(SYS_splice, second[0], NULL, first[1], NULL, 3, SPLICE_F_NONBLOCK));
}

CASE(other_calls_pass_through_whole)
{
	int fds[2], file = make_file();
	make_pipe(fds);
	SHOW(pwrite(file, "z", 1, 4096));
	char *mapped = (char *)syscall(SYS_mmap, NULL, 4096, PROT_READ, MAP_SHARED, file, 4096L);
	REQUIRE(mapped != MAP_FAILED && *mapped == 'z');
	SHOW(syscall(-1));
	SHOW(fcntl(fds[0], F_DUPFD_CLOEXEC, 20));
	SHOW(fcntl(fds[0], F_SETOWN, -getpgrp()));
	SHOW(fcntl(fds[0], F_GETOWN) == -getpgrp());
	struct flock lock = { .l_type = F_WRLCK };
	SHOW(fcntl(file, F_GETLK, &lock));
	SHOW(lock.l_type);
	SHOW(fclose(fdopen(file, "r")));
}

CASE(other_descriptors_fail_as_before)
{
	int fds[2], file = make_file();
	make_pipe(fds);
	int others[] = { make_file(), socket(AF_UNIX, SOCK_STREAM, 0), open("/dev/null", O_RDWR),
			 open("/proc/self/fd/4", O_PATH), 50, -1 };
	for (size_t i = 0; i < sizeof(others) / sizeof(*others); i++) {
		SHOW(fcntl(others[i], F_GETPIPE_SZ));
		SHOW(fcntl(others[i], F_SETPIPE_SZ, 4096));
		SHOW(vmsplice(others[i], TEXT("abc"), 1, 0));
		SHOW(tee(others[i], file, 3, 0));
		SHOW(splice(file, NULL, others[i], NULL, 3, 0));
	}
}

/* preload.sh also gives this one a named FIFO and a numbered device. */
CASE(an_inherited_end_is_translated)
{
	int file = make_file();
	require_kind(STDIN_FILENO);
	int writer = open("/dev/stdin", O_WRONLY);
	REQUIRE(SHOW(fcntl(STDIN_FILENO, F_SETPIPE_SZ, 16384)) == 16384);
	SHOW(vmsplice(writer, TEXT("abc"), 1, 0));
	SHOW(splice(STDIN_FILENO, NULL, file, &(loff_t){ 2 }, 3, 0));
	show_contents(file);
}

struct blocked_call {
	enum { SPLICE, TEE, VMSPLICE } kind;
	int from[2], to[2];
	_Atomic pid_t thread;
	bool cleaned_up;
};

static void note_cleanup(struct blocked_call **call)
{
	(*call)->cleaned_up = true;
}

static void *block_on_empty_pipe(void *argument)
{
	__attribute__((cleanup(note_cleanup))) struct blocked_call *call = argument;
	char byte;
	call->thread = gettid();
	if (call->kind == SPLICE)
		splice(call->from[0], NULL, call->to[1], NULL, 1, 0);
	else if (call->kind == TEE)
		tee(call->from[0], call->to[1], 1, 0);
	else
		vmsplice(call->from[0], &(struct iovec){ &byte, 1 }, 1, 0);
	return NULL;
}

CASE(a_blocked_call_can_be_cancelled_and_unwinds)
{
	for (int kind = SPLICE; kind <= VMSPLICE; kind++) {
		struct blocked_call call = { .kind = kind };
		pthread_t thread;
		void *result;
		make_pipe(call.from);
		make_pipe(call.to);
		REQUIRE(pthread_create(&thread, NULL, block_on_empty_pipe, &call) == 0);
		while (!call.thread)
			sched_yield();
		await_sleep(call.thread);
		REQUIRE(pthread_cancel(thread) == 0 && pthread_join(thread, &result) == 0);
		REQUIRE(SHOW(result == PTHREAD_CANCELED) && SHOW(call.cleaned_up));
	}
}

CASE(a_translated_call_leaves_cancellation_deferred)
{
	int fds[2], type;
	make_pipe(fds);
	SHOW(vmsplice(fds[1], TEXT("abc"), 1, 0));
	pthread_setcanceltype(PTHREAD_CANCEL_DEFERRED, &type);
	REQUIRE(type == PTHREAD_CANCEL_DEFERRED);
}
