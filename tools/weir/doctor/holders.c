// SPDX-License-Identifier: GPL-2.0
/* Who keeps the loaded module from being replaced: the processes that have something of its open. */
#include <glob.h>
#include <limits.h>

#include <weir/sender.h>

#include "../../common/system.h"
#include "doctor.h"

#define RELOAD "'sudo weir stop; sudo modprobe -r weir; sudo modprobe weir'"
#define HOLDERS_SHOWN 12

struct holders {
	char **names;
	size_t count;
};

static bool is_weirs(const char *descriptor)
{
	char target[PATH_MAX] = "";

	return readlink(descriptor, target, sizeof(target) - 1) > 0 &&
	       (!strncmp(target, NODE_DIRECTORY, strlen(NODE_DIRECTORY)) ||
		!strncmp(target, "anon_inode:[weir", strlen("anon_inode:[weir")));
}

/* Its service, or else its pid and name. The caller frees it. */
static char *name_process(const struct doctor *doctor, unsigned long pid)
{
	char *cgroups = tree_read(doctor, "/proc/%lu/cgroup", pid), *line = strstr(cgroups, "0::");
	struct weir_sender sender = { .cgroup = line ? line + 3 : NULL };
	char *comm = tree_read(doctor, "/proc/%lu/comm", pid), *name;
	const char *unit;
	size_t length;

	sender.cgroup_length = line ? strcspn(sender.cgroup, "\n") : 0;
	unit = weir_sender_unit(&sender, &length);
	if (unit && weir_unit_has_type(unit, length, ".service"))
		name = format_text("%.*s", (int)length, unit);
	else
		name = format_text("pid %lu (%s)", pid, comm);
	free(cgroups);
	free(comm);
	return name;
}

static void add_holder(struct holders *holders, char *name)
{
	for (size_t i = 0; i < holders->count; i++) {
		if (!strcmp(holders->names[i], name)) {
			free(name);
			return;
		}
	}
	*APPEND(holders->names, holders->count) = name;
}

static struct holders find_holders(const struct doctor *doctor)
{
	char *pattern = format_text("%s/proc/[0-9]*/fd/*", doctor->root);
	struct holders holders = { 0 };
	glob_t found = { 0 };

	glob(pattern, 0, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		const char *path = found.gl_pathv[i];
		unsigned long pid = strtoul(path + strlen(doctor->root) + strlen("/proc/"), NULL,
					    10);

		if (pid != (unsigned long)getpid() && is_weirs(path))
			add_holder(&holders, name_process(doctor, pid));
	}
	globfree(&found);
	free(pattern);
	return holders;
}

/* Their names as one text, or NULL if there are none. The caller frees it. */
static char *list_holders(const struct doctor *doctor)
{
	struct holders holders = find_holders(doctor);
	char *list = NULL;
	size_t size;
	FILE *out;

	if (!holders.count)
		return NULL;
	out = must(open_memstream(&list, &size));
	for (size_t i = 0; i < holders.count; i++) {
		if (i < HOLDERS_SHOWN)
			fprintf(out, "%s%s", i ? ", " : "", holders.names[i]);
		free(holders.names[i]);
	}
	if (holders.count > HOLDERS_SHOWN)
		fprintf(out, " and %zu more", holders.count - HOLDERS_SHOWN);
	fclose(out);
	free(holders.names);
	return must(list);
}

char *advise_reload(const struct doctor *doctor)
{
	char *list = list_holders(doctor), *advice;

	if (!list)
		return format_text("reboot, or stop what uses weir, then " RELOAD);
	advice = format_text("it stays for as long as its nodes are open in %s. %s", list,
			     "Reboot; or stop those, run 'sudo systemctl restart weir' or " RELOAD
			     ", and start them again");
	free(list);
	return advice;
}

void examine_holders(struct doctor *doctor)
{
	char *list = list_holders(doctor);

	if (list)
		diagnose(doctor, LEVEL_NOTE, "in-use", format_text("weir is open in %s", list),
			 format_text(
				 "nothing, unless you mean to unload the module: stop them first"));
	free(list);
}
