// SPDX-License-Identifier: MIT
/* Offsets that commit with a transaction. They are stored as any others are: see stored.c. */
#include "../base/log.h"
#include "../wire/errors.h"
#include "claim.h"
#include "expiry.h"
#include "kernel.h"
#include "member.h"
#include "names.h"
#include "stored.h"
#include "unstable.h"

int16_t claim_check(struct bytes group_id, struct topic *topic)
{
	struct group_name group = group_name_of(group_id);
	int coordinator;

	if (topic->flags & WEIR_TOPIC_MEMORY) {
		note_limited("a transaction cannot commit offsets in %s, which is in memory",
			     topic->name);
		return KAFKA_TOPIC_AUTHORIZATION_FAILED;
	}
	coordinator = kernel_coordinate(group.text, topic);
	if (coordinator < 0)
		return change_error(coordinator, CHANGE_COMMIT);
	close(coordinator);
	group_resubscribe(group.text, topic);
	/* This is put ahead of the offsets, so it is synced before they are acknowledged. */
	if (expiry_is_set(group.text) || group.is_digest)
		expiry_postpone(group_id, 0, NULL, NULL);
	return KAFKA_NONE;
}

int16_t claim_find_topic(struct bytes name, uint64_t id, struct topic **topic)
{
	int error = topic_find(name, TOPIC_READ, topic);

	if (error || (*topic)->id != id)
		*topic = NULL;
	if (error == KAFKA_UNKNOWN_TOPIC_OR_PARTITION && topic_is_absent(&(struct absence){}, name))
		return KAFKA_NONE;
	return (int16_t)error;
}

static int get_coordinator(struct claims *claims, const char *group, const struct topic *topic)
{
	int *fd = map_get(&claims->coordinators, offset_key(group, topic->id, 0));

	if (!fd) {
		fd = arena_alloc(claims->arena, sizeof(*fd));
		*fd = kernel_coordinate(group, topic);
		map_put(&claims->coordinators, offset_key(group, topic->id, 0), fd);
	}
	return *fd;
}

int16_t claims_add(struct claims *claims, struct bytes group_id, const struct topic *topic,
		   uint32_t partition, struct commit commit)
{
	struct group_name group = group_name_of(group_id);
	int coordinator = get_coordinator(claims, group.text, topic);
	struct stored_commit stored;
	struct weir_committed old;
	int error;

	error = coordinator < 0 ? coordinator :
				  kernel_committed(group.text, topic, partition, &old);
	if (error)
		return change_error(error, CHANGE_COMMIT);
	stored = stored_prepare(claims->arena, topic, &old, commit);
	if (stored.value.data)
		state_commit_put(&claims->commit, STATE_COMMIT, stored.key, stored.value);
	*APPEND(claims->commit.offsets, claims->commit.offset_count) =
		(struct coordinated_offset){ coordinator, partition, stored.offset, stored.tag };
	return KAFKA_NONE;
}

static void close_coordinator(void *fd)
{
	if (*(int *)fd >= 0)
		close(*(int *)fd);
}

void claims_free(struct claims *claims)
{
	map_clear(&claims->coordinators, close_coordinator);
	state_commit_free(&claims->commit);
}
