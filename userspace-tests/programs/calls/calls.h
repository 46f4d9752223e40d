/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The calls that the preload library stands in for. A case prints what it sees, and ../preload.sh compares a run under
 * the launcher with a run on glibc and Linux's pipe.
 */
#pragma once

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

void add_case(const char *name, void (*run)(void));

#define CASE(name)                                                \
	static void name(void);                                   \
	__attribute__((constructor)) static void add_##name(void) \
	{                                                         \
		add_case(#name, name);                            \
	}                                                         \
	static void name(void)

/* No call sets this, so it shows whether errno was left alone. */
#define UNTOUCHED EDOM

/* Prints an expression's value, and errno after it. */
#define SHOW(expression) (errno = UNTOUCHED, show(#expression, (long)(expression)))
long show(const char *text, long value);

#define REQUIRE(condition) ((condition) ? (void)0 : unmet(__FILE__, __LINE__, #condition))
_Noreturn void unmet(const char *file, int line, const char *condition);

/* It uses fdinfo and one spare descriptor. */
bool is_bsdpipe(int fd);

/* Requires a bsdpipe if and only if the run is under the launcher. */
void require_kind(int fd);

/* pipe(), of the kind that the run should get. */
void make_pipe(int fds[2]);

void make_linux_pipe(int fds[2]);

/* Prints what one read gives. */
void show_contents(int fd);

/* A bit for each open descriptor below 63. */
long open_descriptors(void);

/* Lowers the descriptor limit until exactly this many are free, or lifts it again. */
void leave_free_descriptors(int count);
void lift_descriptor_limit(void);

int wait_status(pid_t child);

/* Runs work(NULL) on several threads at once. */
void run_on_threads(void *(*work)(void *));

/* Waits until the thread or process is asleep in a system call. */
void await_sleep(pid_t task);
