/* SPDX-License-Identifier: GPL-2.0 */
/* Long output on a terminal goes through the user's pager, and may have colour. */
#ifndef WEIR_CLI_PAGER_H
#define WEIR_CLI_PAGER_H

#include <stdbool.h>

/* For --color, whose value is @when. A bad one ends the program. */
bool wants_colour(const char *when);
/* Does nothing unless standard output is a terminal. */
void pager_start(void);
/* End the output, and wait until the user leaves the pager. Returns the exit status to use. */
int pager_finish(int status);

#endif /* WEIR_CLI_PAGER_H */
