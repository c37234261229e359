// SPDX-License-Identifier: MIT
/* Topics that the module could not load. */
#include "broken.h"
#include "report.h"

static int add_topic(const struct weir_broken_status *status, void *context)
{
	struct broken_topics *topics = context;
	struct broken_topic *topic = APPEND(topics->all, topics->count);

	*topic = (struct broken_topic){ .id = status->id, .error = status->error };
	snprintf(topic->name, sizeof(topic->name), "%s", status->name);
	snprintf(topic->reason, sizeof(topic->reason), "%s", status->reason);
	return 0;
}

static int by_name(const void *a, const void *b)
{
	return strcmp(((const struct broken_topic *)a)->name,
		      ((const struct broken_topic *)b)->name);
}

struct broken_topics broken_topics(struct weir_admin *admin)
{
	struct broken_topics topics = { 0 };

	weir_admin_broken(admin, add_topic, &topics);
	if (topics.count)
		qsort(topics.all, topics.count, sizeof(*topics.all), by_name);
	return topics;
}

const struct broken_topic *broken_find(const struct broken_topics *topics, const char *name)
{
	for (size_t i = 0; i < topics->count; i++)
		if (!strcmp(topics->all[i].name, name))
			return &topics->all[i];
	return NULL;
}

void warn_of_broken(const struct broken_topic *topic)
{
	note("topic '%s' is broken, and was not loaded: %s; see 'sudo weir doctor'", topic->name,
	     topic->reason);
}

bool explain_broken(const char *name)
{
	const struct broken_topic *topic;
	struct broken_topics topics;
	struct weir_admin *admin;
	bool found;

	if (weir_admin_open(&admin))
		return false;
	topics = broken_topics(admin);
	weir_admin_close(admin);
	topic = broken_find(&topics, name);
	found = topic;
	if (found)
		warn_of_broken(topic);
	free(topics.all);
	return found;
}
