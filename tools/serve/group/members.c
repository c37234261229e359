// SPDX-License-Identifier: MIT
/* Groups and their members in memory, and the limits on them. */
#include <sys/param.h>

#include "../base/counters.h"
#include "layouts.h"
#include "members.h"

/* A group or a member, with its timer and its entries in maps. */
#define OBJECT_BYTES 768
/* An entry in a map, besides its key. */
#define ENTRY_BYTES 128

struct offer {
	size_t members;
	size_t votes;
};

struct map groups;
static size_t total_bytes;

static void count_bytes(size_t *counted, size_t bytes)
{
	total_bytes += bytes - *counted;
	*counted = bytes;
}

/* @value may be *@field. */
static void set_bytes(struct bytes *field, struct bytes value)
{
	struct bytes copy = bytes_copy(value);

	bytes_free(field);
	*field = copy;
}

static void count_group(struct group *group)
{
	size_t bytes = OBJECT_BYTES + 2 * group->id.length + group->protocol_type.length +
		       group->protocol.length;

	map_for_each(entry, &group->topics)
		bytes += ENTRY_BYTES + entry->key.length;
	count_bytes(&group->bytes, bytes);
}

bool group_is_idle(const struct group *group)
{
	return group->state == GROUP_EMPTY && !group->pending.count && !group->writes;
}

void group_free(struct group *group)
{
	map_remove(&groups, group->id);
	count_bytes(&group->bytes, 0);
	map_clear(&group->topics, NULL);
	if (group->timer)
		event_free(group->timer);
	bytes_free(&group->id);
	bytes_free(&group->protocol_type);
	bytes_free(&group->protocol);
	free(group);
}

static bool has_room(size_t new_groups, size_t bytes)
{
	return groups.count + new_groups <= GROUPS_MAX && total_bytes + bytes <= GROUP_MEMORY_MAX;
}

/* Idle groups go oldest first. */
static bool make_room(const struct group *kept, size_t new_groups, size_t bytes)
{
	map_for_each(entry, &groups) {
		if (has_room(new_groups, bytes))
			break;
		if (entry->value != kept && group_is_idle(entry->value))
			group_free(entry->value);
	}
	return has_room(new_groups, bytes);
}

bool groups_have_room(struct group *group, size_t bytes)
{
	return !bytes || make_room(group, 0, bytes);
}

struct group *group_create(struct bytes id)
{
	struct group *group;

	if (!make_room(NULL, 1, OBJECT_BYTES + 2 * id.length))
		return NULL;
	group = must(calloc(1, sizeof(*group)));
	group->id = bytes_copy(id);
	map_put(&groups, id, group);
	count_group(group);
	return group;
}

void group_set_state(struct group *group, enum group_state state)
{
	counters->groups += (state != GROUP_EMPTY) - (group->state != GROUP_EMPTY);
	group->state = state;
}

void group_set_protocol(struct group *group, struct bytes type, struct bytes name)
{
	set_bytes(&group->protocol_type, type);
	set_bytes(&group->protocol, name);
	count_group(group);
}

void group_collect_topics(struct group *group)
{
	map_clear(&group->topics, NULL);
	group->knows_topics = true;
	map_for_each(entry, &group->members) {
		struct subscription subscription;
		struct arena arena = {};

		if (!subscription_decode(&arena, group->protocol_type,
					 member_metadata(entry->value), &subscription))
			group->knows_topics = false;
		for (size_t i = 0; i < subscription.topics.count; i++)
			map_put(&group->topics, subscription.topics.items[i], group);
		arena_free(&arena);
	}
	count_group(group);
}

int32_t group_rebalance_timeout(const struct group *group)
{
	int32_t longest = 0;

	map_for_each(entry, &group->members) {
		const struct member *member = entry->value;

		longest = MAX(longest, member->rebalance_timeout_ms);
	}
	return longest;
}

/* The first of @protocols that every member has, or NULL. */
static struct offer *find_common(const struct group *group, struct protocols protocols)
{
	for (size_t i = 0; i < protocols.count; i++) {
		struct offer *offer = map_get(&group->offers, protocols.items[i].name);

		if (offer && offer->members == group->members.count)
			return offer;
	}
	return NULL;
}

bool group_accepts(const struct group *group, struct bytes type, struct protocols protocols)
{
	if (group->state == GROUP_EMPTY)
		return type.length && protocols.count;
	return bytes_equal(type, group->protocol_type) && protocols.count &&
	       (!group->members.count || find_common(group, protocols));
}

/* group_accepts() has seen to it that the members have a protocol in common. */
struct bytes group_vote(struct group *group)
{
	struct bytes winner = {};
	size_t most = 0;

	map_for_each(entry, &group->members)
		find_common(group, ((struct member *)entry->value)->protocols)->votes++;
	map_for_each(entry, &group->offers) {
		struct offer *offer = entry->value;

		if (offer->votes > most) {
			most = offer->votes;
			winner = entry->key;
		}
		offer->votes = 0;
	}
	return winner;
}

/* A topic takes only a few bytes of metadata, but far more room and time in the group's map. */
size_t protocols_bytes(struct protocols protocols)
{
	size_t bytes = protocols.topics * ENTRY_BYTES;

	for (size_t i = 0; i < protocols.count; i++)
		bytes += 2 * (ENTRY_BYTES + protocols.items[i].name.length) +
			 protocols.items[i].metadata.length;
	return bytes;
}

static void count_member(struct member *member)
{
	count_bytes(&member->bytes,
		    OBJECT_BYTES + 2 * (member->id.length + member->instance_id.length) +
			    member->client_id.length + protocols_bytes(member->protocols) +
			    member->assignment.length);
}

int16_t member_find(const struct group *group, struct bytes id, struct bytes instance_id,
		    struct member **member)
{
	if (!group)
		return KAFKA_UNKNOWN_MEMBER_ID;
	*member = instance_id.data ? map_get(&group->instances, instance_id) :
				     map_get(&group->members, id);
	if (!*member)
		return KAFKA_UNKNOWN_MEMBER_ID;
	return bytes_equal((*member)->id, id) ? 0 : KAFKA_FENCED_INSTANCE_ID;
}

struct member *member_create(struct group *group, struct bytes id)
{
	struct member *member = must(malloc(sizeof(*member)));

	*member = (struct member){ .group = group, .id = bytes_copy(id), .is_pending = true };
	map_put(&group->pending, id, member);
	count_member(member);
	return member;
}

void member_admit(struct member *member, struct bytes instance_id, struct bytes client_id,
		  struct bytes client_host)
{
	struct group *group = member->group;

	member->is_pending = false;
	member->instance_id = bytes_copy(instance_id);
	member->client_id = bytes_copy(client_id);
	member->client_host = bytes_copy(client_host);
	map_remove(&group->pending, member->id);
	map_put(&group->members, member->id, member);
	if (instance_id.data)
		map_put(&group->instances, instance_id, member);
	if (!group->leader)
		group->leader = member;
	counters->members++;
	count_member(member);
}

void member_rename(struct member *member, struct bytes id)
{
	map_remove(&member->group->members, member->id);
	set_bytes(&member->id, id);
	map_put(&member->group->members, id, member);
	count_member(member);
}

static const struct join_protocol *find_protocol(struct protocols protocols, struct bytes name)
{
	for (size_t i = 0; i < protocols.count; i++) {
		if (bytes_equal(protocols.items[i].name, name))
			return &protocols.items[i];
	}
	return NULL;
}

/* A name that a member gives twice counts once. */
static bool is_repeated(struct protocols protocols, size_t i)
{
	return find_protocol(protocols, protocols.items[i].name) != &protocols.items[i];
}

static void drop_protocols(struct member *member)
{
	struct map *offers = &member->group->offers;

	for (size_t i = 0; i < member->protocols.count; i++) {
		struct join_protocol *protocol = &member->protocols.items[i];
		struct offer *offer = map_get(offers, protocol->name);

		if (!--offer->members)
			free(map_remove(offers, protocol->name));
		bytes_free(&protocol->name);
		bytes_free(&protocol->metadata);
	}
	free(member->protocols.items);
	member->protocols = (struct protocols){};
}

void member_set_protocols(struct member *member, struct protocols protocols)
{
	drop_protocols(member);
	member->protocols.topics = protocols.topics;
	for (size_t i = 0; i < protocols.count; i++) {
		const struct join_protocol *protocol = &protocols.items[i];
		struct offer *offer = map_get(&member->group->offers, protocol->name);

		if (is_repeated(protocols, i))
			continue;
		if (!offer) {
			offer = must(calloc(1, sizeof(*offer)));
			map_put(&member->group->offers, protocol->name, offer);
		}
		offer->members++;
		*APPEND(member->protocols.items, member->protocols.count) = (struct join_protocol){
			bytes_copy(protocol->name), bytes_copy(protocol->metadata)
		};
	}
	count_member(member);
}

bool member_has_protocols(const struct member *member, struct protocols protocols)
{
	size_t matched = 0;

	for (size_t i = 0; i < protocols.count; i++) {
		const struct join_protocol *own;

		if (is_repeated(protocols, i))
			continue;
		if (matched == member->protocols.count)
			return false;
		own = &member->protocols.items[matched++];
		if (!bytes_equal(own->name, protocols.items[i].name) ||
		    !bytes_equal(own->metadata, protocols.items[i].metadata))
			return false;
	}
	return matched == member->protocols.count;
}

void member_set_assignment(struct member *member, struct bytes assignment)
{
	set_bytes(&member->assignment, assignment);
	count_member(member);
}

struct bytes member_metadata(const struct member *member)
{
	const struct join_protocol *protocol = find_protocol(member->protocols,
							     member->group->protocol);

	return protocol ? protocol->metadata : (struct bytes){};
}

void member_free(struct member *member)
{
	struct group *group = member->group;

	map_remove(member->is_pending ? &group->pending : &group->members, member->id);
	if (member->instance_id.data)
		map_remove(&group->instances, member->instance_id);
	if (group->leader == member)
		group->leader = group->members.first ? group->members.first->value : NULL;
	if (member->session)
		event_free(member->session);
	counters->members -= !member->is_pending;
	count_bytes(&member->bytes, 0);
	drop_protocols(member);
	bytes_free(&member->id);
	bytes_free(&member->instance_id);
	bytes_free(&member->client_id);
	bytes_free(&member->client_host);
	bytes_free(&member->assignment);
	free(member);
}
