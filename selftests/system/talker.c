// SPDX-License-Identifier: GPL-2.0
/* talker stdout|syslog WORD: log numbered lines, and one more when told to stop. */
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <syslog.h>
#include <unistd.h>

#define LINES 100

static void say(bool use_syslog, const char *word, int number)
{
	if (use_syslog)
		syslog(LOG_DAEMON | LOG_WARNING, "%s %d", word, number);
	else
		dprintf(number % 2 ? STDOUT_FILENO : STDERR_FILENO, "%s %d\n", word, number);
}

int main(int argc, char **argv)
{
	bool use_syslog;
	sigset_t stop;
	int received;

	if (argc != 3)
		return 2;
	use_syslog = !strcmp(argv[1], "syslog");
	sigemptyset(&stop);
	sigaddset(&stop, SIGTERM);
	sigprocmask(SIG_BLOCK, &stop, NULL);
	for (int i = 1; i <= LINES; i++)
		say(use_syslog, argv[2], i);
	sigwait(&stop, &received);
	say(use_syslog, argv[2], LINES + 1);
	return 0;
}
