// SPDX-License-Identifier: GPL-2.0
/* Reading a journal file, with the same decisions as the module's replay. */
#include "journal.h"

struct place {
	uint64_t segment_id;
	uint32_t position;
};

static bool take_batch(struct weir_span *rest, uint64_t id, uint64_t stamp)
{
	struct weir_batch_view batch;

	return weir_batch_parse(rest->at, rest->left, &batch) &&
	       weir_journal_batch_valid((struct weir_span){ weir_take(rest, batch.length),
							    batch.length },
					batch.count, id, stamp);
}

/* With weir_meta_parse()'s results. @stamp moves past the stamps that it takes. */
static int take_transaction(struct weir_span *rest, uint64_t *stamp, struct weir_span *payload)
{
	const struct weir_disk_parcel *parcel;
	struct weir_span sections;
	uint64_t id = (*stamp)++;
	const void *head;
	uint32_t size;
	int error;

	if (rest->left < sizeof(struct weir_meta_header))
		return -EBADMSG;
	size = weir_journal_head_size((const void *)rest->at, id);
	head = size ? weir_take(rest, size) : NULL;
	error = head ? weir_meta_parse(head, size, WEIR_META_TRANSACTION, payload) : -EBADMSG;
	if (error)
		return error;
	for (sections = *payload; (parcel = weir_parcel_parse(&sections));)
		for (uint32_t i = 0; i < weir_le32(parcel->batches); i++)
			if (!take_batch(rest, id, (*stamp)++))
				return -EBADMSG;
	for (sections = *payload; weir_claim_parse(&sections);)
		(*stamp)++;
	return 0;
}

static bool was_synced(const struct blob *file, size_t position, uint64_t key, uint64_t stamp)
{
	const struct weir_journal_start *start;

	for (size_t at = position + 8; at + sizeof(*start) <= file->size; at += 8) {
		start = (const void *)(file->bytes + at);
		if (weir_journal_starts_later(start, key, stamp) &&
		    weir_journal_vouches_for(start, key, position))
			return true;
	}
	return false;
}

void check_journal(struct findings *findings, struct finding what, const struct blob *file,
		   bool last)
{
	struct weir_span rest = { file->bytes, file->size }, payload;
	__u64 first = 0, key = 0;
	size_t position = 0;
	uint64_t id = 0;
	int error = 0;

	weir_journal_name_parse(what.file, &first, &key);
	for (uint64_t stamp = first + 1; rest.left && !error;) {
		position = file->size - rest.left;
		id = stamp;
		error = take_transaction(&rest, &stamp, &payload);
	}
	what.kind = FOUND_NOTE;
	found(findings, what, "%s",
	      "holds transactions that may reach the topics only when the store is attached");
	if (error == -EPROTONOSUPPORT) {
		what.kind = FOUND_UNSUPPORTED;
		found(findings, what, "%s", file_trouble(error));
	} else if (error && ((key && !last) || was_synced(file, position, key, id))) {
		what.kind = FOUND_DAMAGE;
		found(findings, what, "has a damaged transaction at byte %zu", position);
	} else if (error) {
		what.kind = FOUND_TORN;
		found(findings, what, "is cut at byte %zu: what follows was not known to be synced",
		      position);
	}
}

static void add_commits(struct commits *commits, struct weir_span payload)
{
	const struct weir_disk_commit *commit;
	const struct weir_disk_crc *crcs;

	while ((commit = weir_commit_parse(&payload, &crcs))) {
		for (uint32_t i = 0; i < weir_le32(commit->batches); i++) {
			struct place place = { weir_le64(commit->segment),
					       weir_le32(crcs[i].position) };

			blob_add(&commits->places, &place, sizeof(place));
		}
	}
}

static int compare_places(const void *left, const void *right)
{
	const struct place *a = left, *b = right;

	return COMPARE(a->segment_id, b->segment_id) ?: COMPARE(a->position, b->position);
}

void commits_load(struct commits *commits, int dir)
{
	struct listing listing;

	if (list_directory(dir, &listing))
		return;
	for (int i = 0; i < listing.count; i++) {
		const char *name = listing.entries[i]->d_name;
		struct weir_span rest, payload;
		struct blob file = {};
		__u64 first, key;

		if (!weir_journal_name_parse(name, &first, &key))
			continue;
		read_file(dir, name, WEIR_JOURNAL_MAX, &file);
		rest = (struct weir_span){ file.bytes, file.size };
		for (uint64_t stamp = first + 1; !take_transaction(&rest, &stamp, &payload);)
			add_commits(commits, payload);
		blob_free(&file);
	}
	listing_free(&listing);
	if (commits->places.size)
		qsort(commits->places.bytes, commits->places.size / sizeof(struct place),
		      sizeof(struct place), compare_places);
}

bool commits_have(const struct commits *commits, uint64_t segment_id, uint32_t position)
{
	const struct place place = { segment_id, position };

	return commits->places.size &&
	       bsearch(&place, commits->places.bytes, commits->places.size / sizeof(place),
		       sizeof(place), compare_places);
}
