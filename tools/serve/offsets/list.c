// SPDX-License-Identifier: MIT
/*
 * Listing the user's kernel groups, and deleting one.
 *
 * The kernel reports every partition of every group, so a thread asks, once for all who are waiting.
 */
#include "../base/log.h"
#include "../base/loop.h"
#include "../base/map.h"
#include "../state/state.h"
#include "../wire/errors.h"
#include "expiry.h"
#include "kernel.h"
#include "list.h"
#include "member.h"
#include "names.h"

struct caller {
	void (*done)(int16_t error, const struct stored_groups *groups, void *context);
	void *context;

	STAILQ_ENTRY(caller) link;
};

STAILQ_HEAD(callers, caller);

static struct callers waiting = STAILQ_HEAD_INITIALIZER(waiting);
static struct background thread;

static struct {
	struct callers callers; /* empty unless the thread is at work */
	struct arena arena;
	struct map groups; /* struct stored_group, by the kernel's name */
	uid_t uid;
	int error;
} listing = { .callers = STAILQ_HEAD_INITIALIZER(listing.callers) };

static struct stored_group *get_group(const char *name)
{
	struct stored_group *group = map_get(&listing.groups, bytes_of(name));

	if (!group) {
		group = must(calloc(1, sizeof(*group)));
		map_put(&listing.groups, bytes_of(name), group);
	}
	return group;
}

static struct other_member *get_member(const char *group_name, uint64_t id, uint32_t pid)
{
	struct stored_group *group = get_group(group_name);
	struct bytes key = { (const char *)&id, sizeof(id) };
	struct other_member *member = map_get(&group->other_members, key);

	if (!member) {
		member = must(malloc(sizeof(*member)));
		*member = (struct other_member){ .id = id, .pid = pid };
		map_put(&group->other_members, key, member);
		group->has_other_members = true;
	}
	return member;
}

static void free_member(void *value)
{
	struct other_member *member = value;

	free(member->partitions);
	free(member);
}

static void free_group(void *value)
{
	struct stored_group *group = value;

	map_clear(&group->other_members, free_member);
	free(group->topics);
	free(group);
}

static void add_owner(const struct weir_group_status *status)
{
	struct other_member *member = get_member(status->name, status->member, status->pid);

	*APPEND(member->partitions, member->partition_count) = (struct owned_partition){
		arena_copy(&listing.arena, bytes_of(status->topic)), (int32_t)status->partition
	};
}

static int add_offset(const struct weir_group_status *status, void *context)
{
	struct stored_group *group;

	if (status->uid == listing.uid && status->member && status->pid != (uint32_t)getpid())
		add_owner(status);
	if (status->uid != listing.uid || status->offset == WEIR_NO_OFFSET)
		return 0;
	group = get_group(status->name);
	/* A topic's partitions come together. */
	if (!group->topic_count || !bytes_are(group->topics[group->topic_count - 1], status->topic))
		*APPEND(group->topics, group->topic_count) = arena_copy(&listing.arena,
									bytes_of(status->topic));
	return 0;
}

static int add_member(const struct weir_member_status *status, void *context)
{
	if (status->uid == listing.uid && status->pid != (uint32_t)getpid())
		get_member(status->group, status->id, status->pid);
	return 0;
}

static int check_attached(struct weir_admin *admin)
{
	return store_is_running(admin) ? 0 : -ESHUTDOWN;
}

/* A store that is stopping or starting would seem to lack groups. */
static void ask_kernel(void *context)
{
	struct weir_admin *admin;
	int error = weir_admin_open(&admin) ?: check_attached(admin);

	listing.uid = geteuid();
	error = error ?: weir_admin_groups(admin, add_offset, NULL);
	error = error ?: weir_admin_members(admin, add_member, NULL);
	listing.error = error ?: check_attached(admin);
	weir_admin_close(admin);
}

/* For arrays of struct bytes, and of structs that start with one. */
static int compare_bytes(const void *a, const void *b)
{
	return bytes_compare(*(const struct bytes *)a, *(const struct bytes *)b);
}

static struct stored_groups sort_groups(void)
{
	struct stored_groups groups = {
		arena_alloc(&listing.arena, listing.groups.count * sizeof(*groups.items)), 0
	};

	state_refresh();
	map_for_each(entry, &listing.groups) {
		struct stored_group *group = entry->value;

		group->id = group_id_of(&listing.arena, entry->key.data);
		if (!group->id.data)
			group->id = arena_copy(&listing.arena, expiry_group_id(entry->key.data));
		if (group->topic_count)
			qsort(group->topics, group->topic_count, sizeof(*group->topics),
			      compare_bytes);
		if (group->id.data)
			groups.items[groups.count++] = *group;
	}
	qsort(groups.items, groups.count, sizeof(*groups.items), compare_bytes);
	return groups;
}

static void start_listing(void);

static void answer(void *context)
{
	struct stored_groups groups = listing.error ? (struct stored_groups){} : sort_groups();
	struct caller *caller;

	if (listing.error)
		note_limited("cannot list groups: %s", weir_strerror(listing.error));
	/* A caller stays on the list during its call, so that the call cannot start a listing. */
	while ((caller = STAILQ_FIRST(&listing.callers))) {
		caller->done(listing.error ? KAFKA_COORDINATOR_NOT_AVAILABLE : KAFKA_NONE, &groups,
			     caller->context);
		STAILQ_REMOVE_HEAD(&listing.callers, link);
		free(caller);
	}
	map_clear(&listing.groups, free_group);
	arena_free(&listing.arena);
	start_listing();
}

static void start_listing(void)
{
	if (!STAILQ_EMPTY(&listing.callers) || STAILQ_EMPTY(&waiting))
		return;
	STAILQ_CONCAT(&listing.callers, &waiting);
	background_run(&thread, ask_kernel, answer, NULL);
}

void offsets_list(void (*done)(int16_t error, const struct stored_groups *groups, void *context),
		  void *context)
{
	struct caller *caller = must(malloc(sizeof(*caller)));

	*caller = (struct caller){ .done = done, .context = context };
	STAILQ_INSERT_TAIL(&waiting, caller, link);
	start_listing();
}

const struct stored_group *stored_group_find(const struct stored_groups *groups,
					     struct bytes group_id)
{
	return groups->count ? bsearch(&group_id, groups->items, groups->count,
				       sizeof(*groups->items), compare_bytes) :
			       NULL;
}

struct deletion {
	struct change_request request;
	struct arena arena;
	int16_t error;
	void (*done)(int16_t error, void *context);
	void *context;
};

static void finish_deletion(void *context)
{
	struct deletion *deletion = context;

	/* A topic that was deleted meanwhile took its offsets with it. */
	if (deletion->error == KAFKA_UNKNOWN_TOPIC_OR_PARTITION && !state_refresh())
		deletion->error = KAFKA_NONE;
	if (deletion->done)
		deletion->done(deletion->error, deletion->context);
	arena_free(&deletion->arena);
	free(deletion->request.changes);
	free(deletion);
}

static void add_topic(struct deletion *deletion, const struct topic *topic)
{
	struct change_request *request = &deletion->request;
	struct bytes name = arena_copy(&deletion->arena, bytes_of(topic->name));

	request->changes = must(reallocarray(request->changes, request->count + topic->partitions,
					     sizeof(*request->changes)));
	for (uint32_t i = 0; i < topic->partitions; i++)
		request->changes[request->count++] = (struct offset_change){
			.topic = name, .partition = (int32_t)i, .error = &deletion->error
		};
}

void forget_group(const struct stored_group *group, enum change_type type,
		  void (*done)(int16_t error, void *context), void *context)
{
	bool is_used = group->has_other_members || group_has_joined(group_name_of(group->id).text);
	struct deletion *deletion = must(calloc(1, sizeof(*deletion)));

	deletion->request = (struct change_request){
		.type = type,
		.group_id = arena_copy(&deletion->arena, group->id),
		.done = finish_deletion,
		.context = deletion,
	};
	deletion->error = is_used ? KAFKA_NON_EMPTY_GROUP : KAFKA_NONE;
	deletion->done = done;
	deletion->context = context;
	for (size_t i = 0; i < group->topic_count && !is_used; i++) {
		struct topic *topic;
		int error = topic_find(group->topics[i], TOPIC_READ, &topic);

		if (error)
			deletion->error = topic_error_for_coordinator(error);
		else
			add_topic(deletion, topic);
	}
	offsets_change(&deletion->request);
}

void offsets_delete_group(const struct stored_group *group,
			  void (*done)(int16_t error, void *context), void *context)
{
	forget_group(group, CHANGE_FORGET, done, context);
}
