// SPDX-License-Identifier: GPL-2.0
/*
 * Files that are carried over as they are: groups' offsets, names, the journal, and what a later
 * weir adds. One with weir's header is valid if its CRC is right, whatever its kind and version.
 */
#include <fnmatch.h>

#include "extras.h"
#include "log.h"

#define EXTRA_MAX WEIR_JOURNAL_MAX

static bool is_known(const struct stored_topic *topic, const char *file)
{
	struct weir_segment_name name;
	uint64_t id;

	if (topic)
		return !fnmatch("topic.[01]", file, 0) || is_segment_file(file, &name);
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

static bool read_extra(const struct catalog *catalog, struct finding what, int dir,
		       struct blob *file)
{
	int error = read_file(dir, what.file, EXTRA_MAX + 1, file);

	if (error == -EMEDIUMTYPE || file->size > EXTRA_MAX) {
		what.kind = FOUND_NOTE;
		found(catalog->findings, what, "is none of weir's files, and is passed over");
		return false;
	}
	if (!error && !fnmatch(WEIR_JOURNAL_PREFIX "*", what.file, 0)) {
		what.kind = FOUND_NOTE;
		found(catalog->findings, what, "%s",
		      "holds transactions that may reach the topics only when the store is attached");
		return true;
	}
	if (!error && is_damaged(what.file, file)) {
		/* An empty one was made just before the power went. */
		what.kind = file->size ? FOUND_DAMAGE : FOUND_TORN;
		error = -EBADMSG;
	}
	if (error)
		found(catalog->findings, what, "%s", file_trouble(error));
	return !error;
}

int carry_extras(const struct catalog *catalog, const struct stored_topic *topic, int from, int to)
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
		what.file = listing.entries[i]->d_name;
		if (!is_known(topic, what.file) && read_extra(catalog, what, from, &file) &&
		    to >= 0)
			error = write_file(to, what.file, &file);
	}
	blob_free(&file);
	listing_free(&listing);
	return error;
}
