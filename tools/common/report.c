// SPDX-License-Identifier: MIT
/* Messages and progress on standard error, and the fate of standard output. */
#include "report.h"
#include "system.h"
#include "text.h"

#define PROGRESS_DELAY_NS (500 * NS_PER_MS)
#define PROGRESS_INTERVAL_NS (200 * NS_PER_MS)

static bool progress_visible;
static int output_error;

void note(const char *format, ...)
{
	static char buffer[BUFSIZ];
	static bool buffered;
	va_list arguments;
	char *message;
	int length;

	/* Not by vformat_text(): this is what reports that memory has run out. */
	va_start(arguments, format);
	length = vasprintf(&message, format, arguments);
	va_end(arguments);

	/* One write for the line, so that it stays whole beside other processes' lines. */
	if (!buffered)
		buffered = !setvbuf(stderr, buffer, _IOLBF, sizeof(buffer));
	output_flush();
	progress_clear();
	fputs("weir: ", stderr);
	if (length >= 0) {
		put_escaped(stderr, message, length);
		free(message);
	} else {
		fputs(format, stderr);
	}
	fputc('\n', stderr);
}

void *must(void *allocated)
{
	if (!allocated)
		exit(fail("out of memory"));
	return allocated;
}

char *vformat_text(const char *format, va_list arguments)
{
	char *text;

	return must(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

char *format_text(const char *format, ...)
{
	va_list arguments;
	char *text;

	va_start(arguments, format);
	text = vformat_text(format, arguments);
	va_end(arguments);
	return text;
}

void progress_show(uint64_t records, uint64_t done, uint64_t total)
{
	static int64_t started, due;
	int64_t now;

	if (due == INT64_MAX)
		return;
	now = steady_time();
	if (!started) {
		started = now;
		due = isatty(STDERR_FILENO) ? now + PROGRESS_DELAY_NS : INT64_MAX;
	}
	/* A job in the background must not draw over the prompt. */
	if (now < due || tcgetpgrp(STDERR_FILENO) != getpgrp())
		return;
	due = now + PROGRESS_INTERVAL_NS;

	fprintf(stderr, "\r%" PRIu64 " records, %.0f a second", records,
		(double)records * NS_PER_SECOND / (double)(now - started));
	if (total && done <= total)
		fprintf(stderr, ", %.0f%%", 100.0 * (double)done / (double)total);
	fputs("\033[K", stderr);
	fflush(stderr);
	progress_visible = true;
}

void progress_clear(void)
{
	if (!progress_visible)
		return;
	fputs("\r\033[K", stderr);
	fflush(stderr);
	progress_visible = false;
}

bool output_ok(void)
{
	if (!output_error && ferror_unlocked(stdout))
		output_error = errno ?: EIO;
	return !output_error;
}

bool output_flush(void)
{
	if (output_ok())
		fflush(stdout);
	return output_ok();
}

int output_finish(int status)
{
	progress_clear();
	if (output_flush() || output_error == EPIPE)
		return status;
	return fail("cannot write the output: %s", strerror(output_error));
}
