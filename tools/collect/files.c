// SPDX-License-Identifier: GPL-2.0
/* weir collect file: scan, read what is new, commit, and wait for a change. */
#include <glob.h>
#include <signal.h>
#include <sys/inotify.h>
#include <sys/param.h>

#include "../common/signals.h"
#include "../common/system.h"
#include "collect.h"
#include "file_set.h"

#define KEY_PREFIX "file/"
/* Each round syncs the files and the store, so rounds are at least this far apart. */
#define PAUSE_MS 100
/* inotify sees neither new directories nor other hosts' writes, so look this often anyway. */
#define SCAN_MS 1000

struct collector {
	struct line_reader *reader;
	struct output *output;
	struct file_set set;
	unsigned int restarts;
	int notify;
	uint64_t watched_id; /* the directories of files up to this one are being watched */
	int status;
};

static void restore_file(const char *key, const void *bytes, size_t length, void *context)
{
	uint64_t id = strtoull(key + strlen(KEY_PREFIX), NULL, 16);
	struct collector *collector = context;
	const char *origin = "/", *path = "/";
	struct position position;

	if (!bytes) {
		file_set_restore(&collector->set, id, NULL, origin, path);
	} else if (position_decode(&position, bytes, length, &origin, &path)) {
		file_set_restore(&collector->set, id, &position, origin, path);
	} else {
		collector->status =
			fail("'%s' has a position that this version cannot read, under %s",
			     collector->output->state_topic, key);
	}
}

static void save_file(struct collector *collector, const struct log_file *file)
{
	char key[sizeof(KEY_PREFIX) + 16], *bytes = NULL;
	size_t length = 0;

	snprintf(key, sizeof(key), KEY_PREFIX "%016" PRIx64, file->id);
	if (!file->forgotten)
		bytes = position_encode(&file->position, file->origin, file->path, &length);
	output_position(collector->output, key, bytes, length);
	free(bytes);
}

/* The caller frees it. */
static char *describe_loss(const struct log_file *file)
{
	return format_text("%s %s before it could be read again; any lines after its byte %" PRIu64
			   " are lost",
			   file->path, file->position.birth == -1 ? "was truncated" : "went",
			   file->position.offset);
}

/* The next commit saves that the files have gone, so it must cover them all. */
static void send_loss_notices(const struct collector *collector)
{
	size_t others = 0;
	char *text;

	for (size_t i = 0; i < collector->set.count; i++) {
		const struct log_file *file = collector->set.files[i];

		if (!file->vanished)
			continue;
		if (output_is_full(collector->output)) {
			others++;
			continue;
		}
		text = describe_loss(file);
		output_loss(collector->output, text, 0, file->origin);
		free(text);
	}
	if (!others)
		return;
	text = format_text("%zu more files went before they could be read again", others);
	output_loss(collector->output, text, 0, NULL);
	free(text);
}

/* Returns as output_commit() does. */
static int commit(struct collector *collector)
{
	struct file_set *set = &collector->set;
	int result;

	for (size_t i = 0; i < set->count; i++) {
		if (!set->files[i]->dirty)
			continue;
		if (!log_file_sync(set->files[i]))
			collector->status = EXIT_FAILURE;
		save_file(collector, set->files[i]);
	}
	result = output_commit(collector->output);
	for (size_t i = 0; i < set->count; i++) {
		struct log_file *file = set->files[i];

		if (result && file->advanced)
			file->position = file->committed;
		if (!result && file->vanished) {
			char *text = describe_loss(file);

			note("%s", text);
			free(text);
			file->vanished = false;
		}
		file->advanced = false;
		file->stored |= file->dirty && !result;
		file->dirty = result &&
			      (file->dirty ||
			       (file->own && collector->restarts != collector->output->restarts));
	}
	collector->restarts = collector->output->restarts;
	return result;
}

/* Read @file as far as the scan saw it. Returns as output_commit() does. */
static int read_file(struct collector *collector, struct log_file *file)
{
	ssize_t passed = 1;
	int result = 0;

	if (file->compressed_at == file->status.changed)
		return 0;
	while (!result && passed > 0 && file->position.offset < file->status.size &&
	       !stop_signal()) {
		passed = log_file_open(file);
		if (passed >= 0)
			passed = read_lines(collector->reader, file);
		if (file->position.offset >= file->status.size)
			file->position.modified = file->status.modified;
		if (output_is_full(collector->output))
			result = commit(collector);
	}
	/* A glob may well match rotated files that are compressed by now. */
	if (passed < 0 && passed != -ENOENT && passed != -ENOEXEC && !collector->output->follow)
		collector->status = EXIT_FAILURE;
	if (passed == -ENOEXEC) {
		file->compressed_at = file->status.changed;
		file->dirty |= !file->position.compressed;
		file->position.compressed = true;
		log_file_close(file);
	}
	log_file_rest(file);
	return result;
}

/* A deleted file takes up its disk for as long as it is open. */
static void release_deleted(struct log_file *file)
{
	struct file_status now;

	if (!file->present || !file->status.deleted || file->fd < 0 ||
	    !log_file_is_complete(file) || file_status_take(&now, file->fd, NULL) ||
	    (file->position.offset < now.size && !file->unreadable))
		return;
	log_file_sync_deletion(file);
	log_file_forget(file);
}

static void count_files(const struct collector *collector)
{
	uint64_t files = 0, unread = 0;

	for (size_t i = 0; i < collector->set.count; i++) {
		const struct log_file *file = collector->set.files[i];

		if (!file->present || (file->unreadable && file->fd < 0))
			continue;
		files++;
		unread += file->status.size - MIN(file->position.offset, file->status.size);
	}
	collector->output->metrics->files = files;
	collector->output->metrics->unread_bytes = unread;
}

/* Returns as output_commit() does. */
static int run_round(struct collector *collector)
{
	struct file_set *set = &collector->set;
	int result = 0;

	file_set_scan(set);
	count_files(collector);
	send_loss_notices(collector);
	if (output_is_full(collector->output))
		result = commit(collector);
	for (size_t i = 0; i < set->count && !result; i++)
		if (set->files[i]->present)
			result = read_file(collector, set->files[i]);
	result = result ?: commit(collector);
	for (size_t i = 0; i < set->count && !result; i++)
		release_deleted(set->files[i]);
	count_files(collector);
	file_set_prune(set);
	return result;
}

static void watch_directory(const struct collector *collector, const char *path)
{
	char *parent = parent_of(path);

	inotify_add_watch(collector->notify, parent, IN_MODIFY | IN_CREATE | IN_MOVE | IN_DELETE);
	free(parent);
}

/* Events only say that a scan is due, so it does not matter if some are lost. */
static void await_change(struct collector *collector, int64_t round_ns)
{
	struct pollfd watched = { .fd = collector->notify, .events = POLLIN };
	char events[4096];

	for (size_t i = 0; i < collector->set.count; i++)
		if (collector->set.files[i]->present &&
		    collector->set.files[i]->id > collector->watched_id)
			watch_directory(collector, collector->set.files[i]->path);
	collector->watched_id = collector->set.last_id;
	if (round_ns < PAUSE_MS * NS_PER_MS)
		wait_for_events(NULL, 0, PAUSE_MS - (int)(round_ns / NS_PER_MS), 0);
	wait_for_events(&watched, 1, SCAN_MS, 0);
	for (int i = 0; i < 256 && read(collector->notify, events, sizeof(events)) > 0; i++)
		continue;
}

static void note_unmatched_globs(const struct collector *collector)
{
	for (char **pattern = collector->set.globs; *pattern; pattern++) {
		glob_t found = { 0 };

		if (glob(*pattern, GLOB_NOSORT, NULL, &found) || !collector->set.matches)
			note("no file matches %s%s", *pattern,
			     collector->output->follow ? " yet; waiting for one" : "");
		globfree(&found);
	}
}

/* A run that does not follow says what it leaves, and fails if its globs have never matched. */
static void conclude(struct collector *collector)
{
	const struct file_set *set = &collector->set;
	bool has_matched = set->matches;

	for (size_t i = 0; i < set->count; i++) {
		const struct log_file *file = set->files[i];

		has_matched |= file->own;
		if (file->present && file->position.offset < file->status.size &&
		    !file->unreadable && file->compressed_at != file->status.changed)
			note("the last line of %s waits for its newline", file->path);
	}
	if (set->is_full || !has_matched)
		collector->status = EXIT_FAILURE;
}

static void run(struct collector *collector)
{
	const struct output *output = collector->output;
	int result;

	for (bool first = true; !stop_signal(); first = false) {
		int64_t began = steady_time();

		result = run_round(collector);
		if (result < 0 && result != -EINTR)
			collector->status = EXIT_FAILURE;
		if (first)
			note_unmatched_globs(collector);
		if (result < 0 || (!result && !output->follow))
			break;
		if (first)
			notify_ready();
		if (!result)
			await_change(collector, steady_time() - began);
	}
	if (!output->follow && !stop_signal() && !collector->status)
		conclude(collector);
}

/* The same file must have the same path in every run. */
static char *absolute_glob(const char *glob)
{
	char *directory, *escaped = NULL;
	size_t size;
	FILE *out;

	if (*glob == '/')
		return must(strdup(glob));
	directory = getcwd(NULL, 0);
	if (!directory)
		exit(fail("cannot find the current directory: %s", strerror(errno)));
	out = must(open_memstream(&escaped, &size));
	for (const char *at = directory; *at && directory[1]; at++)
		fprintf(out, "%s%c", strchr("*?[\\", *at) ? "\\" : "", *at);
	fprintf(out, "/%s", glob + (strncmp(glob, "./", 2) ? 0 : 2));
	fclose(out);
	free(directory);
	return must(escaped);
}

int collect_files(struct line_reader *reader, char **globs)
{
	struct collector collector = { .reader = reader, .output = reader->output };
	char *source = must(strdup("file"));
	size_t count = 0;

	for (; *globs; globs++) {
		char *longer, *glob = absolute_glob(*globs);

		longer = format_text("%s\n%s", source, glob);
		free(source);
		source = longer;
		*APPEND(collector.set.globs, count) = glob;
	}
	*APPEND(collector.set.globs, count) = NULL;
	collector.output->source = source;
	/* The holder of a lease gets this when a writer opens the file: see log_file_is_complete(). */
	signal(SIGIO, SIG_IGN);
	log_files_raise_limit();
	collector.notify = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
	for (char **glob = collector.set.globs; *glob; glob++)
		watch_directory(&collector, *glob);

	if (output_open(collector.output, SERVICE_COLLECT_FILE) ||
	    output_load(collector.output, KEY_PREFIX, restore_file, &collector))
		collector.status = EXIT_FAILURE;
	if (!collector.status)
		run(&collector);
	output_close(collector.output);
	file_set_free(&collector.set);
	while (count)
		free(collector.set.globs[--count]);
	free(collector.set.globs);
	free(source);
	return collector.status;
}
