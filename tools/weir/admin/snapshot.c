// SPDX-License-Identifier: GPL-2.0
/* Taking a snapshot of the store, its topics, their groups and their senders. */

#include <weir/sender.h>

#include "membership.h"
#include "survey.h"

static void sort(void *array, size_t count, size_t size, int (*order)(const void *, const void *))
{
	if (count)
		qsort(array, count, size, order);
}

/* Also takes a bare name, which is what a struct surveyed_topic starts with. */
static int by_name(const void *a, const void *b)
{
	return strcmp(a, b);
}

_Static_assert(offsetof(struct surveyed_topic, topic.name) == 0, "by_name() relies on it");

struct surveyed_topic *survey_find(const struct survey *survey, const char *topic)
{
	if (!survey->count)
		return NULL;
	return bsearch(topic, survey->topics, survey->count, sizeof(*survey->topics), by_name);
}

static int add_topic(const struct weir_topic_status *status, void *context)
{
	struct survey *survey = context;
	struct surveyed_topic *topic = APPEND(survey->topics, survey->count);

	*topic = (struct surveyed_topic){ 0 };
	return keep_topic(status, &topic->topic);
}

/* A topic that is deleted and made again during a dump is given twice. */
static void sort_topics(struct survey *survey)
{
	size_t kept = 0;

	sort(survey->topics, survey->count, sizeof(*survey->topics), by_name);
	for (size_t i = 0; i < survey->count; i++)
		if (!kept || by_name(&survey->topics[kept - 1], &survey->topics[i]))
			survey->topics[kept++] = survey->topics[i];
	survey->count = kept;
}

static int add_partition(const struct weir_partition_status *status, void *context)
{
	struct surveyed_topic *topic = context;
	struct weir_partition_status *copy = APPEND(topic->partitions, topic->partition_count);

	*copy = *status;
	copy->epochs = NULL;
	copy->epoch_count = 0;
	if (status->holding_group)
		copy->holding_group = must(strdup(status->holding_group));
	return 0;
}

static int add_place(const struct weir_group_status *status, void *survey)
{
	struct surveyed_topic *topic = survey_find(survey, status->topic);
	struct weir_group_status *copy;

	if (!topic)
		return 0;
	copy = APPEND(topic->places, topic->place_count);
	*copy = *status;
	copy->topic = topic->topic.name;
	copy->name = must(strdup(status->name));
	copy->filter = NULL;
	return 0;
}

static int add_member(const struct weir_member_status *status, void *survey)
{
	struct surveyed_topic *topic = survey_find(survey, status->topic);
	struct weir_member_status *copy;

	if (!topic)
		return 0;
	copy = APPEND(topic->members, topic->member_count);
	*copy = *status;
	copy->topic = topic->topic.name;
	copy->group = must(strdup(status->group));
	return 0;
}

static int by_place(const void *left, const void *right)
{
	const struct weir_group_status *a = left, *b = right;
	int order = strcmp(a->name, b->name) ?: COMPARE(a->uid, b->uid);

	return order ?: COMPARE(a->partition, b->partition);
}

/* A group that ends and starts again during a dump is given twice, so drop the duplicates. */
static void sort_places(struct surveyed_topic *topic)
{
	size_t kept = 0;

	sort(topic->places, topic->place_count, sizeof(*topic->places), by_place);
	for (size_t i = 0; i < topic->place_count; i++)
		if (!kept || by_place(&topic->places[kept - 1], &topic->places[i]))
			topic->places[kept++] = topic->places[i];
		else
			free((char *)topic->places[i].name);
	topic->place_count = kept;
}

static char *name_cgroup(const char *cgroup)
{
	const struct weir_sender sender = { .cgroup = cgroup, .cgroup_length = strlen(cgroup) };
	size_t length;
	const char *unit = weir_sender_unit(&sender, &length);

	return unit ? escape_text(unit, length) : escape_text(cgroup, sender.cgroup_length);
}

static int add_sender(const struct weir_sender_status *status, void *survey)
{
	struct surveyed_topic *topic = survey_find(survey, status->topic);
	struct sender *sender;

	if (!topic)
		return 0;
	sender = APPEND(topic->senders, topic->sender_count);
	sender->status = *status;
	sender->status.topic = topic->topic.name;
	sender->status.cgroup = must(strdup(status->cgroup));
	sender->status.comm = must(strdup(status->comm));
	if (status->others) {
		sender->key = format_text("others");
		sender->name = format_text("(others)");
	} else if ((topic->topic.settings.flags & WEIR_TOPIC_RATE_BY_UID) || !*status->cgroup) {
		char *user = format_text("user %s", user_name(status->uid));

		sender->key = format_text("uid:%u", status->uid);
		sender->name = escape_text(user, strlen(user));
		free(user);
	} else {
		sender->key = escape_text(status->cgroup, strlen(status->cgroup));
		sender->name = name_cgroup(status->cgroup);
	}
	return 0;
}

static void free_sender(struct sender *sender)
{
	free((char *)sender->status.cgroup);
	free((char *)sender->status.comm);
	free(sender->key);
	free(sender->name);
}

static int by_key(const void *a, const void *b)
{
	return strcmp(((const struct sender *)a)->key, ((const struct sender *)b)->key);
}

/* Accounts share a key after a change of --rate-by, or if their paths are escaped alike. */
static void merge_senders(struct surveyed_topic *topic)
{
	size_t kept = 0;

	sort(topic->senders, topic->sender_count, sizeof(*topic->senders), by_key);
	for (size_t i = 0; i < topic->sender_count; i++) {
		struct sender *sender = &topic->senders[i];
		struct weir_sender_status *sum;

		if (!kept || by_key(&topic->senders[kept - 1], sender)) {
			topic->senders[kept++] = *sender;
			continue;
		}
		sum = &topic->senders[kept - 1].status;
		sum->records += sender->status.records;
		sum->bytes += sender->status.bytes;
		sum->dropped += sender->status.dropped;
		free_sender(sender);
	}
	topic->sender_count = kept;
}

json_t *sender_json(const struct sender *sender)
{
	const struct weir_sender_status *status = &sender->status;
	json_t *object = must(json_object());

	json_put(object, "sender", json_string(sender->key));
	json_put(object, "name", json_string(sender->name));
	json_put(object, "cgroup", json_bytes(status->cgroup, strlen(status->cgroup)));
	json_put(object, "comm", json_bytes(status->comm, strlen(status->comm)));
	json_put_number(object, "uid", status->uid);
	json_put_number(object, "pid", status->pid);
	json_put_number(object, "records", status->records);
	json_put_number(object, "bytes", status->bytes);
	json_put_number(object, "dropped", status->dropped);
	return object;
}

static int take_partitions(struct survey *survey, struct weir_admin *admin)
{
	for (size_t i = 0; i < survey->count; i++) {
		struct surveyed_topic *topic = &survey->topics[i];
		int error = weir_admin_partitions(admin, topic->topic.name, add_partition, topic);

		/* It may have been deleted, or closed to us, since it was listed. */
		if (error && error != -ENOENT && error != -EACCES)
			return error;
	}
	return 0;
}

int survey_take(struct survey *survey, struct weir_admin *admin, const char *only,
		unsigned int what)
{
	const struct weir_store_status *store;
	int error = weir_admin_store(admin, &store);

	*survey = (struct survey){ 0 };
	if (error)
		return error;
	survey->store = *store;
	survey->store.path = must(strdup(store->path));
	error = weir_admin_topics(admin, only, add_topic, survey);
	sort_topics(survey);
	if (!error && (what & SURVEY_PARTITIONS))
		error = take_partitions(survey, admin);
	if (!error && (what & SURVEY_GROUPS))
		error = weir_admin_groups(admin, add_place, survey);
	if (!error && (what & SURVEY_GROUPS))
		error = weir_admin_members(admin, add_member, survey);
	if (!error && (what & SURVEY_SENDERS))
		error = weir_admin_senders(admin, add_sender, survey);
	for (size_t i = 0; i < survey->count; i++) {
		sort_places(&survey->topics[i]);
		merge_senders(&survey->topics[i]);
	}
	return error;
}

void survey_free(struct survey *survey)
{
	for (size_t i = 0; i < survey->count; i++) {
		struct surveyed_topic *topic = &survey->topics[i];

		for (size_t j = 0; j < topic->partition_count; j++)
			free((char *)topic->partitions[j].holding_group);
		for (size_t j = 0; j < topic->place_count; j++)
			free((char *)topic->places[j].name);
		for (size_t j = 0; j < topic->member_count; j++)
			free((char *)topic->members[j].group);
		for (size_t j = 0; j < topic->sender_count; j++)
			free_sender(&topic->senders[j]);
		free(topic->partitions);
		free(topic->places);
		free(topic->members);
		free(topic->senders);
	}
	free(survey->topics);
	free((char *)survey->store.path);
	*survey = (struct survey){ 0 };
}

bool survey_next_group(const struct surveyed_topic *topic, struct group_sum *sum)
{
	size_t next = sum->places ? sum->places - topic->places + sum->count : 0;
	const struct weir_group_status *first;

	if (next == topic->place_count)
		return false;
	first = &topic->places[next];
	*sum = (struct group_sum){ .places = first };
	for (; next < topic->place_count; next++, sum->count++) {
		const struct weir_group_status *place = &topic->places[next];

		if (place->uid != first->uid || strcmp(place->name, first->name) != 0)
			break;
		sum->lag += place->lag;
		sum->lost += place->lost;
		sum->failed += place->failed;
		sum->has_offsets |= place->offset != WEIR_NO_OFFSET;
	}
	for (size_t i = 0; i < topic->member_count; i++)
		sum->members += topic->members[i].uid == first->uid &&
				!strcmp(topic->members[i].group, first->name);
	return true;
}
