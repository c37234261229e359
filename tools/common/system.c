// SPDX-License-Identifier: GPL-2.0
/* Small questions to the system: paths, names and clocks. */
#include <grp.h>
#include <pwd.h>
#include <time.h>

#include "system.h"

char *node_path(const char *topic)
{
	return format_text("%s%s", strchr(topic, '/') ? "" : NODE_DIRECTORY "/", topic);
}

const char *user_name(uint32_t uid)
{
	const struct passwd *user = getpwuid(uid);
	static char number[16];

	snprintf(number, sizeof(number), "%u", uid);
	return user ? user->pw_name : number;
}

const char *unix_group_name(uint32_t gid)
{
	const struct group *group = getgrgid(gid);
	static char number[16];

	snprintf(number, sizeof(number), "%u", gid);
	return group ? group->gr_name : number;
}

char *owner_name(uint32_t uid, uint32_t gid)
{
	return format_text("%s:%s", user_name(uid), unix_group_name(gid));
}

const char *process_name(uint32_t pid)
{
	static char name[64];
	size_t length = 0;
	char path[32];
	FILE *file;

	snprintf(path, sizeof(path), "/proc/%u/comm", pid);
	file = fopen(path, "re");
	if (file) {
		length = fread(name, 1, sizeof(name), file);
		fclose(file);
	}
	name[length ? length - 1 : 0] = '\0';
	return name;
}

static int64_t read_clock(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

int64_t wall_time(void)
{
	return read_clock(CLOCK_REALTIME);
}

int64_t steady_time(void)
{
	return read_clock(CLOCK_MONOTONIC);
}
