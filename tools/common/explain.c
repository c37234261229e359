// SPDX-License-Identifier: MIT
/* Errors turned into advice. */
#include <ctype.h>
#include <dirent.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "broken.h"
#include "explain.h"
#include "system.h"

#define LOAD_ADVICE "the weir module is not loaded; load it with 'sudo modprobe weir'"
#define START_ADVICE "attach it with 'sudo weir start'"

/* The Levenshtein distance, ignoring case. @b is at most NAME_MAX long. */
static size_t edit_distance(const char *a, const char *b)
{
	size_t length = strlen(b), row[NAME_MAX + 1];

	for (size_t j = 0; j <= length; j++)
		row[j] = j;
	for (; *a; a++) {
		size_t diagonal = row[0]++;

		for (size_t j = 1; j <= length; j++) {
			bool differs = tolower((unsigned char)*a) !=
				       tolower((unsigned char)b[j - 1]);
			size_t cost = MIN(diagonal + differs, MIN(row[j], row[j - 1]) + 1);

			diagonal = row[j];
			row[j] = cost;
		}
	}
	return row[length];
}

bool is_closer(const char *typed, const char *candidate, size_t *best)
{
	size_t length = strlen(typed), distance, allowed;

	if (strlen(candidate) > NAME_MAX)
		return false;
	allowed = length < 4 ? length / 2 : 2 + length / 10;
	distance = edit_distance(typed, candidate);
	if (distance > allowed || allowed - distance < *best)
		return false;
	*best = allowed - distance + 1;
	return true;
}

bool module_is_loaded(void)
{
	/* With no sysfs, as in some containers, assume that the module is loaded. */
	return !access("/sys/module/weir", F_OK) || access("/sys/module", F_OK);
}

static int explain_missing(const char *topic)
{
	char likely[NAME_MAX + 1] = "";
	const struct dirent *entry;
	size_t best = 0, nodes = 0;
	DIR *directory;

	if (explain_broken(topic))
		return EXIT_FAILURE;
	directory = opendir(NODE_DIRECTORY);
	while (directory && (entry = readdir(directory))) {
		if (entry->d_type != DT_CHR || !strcmp(entry->d_name, topic))
			continue;
		nodes++;
		if (is_closer(topic, entry->d_name, &best))
			snprintf(likely, sizeof(likely), "%s", entry->d_name);
	}
	if (directory)
		closedir(directory);

	if (likely[0])
		return fail("no such topic '%s'; did you mean '%s'?", topic, likely);
	return fail("no such topic '%s'; make it with 'weir create %s', or %s", topic, topic,
		    nodes ? "see 'weir list'" : "if the store is stopped, run 'weir start'");
}

static int explain_denied(const char *topic, const char *path, const char *action)
{
	struct stat node;
	char *owner;

	if (stat(path, &node))
		return fail("cannot %s '%s': permission denied for %s", action, topic, path);
	owner = owner_name(node.st_uid, node.st_gid);
	note("cannot %s '%s': permission denied: %s belongs to %s with mode %04o; %s", action,
	     topic, path, owner, node.st_mode & 07777, "root can change that with 'weir alter'");
	free(owner);
	return EXIT_FAILURE;
}

static int ignore_status(const struct weir_topic_status *status, void *context)
{
	(void)status;
	(void)context;
	return 0;
}

/* Without its node, only root may look at a topic, but the refusal still shows that it exists. */
static bool topic_exists(const char *topic)
{
	struct weir_admin *admin;
	int error;

	if (strchr(topic, '/') || weir_admin_open(&admin))
		return false;
	error = weir_admin_topics(admin, topic, ignore_status, NULL);
	weir_admin_close(admin);
	return !error || error == -EACCES;
}

bool explain_lost_node(const char *topic)
{
	char *path = node_path(topic);
	struct stat node;
	bool exists = !stat(path, &node);
	bool lost = (exists ? !S_ISCHR(node.st_mode) : errno == ENOENT) && topic_exists(topic);

	if (lost)
		note("'%s' exists, but %s %s; on the host, 'sudo weir alter %s --restore-node' %s",
		     topic, path,
		     exists ? "is a stray file in its node's place, such as logrotate leaves" :
			      "is missing: its node was renamed or removed, or is not in this /dev",
		     topic, "puts the node back");
	free(path);
	return lost;
}

static void explain_node_error(const char *topic, int error, const char *action)
{
	char *path = node_path(topic);
	struct stat node;
	bool exists = !stat(path, &node);

	if (!module_is_loaded())
		note(LOAD_ADVICE);
	else if (exists && !S_ISCHR(node.st_mode))
		note("%s is not a topic but a stray file; move it away, then 'weir create' the topic",
		     path);
	else if (error == -ENOENT && !strchr(topic, '/'))
		explain_missing(topic);
	else if (error == -ENOENT)
		note("there is no node %s", path);
	else if (error == -EACCES)
		explain_denied(topic, path, action);
	else if (error == -ENOTTY)
		note("%s is not a weir topic", path);
	else if (error == -ENXIO || error == -ENODEV)
		note("cannot %s '%s': the topic behind %s is deleted or stopped", action, topic,
		     path);
	else if (error == -ESHUTDOWN)
		note("cannot %s '%s': the store is stopped; " START_ADVICE, action, topic);
	else
		note("cannot %s '%s': %s", action, topic, weir_strerror(error));
	free(path);
}

int explain_node(const char *topic, int error, const char *action)
{
	if (!explain_lost_node(topic))
		explain_node_error(topic, error, action);
	return EXIT_FAILURE;
}

int explain_partition(const char *topic, uint32_t partition, uint32_t partitions)
{
	return fail("'%s' has no partition %u; its last is %u", topic, partition, partitions - 1);
}

int explain_not_compacted(const char *topic, const char *action)
{
	return fail("cannot %s '%s': it is not a compacted topic; see --compact in weir-create(1)",
		    action, topic);
}

static bool store_is_detached(struct weir_admin *admin)
{
	const struct weir_store_status *store;

	return !weir_admin_store(admin, &store) && !store->attached;
}

int explain_admin(struct weir_admin *admin, const char *topic, int error, const char *action)
{
	if (error == -ENOPKG)
		return fail(LOAD_ADVICE);
	if (error == -EPERM && geteuid() && topic)
		return fail("cannot %s '%s': permission denied: %s", action, topic,
			    weir_admin_error(admin));
	if (error == -EPERM && geteuid())
		return fail("permission denied: only root may %s; try sudo", action);
	if (error == -ENOMEDIUM || (topic && error == -ENOENT && store_is_detached(admin)))
		return fail("the store is not attached; " START_ADVICE);
	if (!topic)
		return fail("cannot %s: %s", action, weir_admin_error(admin));
	if (error == -ENOENT)
		return explain_missing(topic);
	if (error == -EACCES)
		return explain_node(topic, error, action);
	if (error == -EEXIST && explain_lost_node(topic))
		return EXIT_FAILURE;
	if (error == -ENOTEMPTY)
		return fail("cannot %s '%s': %s; --discard allows that", action, topic,
			    weir_admin_error(admin));
	return fail("cannot %s '%s': %s", action, topic, weir_admin_error(admin));
}

struct weir_admin *connect_admin(void)
{
	struct weir_admin *admin;
	int error = weir_admin_open(&admin);

	if (!error)
		return admin;
	if (error != -ENOPKG)
		note("cannot open a netlink socket: %s", strerror(-error));
	else if (access("/sys/module/weir", F_OK))
		note(LOAD_ADVICE);
	else
		note("topics are managed from the host's network namespace; run this there");
	exit(EXIT_FAILURE);
}
