// SPDX-License-Identifier: GPL-2.0
/* The one process that never calls the module, and so cannot hang in it. */
#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/wait.h>

#include "faults.h"
#include "stress.h"

/* A pause of this length is no failure, but its cause is worth seeing. */
#define LONG_PAUSE_MS 20000

struct pulse {
	unsigned long count;
	uint64_t changed;
	uint64_t longest_ms;
	bool shown;
};

/* Empty if the task has gone. */
static const char *task_file(const char *task, const char *name)
{
	static char text[4096];
	char path[128];
	FILE *file;

	snprintf(path, sizeof(path), "%s/%s", task, name);
	file = fopen(path, "re");
	text[file ? fread(text, 1, sizeof(text) - 1, file) : 0] = '\0';
	if (file)
		fclose(file);
	return text;
}

static void show_tasks_in_module(void)
{
	glob_t tasks = {};

	glob("/proc/[0-9]*/task/*", GLOB_NOSORT, NULL, &tasks);
	for (size_t i = 0; i < tasks.gl_pathc; i++) {
		const char *task = tasks.gl_pathv[i];

		if (!strstr(task_file(task, "stack"), "[weir]"))
			continue;
		printf("%s: %s", task, task_file(task, "comm"));
		fputs(task_file(task, "stack"), stdout);
	}
	globfree(&tasks);
}

static bool has_stopped(struct pulse *pulse, unsigned long count, const char *name)
{
	uint64_t pause_ms;

	if (!pulse->changed || count != pulse->count)
		*pulse = (struct pulse){ count, now_ns(), pulse->longest_ms, false };
	pause_ms = (now_ns() - pulse->changed) / MS;
	pulse->longest_ms = MAX(pulse->longest_ms, pause_ms);
	if (pause_ms > LONG_PAUSE_MS && !pulse->shown) {
		pulse->shown = true;
		printf("%s has paused for %d seconds\n", name, LONG_PAUSE_MS / 1000);
		show_tasks_in_module();
	}
	if (pause_ms <= plan.hang_timeout * 1000ULL)
		return false;
	printf("hang: %s made no progress for %u seconds\n", name, plan.hang_timeout);
	return true;
}

static void show_longest(const struct pulse *pulse, const char *name)
{
	printf("longest pause of %s: %.1f seconds\n", name, (double)pulse->longest_ms / 1000);
}

bool watch_run(pid_t director)
{
	struct pulse steps = {}, flows[FLOWS] = {};
	bool hung = false, passed;
	int status = -1;

	while (!hung && !board->failed && !MUST(waitpid(director, &status, WNOHANG))) {
		sleep_ms(200);
		hung = has_stopped(&steps, board->steps, "the director");
		/* While the store is away, only the director can make progress. */
		for (int i = 0; i < FLOWS; i++)
			hung |= has_stopped(&flows[i],
					    board->outages % 2 ? ~now_ns() : board->checked[i],
					    honest_topic(i));
	}
	passed = !status && !board->failed;
	if (!passed) {
		show_tasks_in_module();
		kill(-director, SIGKILL);
	}
	show_longest(&steps, "the director");
	for (int i = 0; i < FLOWS; i++)
		show_longest(&flows[i], honest_topic(i));
	faults_end();
	return passed;
}
