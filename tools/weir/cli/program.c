// SPDX-License-Identifier: GPL-2.0
/* Running weir-mirror, weir-serve and the like. */
#include <libgen.h>

#include "../../common/report.h"
#include "program.h"

int exec_program(char *program, char **argv, const char *needs)
{
	char *self = realpath("/proc/self/exe", NULL);

	argv[0] = program;
	if (self) {
		char *beside = format_text("%s/%s", dirname(self), program);

		execv(beside, argv);
		free(beside);
	}
	free(self);
	execvp(program, argv);
	if (errno != ENOENT)
		return fail("cannot run %s: %s", program, strerror(errno));
	return fail("%s is not installed; install its package, or build with %s", program, needs);
}
