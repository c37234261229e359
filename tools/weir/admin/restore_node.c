// SPDX-License-Identifier: GPL-2.0
/* Giving a topic its node back after something, such as logrotate(8), has moved or replaced it. */
#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "../../common/system.h"
#include "restore_node.h"
#include "status.h"

/* No topic can have such a name. */
#define ASIDE_TEMPLATE NODE_DIRECTORY "/stray~XXXXXX"

static bool is_node_of(int directory, const char *name, uint32_t topic_minor)
{
	struct stat node, control;

	return !fstatat(directory, name, &node, AT_SYMLINK_NOFOLLOW) && S_ISCHR(node.st_mode) &&
	       !stat("/dev/weir-control", &control) &&
	       node.st_rdev == makedev(major(control.st_rdev), topic_minor);
}

/* The path of the topic's node under any name, or NULL. The caller frees it. */
static char *find_node(uint32_t topic_minor)
{
	DIR *directory = opendir(NODE_DIRECTORY);
	const struct dirent *entry;
	char *path = NULL;

	if (!directory)
		return NULL;
	while (!path && (entry = readdir(directory)))
		if (is_node_of(dirfd(directory), entry->d_name, topic_minor))
			path = node_path(entry->d_name);
	closedir(directory);
	return path;
}

/* Rename a stray file and keep it, since it may hold lines that were meant for the topic. */
static int move_aside(const char *topic, const char *path)
{
	char aside[] = ASIDE_TEMPLATE;
	struct stat stray;
	int fd, error;

	if (lstat(path, &stray))
		return EXIT_SUCCESS;
	fd = mkstemp(aside);
	error = fd < 0 || rename(path, aside) ? errno : 0;
	if (fd >= 0)
		close(fd);
	if (fd >= 0 && error)
		unlink(aside);
	if (error)
		return fail("cannot move %s aside: %s", path, strerror(error));
	note("the stray file is now %s; have its writer reopen %s, then run 'weir produce %s %s' %s",
	     aside, path, topic, aside, "and remove it");
	return EXIT_SUCCESS;
}

int restore_node(struct weir_admin *admin, const char *name)
{
	char *path, *renamed;
	struct topic topic;
	int status;

	/* The alter that follows reports any error that is met here. */
	if (weir_admin_topics(admin, name, keep_topic, &topic) || !topic.status.no_node)
		return EXIT_SUCCESS;
	path = node_path(name);
	renamed = find_node(topic.status.minor);
	status = move_aside(name, path);
	/*
	 * Move the old node back. Beside a new one it would keep its permissions through every
	 * later change of access.
	 */
	if (!status && renamed && rename(renamed, path))
		status = fail("cannot move %s back: %s", renamed, strerror(errno));
	free(renamed);
	free(path);
	return status;
}
