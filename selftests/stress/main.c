// SPDX-License-Identifier: GPL-2.0
/* stress-run: hostile clients against the module, beside honest ones that check every record. */
#include <getopt.h>
#include <libgen.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/statfs.h>

#include "common/process.h"
#include "common/system.h"
#include "stress.h"

/* The hang timeout is long because a worker shares the guest's CPUs with up to 30 tasks. */
struct plan plan = { .seed = 1, .seconds = 30, .overtime = 300, .hang_timeout = 300 };
struct board *board;

static void __attribute__((noreturn)) usage(void)
{
	fputs("usage: stress-run [--seed N] [--seconds N] [--overtime N] [--hang-timeout N]\n"
	      "                  [--faults] [--gateway] NEW_STORE\n",
	      stderr);
	exit(2);
}

static uint64_t number_argument(void)
{
	char *end;
	uint64_t number = strtoull(optarg, &end, 10);

	if (end == optarg || *end)
		usage();
	return number;
}

static void parse_options(int argc, char **argv)
{
	static const struct option options[] = {
		{ "seed", required_argument, NULL, 's' },
		{ "seconds", required_argument, NULL, 't' },
		{ "overtime", required_argument, NULL, 'o' },
		{ "hang-timeout", required_argument, NULL, 'p' },
		{ "faults", no_argument, NULL, 'f' },
		{ "gateway", no_argument, NULL, 'g' },
		{},
	};
	struct statfs disk;
	int option;

	while ((option = getopt_long(argc, argv, "", options, NULL)) != -1) {
		if (option == 's')
			plan.seed = number_argument();
		else if (option == 't')
			plan.seconds = number_argument();
		else if (option == 'o')
			plan.overtime = number_argument();
		else if (option == 'p')
			plan.hang_timeout = number_argument();
		else if (option == 'f')
			plan.faults = true;
		else if (option == 'g')
			plan.gateway = true;
		else
			usage();
	}
	if (optind != argc - 1 || argv[optind][0] != '/')
		usage();
	plan.store = argv[optind];
	MUST(statfs(dirname(strdupa(plan.store)), &disk));
	plan.on_tmpfs = disk.f_type == TMPFS_MAGIC;
}

/* Nobody waits for a hostile client's own children, so a failed check must tell by itself. */
static void note_failure(int signal)
{
	(void)signal;
	board->failed = true;
}

static void shorten_hang_timeout(int signal)
{
	(void)signal;
	plan.hang_timeout = 3;
}

int main(int argc, char **argv)
{
	pid_t director;
	bool passed;

	parse_options(argc, argv);
	require_guest();
	setlinebuf(stdout);
	printf("seed %llu, %u seconds%s\n", (unsigned long long)plan.seed, plan.seconds,
	       plan.faults ? ", with failing allocations" : "");
	board = shared_memory(sizeof(*board));
	tally_init();
	signal(SIGABRT, note_failure);
	signal(SIGUSR1, shorten_hang_timeout);
	/* Reading the program's own pages in could fail too, with SIGBUS. */
	if (plan.faults)
		MUST(mlockall(MCL_CURRENT));

	CHILD(director) {
		MUST(setpgid(0, 0));
		director_run();
	}
	passed = watch_run(director);
	tally_print();
	for (int flow = 0; flow < FLOWS; flow++)
		printf("%s: %lu records checked, %lu errors excused\n", honest_topic(flow),
		       board->checked[flow], board->excused[flow]);
	if (passed && tally_missing()) {
		printf("never succeeded: %s\n", tally_missing());
		passed = false;
	}
	printf("seed %llu %s\n", (unsigned long long)plan.seed, passed ? "passed" : "FAILED");
	return !passed;
}
