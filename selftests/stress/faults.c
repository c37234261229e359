// SPDX-License-Identifier: GPL-2.0
#include "faults.h"

#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "common/disk.h"
#include "common/system.h"
#include "stress.h"

#define SLAB "/sys/kernel/debug/failslab/"
#define PAGES "/sys/kernel/debug/fail_page_alloc/"
#define WORKER_PERCENT "2"

static void set_both(const char *name, const char *value)
{
	file_set(path_of(SLAB "%s", name).text, value);
	file_set(path_of(PAGES "%s", name).text, value);
}

void faults_begin(void)
{
	if (!plan.faults)
		return;
	set_both("verbose", "0");
	set_both("task-filter", "1");
	set_both("ignore-gfp-wait", "0");
	set_both("times", "-1");
	file_set(PAGES "ignore-gfp-highmem", "0");
	file_set(PAGES "min-order", "0");
}

void faults_in_workers(bool on)
{
	if (plan.faults)
		set_both("probability", on ? WORKER_PERCENT : "0");
}

/* A worker's name ends with the queue that it served last. One may exit at any moment. */
static void mark_worker(const char *task, bool marking)
{
	int fd = open(path_of("%s/comm", task).text, O_RDONLY | O_CLOEXEC);
	char name[64] = "";
	bool is_worker = read(fd, name, sizeof(name) - 1) > 0 && !strncmp(name, "kworker/u", 9);

	close(fd);
	if (!is_worker)
		return;
	fd = open(path_of("%s/make-it-fail", task).text, O_WRONLY | O_CLOEXEC);
	if (fd >= 0 && write(fd, marking && strstr(name, "weir-") ? "1" : "0", 1) < 0)
		CHECK_EQ(ESRCH, errno);
	close(fd);
}

static void mark_workers(bool marking)
{
	glob_t tasks = {};

	glob("/proc/[0-9]*", GLOB_NOSORT, NULL, &tasks);
	for (size_t i = 0; i < tasks.gl_pathc; i++)
		mark_worker(tasks.gl_pathv[i], marking);
	globfree(&tasks);
}

void faults_follow_workers(void)
{
	if (plan.faults)
		mark_workers(true);
}

void faults_end(void)
{
	if (!plan.faults)
		return;
	faults_in_workers(false);
	mark_workers(false);
	set_both("ignore-gfp-wait", "1");
}

int fault_switch_open(void)
{
	return plan.faults ? MUST(open("/proc/thread-self/fail-nth", O_RDWR | O_CLOEXEC)) : -1;
}

void fault_arm(int fault_switch, unsigned int nth)
{
	char text[16];

	MUST(write(fault_switch, text, sprintf(text, "%u", nth)));
}

void fault_disarm(int fault_switch)
{
	char left = '0';

	/* If the read fails, it is the failure that was still due. */
	tally(OP_CLIENT_FAULT, pread(fault_switch, &left, 1, 0) < 0 || left == '0' ? 0 : -1);
	if (left != '0' && write(fault_switch, "0", 1) < 0)
		CHECK_EQ(EFAULT, errno);
}
