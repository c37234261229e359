// SPDX-License-Identifier: GPL-2.0
/*
 * weir collect journal. Its position is the cursor of the last entry that it stored, which is text
 * such as "s=SERIES;i=NUMBER;b=BOOT;m=UPTIME;t=TIME;x=HASH", with numbers in hexadecimal.
 */
#include <linux/capability.h>
#include <sys/param.h>
#include <sys/syscall.h>

#include <weir/sender.h>

#include "../common/signals.h"
#include "../common/system.h"
#include "../common/text.h"
#include "../weir/record/drop_notice.h"
#include "collect.h"
#include "journal_entry.h"

/* Each commit syncs the store, so they are at least this far apart unless there is a backlog. */
#define PAUSE_MS 100
/* Where sd-journal cannot be sure of its events, it asks for a look this often. */
#define POLL_MS 1000

struct collector {
	struct output *output;
	sd_journal *journal;
	char *key;
	char *cursor; /* as committed, or NULL */
	struct journal_entry entries[2]; /* this one and the last, in turn */
	int change; /* what sd-journal reported after the last entry was read */
	/* The journal has rotated past the cursor, by so many entries or by an unknown number. */
	bool has_gap;
	uint64_t gap;
};

static void restore_cursor(const char *key, const void *bytes, size_t length, void *context)
{
	struct collector *collector = context;

	if (bytes && !strcmp(key, collector->key))
		collector->cursor = must(strndup(bytes, length));
}

static uint64_t cursor_number(const char *cursor, const char *name)
{
	const char *found = strstr(cursor, name);

	return found ? strtoull(found + strlen(name), NULL, 16) : 0;
}

/* An entry gets another series and number when journald moves it from /run to /var. */
static bool is_same_entry(const char *a, const char *b)
{
	return !strcmp(strstr(a, ";b=") ?: a, strstr(b, ";b=") ?: b);
}

/* Step to the next entry. *@cursor is NULL if there is none, and otherwise the caller frees it. */
static int next_cursor(sd_journal *journal, char **cursor)
{
	int result = sd_journal_next(journal);

	*cursor = NULL;
	return result > 0 ? sd_journal_get_cursor(journal, cursor) : result;
}

static bool is_same_series(const char *a, const char *b)
{
	return !strncmp(a, b, strcspn(a, ";") + 1);
}

/* How the number of the entry at @next compares with the one that is due; 0 in another series. */
static int64_t entries_between(const char *last, const char *next)
{
	if (!is_same_series(last, next))
		return 0;
	return (int64_t)(cursor_number(next, ";i=") - cursor_number(last, ";i=") - 1);
}

/* If @cursor's boot now ends before it, *@end is that boot's last entry, and the caller frees it. */
static int find_early_end(sd_journal *journal, const char *cursor, char **end)
{
	char *match = format_text("_BOOT_ID=%.32s", (strstr(cursor, ";b=") ?: ";b=") + 3);
	int result = sd_journal_add_match(journal, match, 0);

	free(match);
	result = result < 0 ? result : sd_journal_seek_tail(journal);
	result = result < 0 ? result : sd_journal_previous(journal);
	result = result > 0 ? sd_journal_get_cursor(journal, end) : result;
	sd_journal_flush_matches(journal);
	if (*end && cursor_number(*end, ";m=") >= cursor_number(cursor, ";m=")) {
		free(*end);
		*end = NULL;
	}
	return result;
}

/* The next boot's clock may start earlier, so the time is used only if there is no @end. */
static int seek_after(sd_journal *journal, const char *cursor, const char *end)
{
	int error;

	if (!end)
		return sd_journal_seek_realtime_usec(journal, cursor_number(cursor, ";t=") + 1);
	error = sd_journal_seek_cursor(journal, end);
	return error < 0 ? error : sd_journal_next(journal);
}

/* The entry at the cursor has gone, and the journal is at its @oldest, or is empty. */
static int seek_past_missing(struct collector *collector, const char *oldest)
{
	const char *cursor = collector->cursor;
	sd_journal *journal = collector->journal;
	char *end = NULL, *next = NULL;
	int error;

	if (!oldest)
		return sd_journal_seek_head(journal);
	if (cursor_number(oldest, ";t=") > cursor_number(cursor, ";t=")) {
		int64_t missing = entries_between(cursor, oldest);

		collector->gap = MAX(missing, 0);
		collector->has_gap = missing || !is_same_series(cursor, oldest);
		return sd_journal_seek_head(journal);
	}
	/*
	 * A power cut took the journal's end, whose numbers may since have been used again. Or its
	 * file was rotated away, while a user's older one remains.
	 */
	error = find_early_end(journal, cursor, &end);
	error = error < 0 ? error : seek_after(journal, cursor, end);
	error = error < 0 ? error : next_cursor(journal, &next);
	collector->gap = next ? MAX(entries_between(cursor, next), 0) : 0;
	/* Rotation takes the oldest files first, so it spared a series that has an earlier entry. */
	collector->has_gap = collector->gap || (next && !is_same_series(cursor, next) &&
						!(end && is_same_series(cursor, end)));
	error = error < 0 ? error : seek_after(journal, cursor, end);
	free(next);
	free(end);
	return error;
}

/* Place the journal so that its next entry is the first that has not been committed. */
static int seek(struct collector *collector)
{
	sd_journal *journal = collector->journal;
	char *found = NULL;
	int error;

	collector->has_gap = false;
	if (!collector->cursor)
		return sd_journal_seek_head(journal);
	error = sd_journal_seek_cursor(journal, collector->cursor);
	error = error < 0 ? error : next_cursor(journal, &found);
	if (error >= 0 && !(found && is_same_entry(found, collector->cursor))) {
		free(found);
		found = NULL;
		error = sd_journal_seek_head(journal);
		error = error < 0 ? error : next_cursor(journal, &found);
		error = error < 0 ? error : seek_past_missing(collector, found);
	}
	free(found);
	return error;
}

static void relay_self(struct output *output)
{
	const struct weir_sender self = own_sender("weir-collect");

	output_relay(output, &self);
}

static void send_gap_notice(const struct collector *collector, char *text, size_t size)
{
	snprintf(text, size, "the journal rotated past the last entry that was collected; %s",
		 collector->gap ?
			 format_words("%" PRIu64 " entries are lost", collector->gap).text :
			 "some may be lost");
	relay_self(collector->output);
	output_loss(collector->output, text, collector->gap, NULL);
}

/* Fill a transaction. *@cursor gets its last entry's, or NULL if it has none. Returns an errno. */
static int send_entries(struct collector *collector, char *notice, size_t size, char **cursor)
{
	struct output *output = collector->output;
	size_t count = 0;
	int result = 0;

	*cursor = NULL;
	while (!output_is_full(output) && (result = sd_journal_next(collector->journal)) > 0) {
		struct journal_entry *entry = &collector->entries[count % 2];

		free(*cursor);
		*cursor = NULL;
		if (collector->has_gap && !*notice)
			send_gap_notice(collector, notice, size);
		result = sd_journal_get_cursor(collector->journal, cursor);
		if (result < 0)
			break;
		result = journal_entry_read(entry, collector->journal, output->info.max_record,
					    output_longest_line(output));
		if (result < 0) {
			note("passing over the journal's entry %s: %s", *cursor, strerror(-result));
			output->metrics->lost++;
			result = 0;
			continue;
		}
		if (!count++ ||
		    !weir_sender_equal(&entry->sender, &collector->entries[count % 2].sender))
			output_relay(output, &entry->sender);
		output_line(output, &entry->message);
	}
	return MIN(result, 0);
}

static int fail_to_read(int error)
{
	note("cannot read the journal: %s", strerror(-error));
	return error;
}

/* Returns as output_commit() does. *@more says whether the journal may have further entries. */
static int run_round(struct collector *collector, bool *more)
{
	struct output *output = collector->output;
	char *cursor, notice[128] = "";
	int result = send_entries(collector, notice, sizeof(notice), &cursor);

	*more = output_is_full(output);
	if (result) {
		free(cursor);
		return fail_to_read(result);
	}
	/* A file that it has not seen yet may have entries from before the cursor. */
	collector->change = sd_journal_process(collector->journal);
	if (collector->change == SD_JOURNAL_INVALIDATE) {
		output_abort(output);
		free(cursor);
		return OUTPUT_AGAIN;
	}
	if (cursor) {
		relay_self(output);
		output_position(output, collector->key, cursor, strlen(cursor));
	}
	result = output_commit(output);
	if (result || !cursor) {
		free(cursor);
		return result;
	}
	if (*notice) {
		note("%s", notice);
		output->metrics->lost += collector->gap;
	}
	collector->has_gap = false;
	free(collector->cursor);
	collector->cursor = cursor;
	return 0;
}

static int await_entries(struct collector *collector)
{
	sd_journal *journal = collector->journal;
	struct pollfd watched = { sd_journal_get_fd(journal), (short)sd_journal_get_events(journal),
				  0 };
	int change;

	wait_for_events(NULL, 0, PAUSE_MS, 0);
	if (collector->change == SD_JOURNAL_NOP)
		wait_for_events(&watched, 1, POLL_MS, 0);
	change = sd_journal_process(journal);
	return change == SD_JOURNAL_INVALIDATE ? seek(collector) : MIN(change, 0);
}

static int run(struct collector *collector)
{
	bool follow = collector->output->follow, more;
	int error = sd_journal_set_data_threshold(collector->journal, 0);

	/* Only what happens after this call makes an event. */
	if (error >= 0)
		error = sd_journal_get_fd(collector->journal);
	error = error < 0 ? error : seek(collector);
	notify_ready();
	while (error >= 0 && !stop_signal()) {
		int result = run_round(collector, &more);

		if (result < 0)
			return result == -EINTR ? EXIT_SUCCESS : EXIT_FAILURE;
		if (result == OUTPUT_AGAIN)
			error = seek(collector);
		else if (!more && !follow)
			break;
		else if (!more)
			error = await_entries(collector);
	}
	return error < 0 && fail_to_read(error) ? EXIT_FAILURE : EXIT_SUCCESS;
}

static bool may_relay(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct data[_LINUX_CAPABILITY_U32S_3];

	return !syscall(SYS_capget, &header, data) &&
	       (data[CAP_TO_INDEX(CAP_SYS_ADMIN)].effective & CAP_TO_MASK(CAP_SYS_ADMIN));
}

static int open_journal(struct collector *collector, const char *directory)
{
	char *path = directory ? realpath(directory, NULL) : NULL;
	int error = directory && !path ? -errno : 0;

	collector->key = format_text("journal/%s", path ?: "");
	if (!error)
		error = path ? sd_journal_open_directory(&collector->journal, path, 0) :
			       sd_journal_open(&collector->journal, SD_JOURNAL_LOCAL_ONLY);
	free(path);
	if (error < 0)
		return fail("cannot open the journal%s%s: %s", directory ? " in " : "",
			    directory ?: "", strerror(-error));
	return EXIT_SUCCESS;
}

int collect_journal(struct output *output, const char *directory)
{
	struct collector collector = { .output = output };
	int status;

	if (!may_relay())
		return fail("naming the journal's senders needs CAP_SYS_ADMIN; run it as root");
	status = open_journal(&collector, directory);
	output->source = collector.key;
	status = status ?: output_open(output, SERVICE_COLLECT_JOURNAL);
	status = status ?: output_load(output, collector.key, restore_cursor, &collector);
	status = status ?: run(&collector);
	output_close(output);
	sd_journal_close(collector.journal);
	for (size_t i = 0; i < ARRAY_SIZE(collector.entries); i++)
		journal_entry_free(&collector.entries[i]);
	free(collector.cursor);
	free(collector.key);
	return status;
}
