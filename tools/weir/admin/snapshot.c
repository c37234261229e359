// SPDX-License-Identifier: GPL-2.0
/* Taking a snapshot of the store, its topics, their groups and their senders. */

#include <weir/sender.h>

#include "../../common/group.h"
#include "../../common/system.h"
#include "snapshot.h"

static void sort(void *array, size_t count, size_t size, int (*order)(const void *, const void *))
{
	if (count)
		qsort(array, count, size, order);
}

/* Also takes a bare name, which is what a struct topic_snapshot starts with. */
static int by_name(const void *a, const void *b)
{
	return strcmp(a, b);
}

_Static_assert(offsetof(struct topic_snapshot, topic.name) == 0, "by_name() relies on it");

struct topic_snapshot *snapshot_find(const struct snapshot *snapshot, const char *topic)
{
	if (!snapshot->count)
		return NULL;
	return bsearch(topic, snapshot->topics, snapshot->count, sizeof(*snapshot->topics),
		       by_name);
}

static int add_topic(const struct weir_topic_status *status, void *context)
{
	struct snapshot *snapshot = context;
	struct topic_snapshot *topic = APPEND(snapshot->topics, snapshot->count);

	*topic = (struct topic_snapshot){ 0 };
	return keep_topic(status, &topic->topic);
}

/* A topic that is deleted and made again during a dump is given twice. */
static void sort_topics(struct snapshot *snapshot)
{
	size_t kept = 0;

	sort(snapshot->topics, snapshot->count, sizeof(*snapshot->topics), by_name);
	for (size_t i = 0; i < snapshot->count; i++)
		if (!kept || by_name(&snapshot->topics[kept - 1], &snapshot->topics[i]))
			snapshot->topics[kept++] = snapshot->topics[i];
	snapshot->count = kept;
}

static int add_partition(const struct weir_partition_status *status, void *context)
{
	struct topic_snapshot *topic = context;
	struct weir_partition_status *copy = APPEND(topic->partitions, topic->partition_count);

	*copy = *status;
	copy->epochs = NULL;
	copy->epoch_count = 0;
	if (status->holding_group)
		copy->holding_group = must(strdup(status->holding_group));
	if (status->transaction)
		copy->transaction = must(strdup(status->transaction));
	return 0;
}

static int add_group_part(const struct weir_group_status *status, void *snapshot)
{
	struct topic_snapshot *topic = snapshot_find(snapshot, status->topic);
	struct weir_group_status *copy;

	if (!topic)
		return 0;
	copy = APPEND(topic->group_parts, topic->group_part_count);
	*copy = *status;
	copy->topic = topic->topic.name;
	copy->name = must(strdup(status->name));
	copy->filter = NULL;
	return 0;
}

static int add_member(const struct weir_member_status *status, void *snapshot)
{
	struct topic_snapshot *topic = snapshot_find(snapshot, status->topic);
	struct weir_member_status *copy;

	if (!topic)
		return 0;
	copy = APPEND(topic->members, topic->member_count);
	*copy = *status;
	copy->topic = topic->topic.name;
	copy->group = must(strdup(status->group));
	return 0;
}

static int by_group_part(const void *left, const void *right)
{
	const struct weir_group_status *a = left, *b = right;
	int order = strcmp(a->name, b->name) ?: COMPARE(a->uid, b->uid);

	return order ?: COMPARE(a->partition, b->partition);
}

/* A group that ends and starts again during a dump is given twice, so drop the duplicates. */
static void sort_group_parts(struct topic_snapshot *topic)
{
	size_t kept = 0;

	sort(topic->group_parts, topic->group_part_count, sizeof(*topic->group_parts),
	     by_group_part);
	for (size_t i = 0; i < topic->group_part_count; i++)
		if (!kept || by_group_part(&topic->group_parts[kept - 1], &topic->group_parts[i]))
			topic->group_parts[kept++] = topic->group_parts[i];
		else
			free((char *)topic->group_parts[i].name);
	topic->group_part_count = kept;
}

static char *name_cgroup(const char *cgroup)
{
	const struct weir_sender sender = { .cgroup = cgroup, .cgroup_length = strlen(cgroup) };
	size_t length;
	const char *unit = weir_sender_unit(&sender, &length);

	return unit ? escape_text(unit, length) : escape_text(cgroup, sender.cgroup_length);
}

static int add_sender(const struct weir_sender_status *status, void *snapshot)
{
	struct topic_snapshot *topic = snapshot_find(snapshot, status->topic);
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
static void merge_senders(struct topic_snapshot *topic)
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

static int take_partitions(struct snapshot *snapshot, struct weir_admin *admin)
{
	for (size_t i = 0; i < snapshot->count; i++) {
		struct topic_snapshot *topic = &snapshot->topics[i];
		int error = weir_admin_partitions(admin, topic->topic.name, add_partition, topic);

		/* It may have been deleted, or closed to us, since it was listed. */
		if (error && error != -ENOENT && error != -EACCES)
			return error;
	}
	return 0;
}

int snapshot_take(struct snapshot *snapshot, struct weir_admin *admin, const char *only,
		  unsigned int what)
{
	const struct weir_store_status *store;
	int error = weir_admin_store(admin, &store);

	*snapshot = (struct snapshot){ 0 };
	if (error)
		return error;
	snapshot->store = *store;
	snapshot->store.path = must(strdup(store->path));
	error = weir_admin_topics(admin, only, add_topic, snapshot);
	sort_topics(snapshot);
	if (!error && (what & SNAPSHOT_PARTITIONS))
		error = take_partitions(snapshot, admin);
	if (!error && (what & SNAPSHOT_GROUPS))
		error = weir_admin_groups(admin, add_group_part, snapshot);
	if (!error && (what & SNAPSHOT_GROUPS))
		error = weir_admin_members(admin, add_member, snapshot);
	if (!error && (what & SNAPSHOT_SENDERS))
		error = weir_admin_senders(admin, add_sender, snapshot);
	if (!error && (what & SNAPSHOT_QUOTAS))
		error = quotas_take(&snapshot->quotas, admin);
	for (size_t i = 0; i < snapshot->count; i++) {
		sort_group_parts(&snapshot->topics[i]);
		merge_senders(&snapshot->topics[i]);
	}
	return error;
}

void snapshot_free(struct snapshot *snapshot)
{
	for (size_t i = 0; i < snapshot->count; i++) {
		struct topic_snapshot *topic = &snapshot->topics[i];

		for (size_t j = 0; j < topic->partition_count; j++) {
			free((char *)topic->partitions[j].holding_group);
			free((char *)topic->partitions[j].transaction);
		}
		for (size_t j = 0; j < topic->group_part_count; j++)
			free((char *)topic->group_parts[j].name);
		for (size_t j = 0; j < topic->member_count; j++)
			free((char *)topic->members[j].group);
		for (size_t j = 0; j < topic->sender_count; j++)
			free_sender(&topic->senders[j]);
		free(topic->partitions);
		free(topic->group_parts);
		free(topic->members);
		free(topic->senders);
	}
	free(snapshot->topics);
	quotas_free(&snapshot->quotas);
	free((char *)snapshot->store.path);
	*snapshot = (struct snapshot){ 0 };
}

bool snapshot_next_group(const struct topic_snapshot *topic, struct group_sum *sum)
{
	size_t next = sum->parts ? sum->parts - topic->group_parts + sum->count : 0;
	const struct weir_group_status *first;

	if (next == topic->group_part_count)
		return false;
	first = &topic->group_parts[next];
	*sum = (struct group_sum){ .parts = first };
	for (; next < topic->group_part_count; next++, sum->count++) {
		const struct weir_group_status *part = &topic->group_parts[next];

		if (part->uid != first->uid || strcmp(part->name, first->name) != 0)
			break;
		sum->lag += part->lag;
		sum->lost += part->lost;
		sum->trimmed += part->trimmed;
		sum->failed += part->failed;
		sum->delayed += part->delayed;
		sum->has_offsets |= part->offset != WEIR_NO_OFFSET;
	}
	for (size_t i = 0; i < topic->member_count; i++)
		sum->members += topic->members[i].uid == first->uid &&
				!strcmp(topic->members[i].group, first->name);
	return true;
}
