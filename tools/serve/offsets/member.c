// SPDX-License-Identifier: MIT
/*
 * The kernel membership of a group that has Kafka members.
 *
 * One coordinator with no topic keeps other members out. Another for each subscribed topic shows in
 * "weir groups", holds the ring, and makes "weir reset" refuse.
 */
#include "../base/log.h"
#include "../base/map.h"
#include "../wire/errors.h"
#include "expiry.h"
#include "kernel.h"
#include "member.h"
#include "names.h"
#include "offsets.h"

struct subscription {
	struct topic_watch watch; /* first, so that a watch is its subscription */
	int coordinator; /* -1 once its topic has gone */
	bool marked;
};

struct membership {
	int coordinator;
	struct map subscriptions; /* by topic name */
};

/* By the kernel's name. */
static struct map memberships;

static void lose_topic(struct topic_watch *watch, struct topic *topic)
{
	struct subscription *subscription = (struct subscription *)watch;

	close(subscription->coordinator);
	subscription->coordinator = -1;
}

static int get_coordinator(struct topic_watch *watch)
{
	return ((struct subscription *)watch)->coordinator;
}

static void free_subscription(void *value)
{
	struct subscription *subscription = value;

	topic_unwatch(&subscription->watch);
	if (subscription->coordinator >= 0)
		close(subscription->coordinator);
	free(subscription);
}

/* A new subscription is marked. */
static int subscribe(struct membership *membership, const char *group, struct topic *topic)
{
	struct subscription *subscription = map_get(&membership->subscriptions,
						    bytes_of(topic->name));
	int coordinator;

	if (subscription && subscription->coordinator >= 0)
		return 0;
	coordinator = kernel_coordinate(group, topic);
	if (coordinator < 0)
		return coordinator;
	if (!subscription) {
		subscription = must(calloc(1, sizeof(*subscription)));
		subscription->watch.on_gone = lose_topic;
		subscription->watch.get_handle = get_coordinator;
		subscription->marked = true;
		map_put(&membership->subscriptions, bytes_of(topic->name), subscription);
	}
	subscription->coordinator = coordinator;
	topic_watch(topic, &subscription->watch);
	return 0;
}

/* End the subscriptions that have a mark, or those that have none, and clear the marks. */
static void end_subscriptions(struct membership *membership, bool ends_marked, bool ends_unmarked)
{
	map_for_each(entry, &membership->subscriptions) {
		struct subscription *subscription = entry->value;

		if (subscription->marked ? ends_marked : ends_unmarked)
			free_subscription(map_remove(&membership->subscriptions, entry->key));
		else
			subscription->marked = false;
	}
}

static void leave(const char *group)
{
	struct membership *membership = map_remove(&memberships, bytes_of(group));

	map_clear(&membership->subscriptions, free_subscription);
	close(membership->coordinator);
	free(membership);
}

static int16_t join_error(int error)
{
	switch (error) {
	case 0:
		return KAFKA_NONE;
	case -EPROTOTYPE:
	case -ENOMSG:
		return KAFKA_INCONSISTENT_GROUP_PROTOCOL;
	case -ECONNREFUSED:
		return KAFKA_GROUP_AUTHORIZATION_FAILED;
	case -EDQUOT:
		return KAFKA_GROUP_MAX_SIZE_REACHED;
	default:
		return KAFKA_COORDINATOR_NOT_AVAILABLE;
	}
}

int16_t offsets_join(struct bytes group_id, const struct bytes *topics, size_t count)
{
	struct group_name name = group_name_of(group_id);
	struct membership *membership = map_get(&memberships, bytes_of(name.text));
	bool is_new = !membership;
	int error = 0;

	if (is_new) {
		int coordinator = kernel_coordinate(name.text, NULL);

		if (coordinator < 0)
			return join_error(coordinator);
		membership = must(calloc(1, sizeof(*membership)));
		membership->coordinator = coordinator;
		map_put(&memberships, bytes_of(name.text), membership);
	}
	for (size_t i = 0; i < count && !error; i++) {
		struct topic *topic;

		if (!topic_find(topics[i], TOPIC_READ, &topic))
			error = subscribe(membership, name.text, topic);
	}
	end_subscriptions(membership, error, false);
	if (error && is_new)
		leave(name.text);
	return join_error(error);
}

void offsets_keep_topics(struct bytes group_id, const struct bytes *topics, size_t count)
{
	struct membership *membership = map_get(&memberships,
						bytes_of(group_name_of(group_id).text));

	if (!membership)
		return;
	for (size_t i = 0; i < count; i++) {
		struct subscription *subscription = map_get(&membership->subscriptions, topics[i]);

		if (subscription)
			subscription->marked = true;
	}
	end_subscriptions(membership, false, true);
}

void offsets_leave(struct bytes group_id)
{
	struct group_name name = group_name_of(group_id);

	if (!group_has_joined(name.text))
		return;
	leave(name.text);
	if (expiry_is_set(name.text))
		expiry_postpone(group_id, 0, NULL, NULL);
}

bool group_has_joined(const char *group)
{
	return map_get(&memberships, bytes_of(group));
}

void group_resubscribe(const char *group, struct topic *topic)
{
	struct membership *membership = map_get(&memberships, bytes_of(group));

	if (membership && map_get(&membership->subscriptions, bytes_of(topic->name)))
		subscribe(membership, group, topic);
}
