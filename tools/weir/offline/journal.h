/* SPDX-License-Identifier: GPL-2.0 */
/* Reading the journal's files. */
#ifndef WEIR_OFFLINE_JOURNAL_H
#define WEIR_OFFLINE_JOURNAL_H

#include <weir/journal.h>

#include "files.h"
#include "finding.h"

/* Report what the journal file that @what names holds. With @last, no later file follows it. */
void check_journal(struct findings *findings, struct finding what, const struct blob *file,
		   bool last);

/* The batches that the journal commits, which their segments may not show yet. */
struct commits {
	struct blob places;
};

/* From the whole transactions in the store @dir. check_journal() reports what is wrong with them. */
void commits_load(struct commits *commits, int dir);
bool commits_have(const struct commits *commits, uint64_t segment_id, uint32_t position);

#endif /* WEIR_OFFLINE_JOURNAL_H */
