// SPDX-License-Identifier: MIT
/* The kernel's calls about a group, by topic. */
#include <fcntl.h>

#include <weir/format.h>

#include "../../common/system.h"
#include "../base/log.h"
#include "../base/loop.h"
#include "kernel.h"

/* Requests go topic by topic, so the last node stays open until the return to the loop. */
static struct {
	struct event *closer;
	uint64_t id;
	int fd;
} node = { .fd = -1 };

static void close_node(int fd, short what, void *context)
{
	if (node.fd >= 0)
		close(node.fd);
	node.fd = -1;
}

static int open_node(const struct topic *topic)
{
	char path[sizeof(NODE_DIRECTORY) + sizeof(topic->name) + 1];

	if (node.fd >= 0 && node.id == topic->id)
		return node.fd;
	close_node(-1, 0, NULL);
	node.closer = node.closer ?: must(evtimer_new(event_loop, close_node, NULL));
	event_active(node.closer, 0, 0);
	snprintf(path, sizeof(path), NODE_DIRECTORY "/%s", topic->name);
	node.id = topic->id;
	node.fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
	return node.fd < 0 ? -errno : node.fd;
}

static const char *refusal(int error)
{
	switch (error) {
	case -EPROTOTYPE:
		return "it has members that are not Kafka's, or is a queue; see 'weir groups'";
	case -EBUSY:
		return "another gateway has it";
	case -ECONNREFUSED:
		return "the topic is held for its owner's groups; root can declare this one with "
		       "'weir alter --hold-for'";
	case -EDQUOT:
		return "its user is at the module's user_groups or user_handles; "
		       "'weir groups --delete' removes a group";
	default:
		return weir_strerror(error);
	}
}

int kernel_coordinate(const char *group, const struct topic *topic)
{
	int result = topic ? open_node(topic) : -1;

	if (!topic || result >= 0)
		result = weir_coordinator_open(result, group);
	if (result < 0)
		note_limited("Kafka clients of uid %u cannot use the group '%s'%s%s: %s", geteuid(),
			     group, topic ? " in " : "", topic ? topic->name : "", refusal(result));
	return result;
}

int kernel_committed(const char *group, const struct topic *topic, uint32_t partition,
		     struct weir_committed *committed)
{
	int fd = open_node(topic);

	return fd < 0 ? fd : weir_group_committed(fd, group, partition, committed);
}

static int ignore_topic(const struct weir_topic_status *status, void *context)
{
	return 0;
}

/* With no name, any broken topic matches. */
static int match_broken(const struct weir_broken_status *status, void *name)
{
	return !name || !strcmp(status->name, name);
}

bool topic_is_absent(struct absence *absence, struct bytes name)
{
	struct weir_admin *admin = topic_admin();
	char text[WEIR_NAME_MAX + 1] = "";

	if (name.length > WEIR_NAME_MAX || memchr(name.data ?: "", '\0', name.length))
		return true;
	memcpy(text, name.data ?: "", name.length);
	if (!weir_name_valid(text, sizeof(text)))
		return true;
	if (!admin)
		return false;
	if (!absence->has_looked) {
		if (!store_is_running(admin))
			return false;
		*absence = (struct absence){ true, weir_admin_broken(admin, match_broken, NULL) };
	}
	if (absence->has_broken && weir_admin_broken(admin, match_broken, text))
		return false;
	/* Ask for the store last, since a stop may have begun meanwhile. */
	return weir_admin_topics(admin, text, ignore_topic, NULL) == -ENOENT &&
	       store_is_running(admin);
}
