// SPDX-License-Identifier: MIT
/* Globs are matched against /dev/weir, so that reading never needs netlink. */
#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "broken.h"
#include "explain.h"
#include "group.h"
#include "sources.h"
#include "system.h"

#define SCAN_INTERVAL_NS (500 * NS_PER_MS)

static bool is_glob(const char *pattern)
{
	return strpbrk(pattern, "*?[") && !strchr(pattern, '/');
}

static bool is_known(const struct sources *sources, dev_t device)
{
	for (size_t i = 0; i < sources->count; i++)
		if (sources->all[i].device == device)
			return true;
	return false;
}

/* Returns the topic's number in the consumer. */
static int join(struct sources *sources, int fd)
{
	struct weir_consumer_options options = sources->options;

	/* Open at the end, and seek afterwards: the offset may be beyond some partitions. */
	if (options.whence == WEIR_SEEK_OFFSET && !options.group) {
		options.whence = WEIR_SEEK_LATEST;
		options.from = 0;
	}
	if (sources->consumer)
		return weir_consumer_join_fd(sources->consumer, fd);
	return weir_consumer_open_fd(&sources->consumer, fd, &options);
}

static bool reads_one_partition(const struct sources *sources)
{
	return sources->options.flags & WEIR_CONSUMER_ONE_PARTITION;
}

/* A partition that has not reached the offset stays at its end. -ERANGE if none has. */
static int seek_to_offset(struct sources *sources, int number, uint32_t partitions)
{
	uint32_t first = reads_one_partition(sources) ? sources->options.partition : 0;
	uint32_t end = reads_one_partition(sources) ? first + 1 : partitions;
	int result = -ERANGE;

	for (uint32_t partition = first; partition < end; partition++) {
		int error = weir_consumer_seek(sources->consumer, number, partition,
					       WEIR_SEEK_OFFSET, sources->options.from);

		if (!error)
			result = 0;
		else if (error != -ERANGE)
			return error;
	}
	return result;
}

static int seek_to_start(struct sources *sources, const struct source *source, uint32_t partitions)
{
	const struct weir_consumer_options *options = &sources->options;
	int error = 0;

	/* A member has no partition yet. The library positions each one as it is assigned. */
	if (options->group)
		return EXIT_SUCCESS;
	/* A topic that appears during --follow is read from its start, whatever --from said. */
	if (sources->next_scan && options->whence != WEIR_SEEK_TIME)
		error = weir_consumer_seek(sources->consumer, source->number,
					   reads_one_partition(sources) ? options->partition :
									  WEIR_ALL_PARTITIONS,
					   WEIR_SEEK_EARLIEST, 0);
	else if (options->whence == WEIR_SEEK_OFFSET)
		error = seek_to_offset(sources, source->number, partitions);

	if (error != -ERANGE)
		return error ? explain_node(source->name, error, "consume") : EXIT_SUCCESS;
	note("offset %" PRIu64 " is past the end of '%s'; 'weir describe' shows its offsets",
	     options->from, source->name);
	return source->named ? EXIT_FAILURE : EXIT_SUCCESS;
}

/*
 * A topic that cannot be read fails the run if it was named, and only warns if a glob matched it.
 */
static int start_reading(struct sources *sources, struct source *source)
{
	int fd = open(source->path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
	int unavailable = source->named ? EXIT_FAILURE : EXIT_SUCCESS;
	struct weir_topic_info info = { 0 };
	int result = fd < 0 || ioctl(fd, WEIR_IOC_INFO, &info) ? -errno : 0;
	bool has_partition = sources->options.partition < info.partitions;

	if (!result && has_partition)
		result = join(sources, fd);
	if (fd >= 0)
		close(fd);
	/* A node shows a moment before its topic opens, so the next scan tries again. */
	if (result == -ENODEV && !source->named) {
		free(source->name);
		free(source->path);
		sources->count--;
		return EXIT_SUCCESS;
	}
	if (result == -EACCES && sources->quiet && !source->named)
		return EXIT_SUCCESS;
	if (result < 0) {
		explain_join(source->name, sources->options.group, result, "consume");
		return has_partition ? EXIT_FAILURE : unavailable;
	}
	if (!has_partition) {
		explain_partition(source->name, sources->options.partition, info.partitions);
		return unavailable;
	}

	free(source->name);
	source->name = must(strdup(info.name));
	source->number = result;
	sources->names[result] = source->name;
	sources->live++;
	return seek_to_start(sources, source, info.partitions);
}

static bool is_read(const struct sources *sources, const char *topic)
{
	for (size_t i = 0; i < sources->count; i++)
		if (sources->all[i].number >= 0 && !strcmp(sources->all[i].name, topic))
			return true;
	return false;
}

/* A glob matches @name, which has no node. Its topic may still be read through a renamed one. */
static void pass_over(struct sources *sources, const char *name, bool is_stray)
{
	for (size_t i = 0; i < sources->missed_count; i++)
		if (!strcmp(sources->missed[i], name))
			return;
	*APPEND(sources->missed, sources->missed_count) = must(strdup(name));
	if (explain_broken(name) || explain_lost_node(name))
		sources->incomplete |= !is_read(sources, name);
	else if (is_stray)
		note("passing over %s/%s, which is a stray file and no topic", NODE_DIRECTORY,
		     name);
}

struct search {
	struct sources *sources;
	const char *glob;
};

static int check_node(const struct weir_topic_status *status, void *context)
{
	const struct search *search = context;
	char *path = node_path(status->name);

	if (!fnmatch(search->glob, status->name, 0) && access(path, F_OK) && errno == ENOENT)
		pass_over(search->sources, status->name, false);
	free(path);
	return 0;
}

/* Only netlink knows of topics that have nothing in /dev/weir. */
static void find_absent(struct sources *sources, const char *glob)
{
	struct broken_topics broken;
	struct weir_admin *admin;

	if (weir_admin_open(&admin))
		return;
	weir_admin_topics(admin, NULL, check_node, &(struct search){ sources, glob });
	broken = broken_topics(admin);
	weir_admin_close(admin);
	for (size_t i = 0; i < broken.count; i++)
		if (!fnmatch(glob, broken.all[i].name, 0))
			pass_over(sources, broken.all[i].name, false);
	free(broken.all);
}

static int add_source(struct sources *sources, const char *topic, bool named)
{
	struct source source = { .path = node_path(topic), .number = -1, .named = named };
	struct stat node;
	int error = stat(source.path, &node) ? -errno : 0;

	if (!error && !S_ISCHR(node.st_mode))
		error = -ENOTTY;
	if (error || is_known(sources, node.st_rdev)) {
		free(source.path);
		return error && named ? explain_node(topic, error, "consume") : EXIT_SUCCESS;
	}
	source.name = must(strdup(topic));
	source.device = node.st_rdev;
	*APPEND(sources->all, sources->count) = source;
	return start_reading(sources, &sources->all[sources->count - 1]);
}

static bool matches_glob(const struct sources *sources, const char *glob, const char *name)
{
	if (sources->logs_only && !strstr(glob, INTERNAL_TOPIC_MARK) &&
	    strstr(name, INTERNAL_TOPIC_MARK))
		return false;
	return !fnmatch(glob, name, 0) && !(sources->except && !strcmp(name, sources->except));
}

static int add_matches(struct sources *sources, const char *glob)
{
	int status = EXIT_SUCCESS, matches = 0;
	struct dirent **entries = NULL;
	int count = scandir(NODE_DIRECTORY, &entries, NULL, alphasort);

	for (int i = 0; i < count; i++) {
		if (!status && entries[i]->d_type != DT_DIR &&
		    matches_glob(sources, glob, entries[i]->d_name)) {
			status = add_source(sources, entries[i]->d_name, false);
			matches++;
		}
	}
	for (int i = 0; i < count; i++) {
		if (entries[i]->d_type == DT_REG && !fnmatch(glob, entries[i]->d_name, 0))
			pass_over(sources, entries[i]->d_name, true);
		free(entries[i]);
	}
	free(entries);
	if (!sources->next_scan)
		find_absent(sources, glob);

	if (matches || sources->next_scan)
		return status;
	if (!module_is_loaded())
		return explain_node(glob, -ENOENT, "consume");
	if (!sources->follow)
		return fail("no topic matches '%s'; see 'weir list'", glob);
	if (!sources->quiet)
		note("no topic matches '%s' yet; waiting for one", glob);
	return EXIT_SUCCESS;
}

int sources_open(struct sources *sources)
{
	bool has_glob = false;

	/* Names go first, so that a glob cannot make a named topic optional. */
	for (char **pattern = sources->patterns; *pattern; pattern++) {
		if (is_glob(*pattern))
			has_glob = true;
		else if (add_source(sources, *pattern, true))
			return EXIT_FAILURE;
	}
	for (char **pattern = sources->patterns; *pattern; pattern++)
		if (is_glob(*pattern) && add_matches(sources, *pattern))
			return EXIT_FAILURE;

	if (has_glob && sources->follow)
		sources->next_scan = steady_time() + SCAN_INTERVAL_NS;
	else if (!sources->live)
		return fail("none of the topics that match can be read");
	return EXIT_SUCCESS;
}

int sources_rescan(struct sources *sources)
{
	if (!sources->next_scan || steady_time() < sources->next_scan)
		return EXIT_SUCCESS;
	for (char **pattern = sources->patterns; *pattern; pattern++)
		if (is_glob(*pattern) && add_matches(sources, *pattern))
			return EXIT_FAILURE;
	sources->next_scan = steady_time() + SCAN_INTERVAL_NS;
	return EXIT_SUCCESS;
}

int sources_drop_deleted(struct sources *sources)
{
	int status = EXIT_SUCCESS;

	for (size_t i = 0; i < sources->count; i++) {
		struct source *source = &sources->all[i];
		uint64_t offset;

		if (source->number < 0 ||
		    weir_consumer_position(sources->consumer, source->number,
					   sources->options.partition, &offset) != -ENODEV)
			continue;
		note("'%s' was deleted", source->name);
		source->number = -1;
		sources->live--;
		if (source->named)
			status = EXIT_FAILURE;
	}
	if (!sources->live) {
		weir_consumer_close(sources->consumer);
		sources->consumer = NULL;
	}
	return status;
}

static bool has_backlog(struct weir_consumer *consumer, uint32_t topic)
{
	uint32_t partitions = weir_consumer_topic(consumer, topic)->partitions;
	uint64_t position, end;

	for (uint32_t i = 0; i < partitions; i++)
		if (!weir_consumer_position(consumer, topic, i, &position) &&
		    !weir_consumer_find(consumer, topic, i, WEIR_SEEK_LATEST, 0, &end) &&
		    position < end)
			return true;
	return false;
}

bool sources_have_backlog(const struct sources *sources)
{
	for (size_t i = 0; i < sources->count; i++)
		if (sources->all[i].number >= 0 &&
		    has_backlog(sources->consumer, sources->all[i].number))
			return true;
	return false;
}

int sources_close(struct sources *sources)
{
	int status = sources->incomplete && sources->options.group ? EXIT_FAILURE : EXIT_SUCCESS;

	if (sources->consumer)
		weir_consumer_close(sources->consumer);
	for (size_t i = 0; i < sources->count; i++) {
		free(sources->all[i].name);
		free(sources->all[i].path);
	}
	free(sources->all);
	while (sources->missed_count)
		free(sources->missed[--sources->missed_count]);
	free(sources->missed);
	memset(&sources->consumer, 0, sizeof(*sources) - offsetof(struct sources, consumer));
	return status;
}
