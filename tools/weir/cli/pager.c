// SPDX-License-Identifier: GPL-2.0
/* Running $PAGER, or less, as journalctl does. */
#include <fcntl.h>

#include "../../common/parse.h"
#include "../../common/report.h"
#include "../../common/text.h"
#include "pager.h"

static FILE *pager;

static bool terminal_is_dumb(void)
{
	return !strcmp(getenv("TERM") ?: "", "dumb");
}

bool wants_colour(const char *when)
{
	static const char *const choices[] = { "never", "always", "auto", NULL };
	uint32_t choice = parse_choice("--color", when, choices);

	if (strcmp(choices[choice], "auto") != 0)
		return choice;
	return output_is_terminal() && !*(getenv("NO_COLOR") ?: "") && !terminal_is_dumb();
}

void pager_start(void)
{
	const char *chosen = getenv("PAGER");

	if (!output_is_terminal() || terminal_is_dumb() || (chosen && !*chosen))
		return;
	setenv("LESS", "FRSXMK", false);
	/* One who may only read logs through sudo must not get a shell from the pager. */
	if (getenv("SUDO_UID"))
		setenv("LESSSECURE", "1", true);
	/* NOLINTNEXTLINE(cert-env33-c): $PAGER is a shell command by convention. */
	pager = popen(chosen ?: "exec \"$(command -v less || echo cat)\"", "we");
	if (pager)
		dup2(fileno(pager), STDOUT_FILENO);
}

int pager_finish(int status)
{
	int null;

	if (!pager)
		return status;
	status = output_finish(status);
	null = open("/dev/null", O_WRONLY | O_CLOEXEC);
	dup2(null, STDOUT_FILENO);
	close(null);
	pclose(pager);
	return status;
}
