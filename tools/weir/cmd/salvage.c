// SPDX-License-Identifier: GPL-2.0
/* weir salvage */
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "../offline/meta_files.h"
#include "../offline/other_files.h"
#include "commands.h"

#define SIBLINGS_MAX 1000

struct salvage {
	struct catalog catalog;
	struct findings findings;
	char *path;
	int dir;
	bool *minor_taken;
	uint32_t next_minor;
	json_t *topics;
	uint64_t records;
	unsigned int left_out;
};

static int make_sibling(struct salvage *run)
{
	char input[PATH_MAX];

	if (!realpath(run->catalog.path, input))
		return fail("cannot find %s: %s", run->catalog.path, strerror(errno));
	run->path = must(malloc(strlen(input) + 32));
	for (int i = 1; i <= SIBLINGS_MAX; i++) {
		int length = sprintf(run->path, "%s.salvaged", input);

		if (i > 1)
			sprintf(run->path + length, "-%d", i);
		if (!mkdir(run->path, 0700)) {
			note("no OUTPUT was given, so the new store goes to %s", run->path);
			return EXIT_SUCCESS;
		}
		if (errno != EEXIST)
			break;
	}
	return fail("cannot make %s: %s; name an OUTPUT elsewhere", run->path, strerror(errno));
}

static bool same_file(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* Whether @path, or the directory in which it would be made, is @dir or lies below it. */
static bool lies_within(const char *path, int dir)
{
	char *copy = must(strdup(path)), *slash;
	struct stat target, here, below = {};
	bool within = false;
	int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);

	while ((slash = strrchr(copy, '/')) && slash > copy && !slash[1])
		*slash = '\0';
	if (slash)
		slash[1] = '\0';
	if (fd < 0)
		fd = open(slash ? copy : ".", O_PATH | O_DIRECTORY | O_CLOEXEC);
	free(copy);
	while (fd >= 0) {
		int parent = -1;

		if (!fstat(dir, &target) && !fstat(fd, &here) && !same_file(&here, &below)) {
			within |= same_file(&here, &target);
			below = here;
			parent = openat(fd, "..", O_PATH | O_DIRECTORY | O_CLOEXEC);
		}
		close(fd);
		fd = parent;
	}
	return within;
}

static bool is_empty(int dir)
{
	struct listing listing;
	bool empty = !list_directory(dir, &listing);

	for (int i = 0; i < listing.count; i++)
		empty &= !strcmp(listing.entries[i]->d_name, "lost+found");
	listing_free(&listing);
	return empty;
}

static int open_output(struct salvage *run, const char *path)
{
	if (path && lies_within(path, run->catalog.dir))
		return fail("%s lies within %s, which salvage never changes", path,
			    run->catalog.path);
	if (path && mkdir(path, 0700) && errno != EEXIST)
		return fail("cannot make %s: %s", path, strerror(errno));
	if (path)
		run->path = must(strdup(path));
	else if (make_sibling(run))
		return EXIT_FAILURE;
	run->dir = open(run->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (run->dir < 0)
		return fail("cannot open %s: %s", run->path, strerror(errno));
	if (!is_empty(run->dir))
		return fail("%s is not empty; name a new directory", run->path);
	return EXIT_SUCCESS;
}

static void note_minors(struct salvage *run)
{
	const struct catalog *catalog = &run->catalog;

	run->minor_taken = must(calloc(WEIR_MINOR_MAX + 1, sizeof(*run->minor_taken)));
	run->next_minor = MAX(catalog->disk ? weir_le32(catalog->disk->next_minor) : 0, 1);
	for (size_t i = 0; i < catalog->count; i++) {
		const struct weir_disk_topic *disk = catalog->topics[i].disk;

		if (!disk)
			continue;
		run->minor_taken[weir_le32(disk->minor)] = true;
		run->next_minor = MAX(run->next_minor, weir_le32(disk->minor) + 1);
	}
}

/* An old number is used again only once there is no new one. */
static uint32_t choose_minor(struct salvage *run, const struct stored_topic *topic)
{
	uint32_t minor = WEIR_MINOR_MAX;

	if (topic->state == TOPIC_SOUND)
		return weir_le32(topic->disk->minor);
	if (run->next_minor <= WEIR_MINOR_MAX)
		minor = run->next_minor++;
	while (minor > 1 && run->minor_taken[minor])
		minor--;
	run->minor_taken[minor] = true;
	return minor;
}

static void tell_topic(struct salvage *run, const struct stored_topic *topic, uint64_t records)
{
	run->records += records;
	if (run->findings.output == FINDINGS_JSON)
		json_push(run->topics, json_pack("{sssssIsb}", "name", topic->name, "directory",
						 topic->directory, "records", (json_int_t)records,
						 "settings_lost", !topic->disk));
	else
		printf("saved: '%s', records %" PRIu64 "%s\n", topic->name, records,
		       topic->disk ? "" : ", under a made-up name and settings");
}

static int write_topic(struct salvage *run, const struct log *log)
{
	const struct stored_topic *topic = log->topic;
	struct rewritten *partitions;
	uint64_t records = 0;
	int dir, error = 0;

	if (mkdirat(run->dir, topic->directory, 0700))
		return -errno;
	dir = open_directory(run->dir, topic->directory);
	if (dir < 0)
		return dir;
	partitions = must(calloc(log->partitions, sizeof(*partitions)));
	for (uint32_t i = 0; i < log->partitions && !error; i++) {
		error = rewrite_partition(log, i, dir, &partitions[i]);
		records += partitions[i].records;
		progress_show(run->records + records, 0, 0);
	}
	error = error ?: copy_other_files(&run->catalog, topic, log->dir, dir);
	error = error ?: write_topic_settings(dir, log, partitions, choose_minor(run, topic));
	progress_clear();
	if (!error)
		tell_topic(run, topic, records);
	free(partitions);
	close(dir);
	return error;
}

static int salvage_topic(struct salvage *run, const struct stored_topic *topic)
{
	struct log log;
	int error = 0;

	catalog_check_topic(&run->catalog, topic);
	run->left_out += topic->state == TOPIC_UNSUPPORTED;
	if (topic->state == TOPIC_LEFTOVER || topic->state == TOPIC_UNSUPPORTED)
		return 0;
	if (log_open(&log, &run->catalog, topic, true))
		error = write_topic(run, &log);
	else
		run->left_out += log.dir != -ENOTDIR;
	log_close(&log);
	return error;
}

/* The store's own files come last, so that verify can tell a salvage that was cut short. */
static int write_store(struct salvage *run)
{
	const struct catalog *catalog = &run->catalog;
	int error = copy_other_files(catalog, NULL, catalog->dir, run->dir);

	catalog_check(catalog);
	note_minors(run);
	for (size_t i = 0; i < catalog->count && !error; i++)
		error = salvage_topic(run, &catalog->topics[i]);
	if (!error && syncfs(run->dir))
		error = -errno;
	error = error ?: write_store_settings(run->dir, catalog, run->next_minor);
	if (!error && syncfs(run->dir))
		error = -errno;
	if (error)
		return fail("cannot write to %s: %s; what is there is incomplete", run->path,
			    strerror(-error));
	return EXIT_SUCCESS;
}

static void print_summary(const struct salvage *run)
{
	if (run->findings.output == FINDINGS_JSON) {
		print_json(json_pack("{sosIsIsOsO}", "output",
				     json_bytes(run->path, strlen(run->path)), "records",
				     (json_int_t)run->records, "lost",
				     (json_int_t)run->findings.lost, "topics", run->topics,
				     "findings", run->findings.list));
		return;
	}
	fputs("wrote ", stdout);
	put_escaped(stdout, run->path, strlen(run->path));
	printf(": saved records %" PRIu64 ", lost records %" PRIu64 "\n", run->records,
	       run->findings.lost);
}

static int run_salvage(int argc, char **argv)
{
	bool json = parse_json_option(argc, argv);
	struct salvage run = { .dir = -1 };
	int status;

	expect_operands(argc, argv, 1, 2);
	if (catalog_open(&run.catalog, argv[optind], &run.findings))
		return EXIT_FAILURE;
	run.findings.output = json ? FINDINGS_JSON : FINDINGS_PRINTED;
	run.findings.list = must(json_array());
	run.topics = must(json_array());
	status = open_output(&run, argv[optind + 1]) ?: write_store(&run);
	if (!status)
		print_summary(&run);
	if (!status && run.left_out)
		status = fail("topics left out, which may still hold records: %u", run.left_out);

	json_decref(run.topics);
	json_decref(run.findings.list);
	free(run.minor_taken);
	free(run.path);
	if (run.dir >= 0)
		close(run.dir);
	catalog_close(&run.catalog);
	return status;
}

const struct command salvage_command = {
	.name = "salvage",
	.operands = "DIRECTORY [OUTPUT]",
	.summary = "Copy every readable record of a damaged store to a new one",
	.help = "Records keep their offsets, and what is lost is named. DIRECTORY is never changed.\n"
		"OUTPUT must be new or empty; the default is DIRECTORY.salvaged. Needs no module.\n\n"
		"  --json   print one object, with the totals, the topics and the findings\n",
	.run = run_salvage,
};
