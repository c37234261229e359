// SPDX-License-Identifier: MIT
/* Wrong usage, which ends the program unless someone catches it. */
#include <setjmp.h>

#include "usage.h"

static const char *command_name;
static jmp_buf *catcher;
static char *caught;

void usage_set_command(const char *name)
{
	command_name = name;
}

void usage_error(const char *format, ...)
{
	va_list arguments;
	char *message;

	va_start(arguments, format);
	message = vformat_text(format, arguments);
	va_end(arguments);
	if (catcher) {
		caught = message;
		longjmp(*catcher, 1);
	}
	note("%s", message);
	fprintf(stderr, "Try 'weir %s%s--help'.\n", command_name ?: "", command_name ? " " : "");
	exit(EXIT_USAGE);
}

char *catch_usage_error(void (*work)(void *context), void *context)
{
	jmp_buf here;

	caught = NULL;
	catcher = &here;
	if (!setjmp(here))
		work(context);
	catcher = NULL;
	return caught;
}
