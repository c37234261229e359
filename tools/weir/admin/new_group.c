// SPDX-License-Identifier: GPL-2.0
/* Warnings for a group that joins a topic for the first time. */
#include <fnmatch.h>

#include "../../common/report.h"
#include "new_group.h"
#include "snapshot.h"

/* Empty where netlink is out of reach, as in a container. */
static struct snapshot look_around(const char *only, unsigned int what)
{
	struct snapshot snapshot = { 0 };
	struct weir_admin *admin;

	if (weir_admin_open(&admin))
		return snapshot;
	if (snapshot_take(&snapshot, admin, only, what)) {
		snapshot_free(&snapshot);
		snapshot = (struct snapshot){ 0 };
	}
	weir_admin_close(admin);
	return snapshot;
}

static bool has_group(const struct topic_snapshot *topic, const char *group)
{
	for (size_t i = 0; i < topic->group_part_count; i++)
		if (topic->group_parts[i].uid == geteuid() &&
		    !strcmp(topic->group_parts[i].name, group))
			return true;
	return false;
}

static int report_for_glob(const struct snapshot *snapshot, const char *group, const char *glob)
{
	const struct topic_snapshot *topic, *end = snapshot->topics + snapshot->count;
	int status = EXIT_SUCCESS;
	bool has_begun = false;

	for (topic = snapshot->topics; topic < end; topic++)
		has_begun |= !fnmatch(glob, topic->topic.name, 0) && has_group(topic, group);
	for (topic = snapshot->topics; has_begun && topic < end; topic++) {
		uint64_t removed = 0;

		for (size_t i = 0; i < topic->partition_count; i++)
			removed += topic->partitions[i].start;
		if (removed && !fnmatch(glob, topic->topic.name, 0) && !has_group(topic, group))
			status = fail("'%s': lost %" PRIu64 " records, removed before '%s' %s",
				      topic->topic.name, removed, group, "first came to it");
	}
	return status;
}

int report_earlier_losses(const char *group, char *const *patterns)
{
	int status = EXIT_SUCCESS;

	for (; *patterns; patterns++) {
		struct snapshot snapshot;

		if (!strpbrk(*patterns, "*?["))
			continue;
		snapshot = look_around(NULL, SNAPSHOT_PARTITIONS | SNAPSHOT_GROUPS);
		status |= report_for_glob(&snapshot, group, *patterns);
		snapshot_free(&snapshot);
	}
	return status;
}

void mention_other_queues(const char *group, const char *topic)
{
	struct snapshot snapshot = look_around(topic, SNAPSHOT_GROUPS);
	struct group_sum sum = { 0 };

	while (snapshot.count && !has_group(snapshot.topics, group) &&
	       snapshot_next_group(snapshot.topics, &sum)) {
		if (sum.parts->sharing != WEIR_SHARE_QUEUE && !sum.parts->declared)
			continue;
		note("'%s' is a new group in '%s', beside '%s', and gets every job that is still there",
		     group, topic, sum.parts->name);
		break;
	}
	snapshot_free(&snapshot);
}
