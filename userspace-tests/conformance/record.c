// SPDX-License-Identifier: GPL-2.0
/* Writes down what a case sees, and shows where two such records part. */
#include <stdarg.h>

#include "suite.h"

enum { MOST_DIFFERENCES_SHOWN = 6 };

struct record *record;

void note(const char *format, ...)
{
	size_t room = sizeof(record->text) - record->length;
	va_list arguments;

	va_start(arguments, format);
	size_t length = vsnprintf(record->text + record->length, room, format, arguments);
	va_end(arguments);
	if (length >= room)
		abort();
	record->length += length;
}

void fail(const char *file, int line, const char *condition)
{
	note("%s:%d: not true: %s (errno is %s)\n", file, line, condition, strerrorname_np(errno));
	_exit(EXIT_FAILURE);
}

long see(const char *file, int line, const char *call, long result)
{
	if (result == -1)
		note("%s:%d: %s = %s\n", file, line, call, strerrorname_np(errno));
	else
		note("%s:%d: %s = %ld\n", file, line, call, result);
	return result;
}

void differs(const char *file, int line, const char *call, long result, long on_linux, long on_bsdpipe)
{
	long documented = subject.is_bsdpipe ? on_bsdpipe : on_linux;

	if ((result == -1 ? -errno : result) == documented) {
		note("%s:%d: %s is as documented\n", file, line, call);
		return;
	}
	see(file, line, call, result);
	_exit(EXIT_FAILURE);
}

long succeeded(const char *file, int line, const char *call, long result)
{
	if (result == -1) {
		see(file, line, call, result);
		_exit(EXIT_FAILURE);
	}
	return result;
}

static const char *next_line(const char *text, int length)
{
	return text[length] ? text + length + 1 : text + length;
}

void print_differences(const struct record *expected, const struct record *seen)
{
	const char *left = expected->text, *right = seen->text;

	for (int shown = 0; *right && shown < MOST_DIFFERENCES_SHOWN;) {
		int left_length = strcspn(left, "\n"), right_length = strcspn(right, "\n");

		if (left_length != right_length || memcmp(left, right, left_length)) {
			printf("#   Linux:   %.*s\n#   bsdpipe: %.*s\n", left_length, left, right_length, right);
			shown++;
		}
		left = next_line(left, left_length);
		right = next_line(right, right_length);
	}
}
