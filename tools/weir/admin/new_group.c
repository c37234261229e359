// SPDX-License-Identifier: GPL-2.0
/* Warnings for a group that joins a topic for the first time. */
#include <fnmatch.h>

#include "new_group.h"
#include "survey.h"

/* Empty where netlink is out of reach, as in a container. */
static struct survey look_around(const char *only, unsigned int what)
{
	struct survey survey = { 0 };
	struct weir_admin *admin;

	if (weir_admin_open(&admin))
		return survey;
	if (survey_take(&survey, admin, only, what)) {
		survey_free(&survey);
		survey = (struct survey){ 0 };
	}
	weir_admin_close(admin);
	return survey;
}

static bool has_group(const struct surveyed_topic *topic, const char *group)
{
	for (size_t i = 0; i < topic->place_count; i++)
		if (topic->places[i].uid == geteuid() && !strcmp(topic->places[i].name, group))
			return true;
	return false;
}

static int report_for_glob(const struct survey *survey, const char *group, const char *glob)
{
	const struct surveyed_topic *topic, *end = survey->topics + survey->count;
	int status = EXIT_SUCCESS;
	bool has_begun = false;

	for (topic = survey->topics; topic < end; topic++)
		has_begun |= !fnmatch(glob, topic->topic.name, 0) && has_group(topic, group);
	for (topic = survey->topics; has_begun && topic < end; topic++) {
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
		struct survey survey;

		if (!strpbrk(*patterns, "*?["))
			continue;
		survey = look_around(NULL, SURVEY_PARTITIONS | SURVEY_GROUPS);
		status |= report_for_glob(&survey, group, *patterns);
		survey_free(&survey);
	}
	return status;
}

void mention_other_queues(const char *group, const char *topic)
{
	struct survey survey = look_around(topic, SURVEY_GROUPS);
	struct group_sum sum = { 0 };

	while (survey.count && !has_group(survey.topics, group) &&
	       survey_next_group(survey.topics, &sum)) {
		if (sum.places->sharing != WEIR_SHARE_QUEUE && !sum.places->declared)
			continue;
		note("'%s' is a new group in '%s', beside '%s', and gets every job that is still there",
		     group, topic, sum.places->name);
		break;
	}
	survey_free(&survey);
}
