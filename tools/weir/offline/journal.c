// SPDX-License-Identifier: GPL-2.0
/* Checking a journal file, with the same decisions as the module's replay. */
#include "journal.h"

static bool take_batch(struct weir_span *rest, uint64_t id, uint64_t stamp)
{
	struct weir_batch_view batch;

	return weir_batch_parse(rest->at, rest->left, &batch) &&
	       weir_journal_batch_valid((struct weir_span){ weir_take(rest, batch.length),
							    batch.length },
					batch.count, id, stamp);
}

/* With weir_meta_parse()'s results. @stamp moves past the stamps that it takes. */
static int take_transaction(struct weir_span *rest, uint64_t *stamp)
{
	const struct weir_disk_parcel *parcel;
	struct weir_span payload, sections;
	uint64_t id = (*stamp)++;
	const void *head;
	uint32_t size;
	int error;

	if (rest->left < sizeof(struct weir_meta_header))
		return -EBADMSG;
	size = weir_journal_head_size((const void *)rest->at, id);
	head = size ? weir_take(rest, size) : NULL;
	error = head ? weir_meta_parse(head, size, WEIR_META_TRANSACTION, &payload) : -EBADMSG;
	if (error)
		return error;
	for (sections = payload; (parcel = weir_parcel_parse(&sections));)
		for (uint32_t i = 0; i < weir_le32(parcel->batches); i++)
			if (!take_batch(rest, id, (*stamp)++))
				return -EBADMSG;
	for (sections = payload; weir_claim_parse(&sections);)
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
	struct weir_span rest = { file->bytes, file->size };
	__u64 first = 0, key = 0;
	size_t position = 0;
	uint64_t id = 0;
	int error = 0;

	weir_journal_name_parse(what.file, &first, &key);
	for (uint64_t stamp = first + 1; rest.left && !error;) {
		position = file->size - rest.left;
		id = stamp;
		error = take_transaction(&rest, &stamp);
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
