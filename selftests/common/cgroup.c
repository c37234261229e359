// SPDX-License-Identifier: GPL-2.0
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "cgroup.h"
#include "check.h"
#include "system.h"

const char *cgroup_file(const struct topic *group, const char *file)
{
	static char path[512];

	snprintf(path, sizeof(path), CGROUPS "/%s/%s", group->name, file);
	return path;
}

void cgroup_make(struct topic *group)
{
	topic_name(group, 0);
	file_set(CGROUPS "/cgroup.subtree_control", "+memory");
	MUST(mkdir(cgroup_file(group, ""), 0755));
}

void cgroup_enter(const struct topic *group)
{
	file_set(cgroup_file(group, "cgroup.procs"), "0");
}

uint64_t cgroup_memory(const struct topic *group)
{
	return strtoull(file_text(cgroup_file(group, "memory.current")), NULL, 10);
}
