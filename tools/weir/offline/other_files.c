// SPDX-License-Identifier: GPL-2.0
/*
 * Files that salvage copies unchanged: group offsets, producer names, the journal, and whatever a
 * later weir adds. One with weir's header is valid if its CRC is right, whatever its kind and
 * version.
 */
#include <fnmatch.h>
#include <weir/producer_ids.h>

#include "job_states.h"
#include "journal.h"
#include "log.h"
#include "other_files.h"

#define OTHER_FILE_MAX WEIR_JOURNAL_MAX

static bool is_known(const struct stored_topic *topic, const char *file)
{
	struct weir_segment_name name;
	uint64_t id;

	/* A key index would not fit the salvaged log, and the module makes a new one. */
	if (topic)
		return !fnmatch("topic.[01]", file, 0) ||
		       !fnmatch(WEIR_KEY_FILE_PREFIX "*", file, 0) || is_segment_file(file, &name);
	return !fnmatch("store.[01]", file, 0) || !strcmp(file, "lock") ||
	       !strcmp(file, "lost+found") || is_topic_directory(file, &id);
}

static bool is_damaged(const char *name, const struct blob *file)
{
	const struct weir_meta_header *header = (const void *)file->bytes;
	struct weir_span payload;

	if (file->size < sizeof(*header) || weir_le64(header->magic) != WEIR_META_MAGIC)
		return !fnmatch("*.[01]", name, 0);
	return weir_meta_parse(header, file->size, weir_le16(header->kind), &payload) == -EBADMSG;
}

static bool is_journal(const char *file)
{
	__u64 first, key;

	return weir_journal_name_parse(file, &first, &key);
}

/* A snapshot of producer ids can have the right CRC, and yet be one that the module refuses. */
static bool is_bad_snapshot(const char *name, const struct blob *file)
{
	const struct weir_disk_append *appends;
	struct weir_span payload, ids;
	int error;

	if (fnmatch(WEIR_PRODUCERS_PREFIX "*.[01]", name, 0))
		return false;
	error = weir_meta_parse(file->bytes, file->size, WEIR_META_PRODUCERS, &payload);
	if (error || !weir_producers_parse(payload, &ids))
		return error != -EPROTONOSUPPORT;
	while (ids.left)
		if (!weir_producer_parse(&ids, &appends))
			return true;
	return false;
}

/* @next is the name that follows in the directory, or "". */
static bool read_other_file(const struct catalog *catalog, struct finding what, const char *next,
			    int dir, struct blob *file)
{
	int error;

	if (!fnmatch(WEIR_BAD_PREFIX "*", what.file, 0)) {
		what.kind = FOUND_NOTE;
		found(catalog->findings, what, "was set aside by the module, and is passed over");
		return false;
	}
	error = read_file(dir, what.file, OTHER_FILE_MAX + 1, file);
	if (error == -EMEDIUMTYPE || file->size > OTHER_FILE_MAX) {
		what.kind = FOUND_NOTE;
		found(catalog->findings, what, "is none of weir's files, and is passed over");
		return false;
	}
	if (!error && is_journal(what.file)) {
		check_journal(catalog->findings, what, file, !is_journal(next));
		return true;
	}
	if (!error && (is_damaged(what.file, file) || is_bad_snapshot(what.file, file))) {
		/* An empty one was made just before the power went. */
		what.kind = file->size ? FOUND_DAMAGE : FOUND_TORN;
		error = -EBADMSG;
	}
	if (error)
		found(catalog->findings, what, "%s", file_trouble(error));
	else if (!fnmatch(WEIR_GROUP_PREFIX "*.[01]", what.file, 0))
		check_job_states(catalog->findings, what, dir, file);
	/*
	 * Copy a partly unreadable file if its parts have their own checksums, to save the other
	 * parts.
	 */
	return !error || (error != -EBADMSG && file->size && fnmatch("*.[01]", what.file, 0));
}

int copy_other_files(const struct catalog *catalog, const struct stored_topic *topic, int from,
		     int to)
{
	struct finding what = { .kind = FOUND_DAMAGE };
	struct listing listing;
	struct blob file = {};
	int error = list_directory(from, &listing);

	if (topic)
		what = in_topic(FOUND_DAMAGE, topic, NULL);
	if (error)
		found(catalog->findings, what, "%s", file_trouble(error));
	error = 0;
	for (int i = 0; i < listing.count && !error; i++) {
		const char *next = i + 1 < listing.count ? listing.entries[i + 1]->d_name : "";

		what.file = listing.entries[i]->d_name;
		if (!is_known(topic, what.file) &&
		    read_other_file(catalog, what, next, from, &file) && to >= 0)
			error = write_file(to, what.file, &file);
	}
	blob_free(&file);
	listing_free(&listing);
	return error;
}
