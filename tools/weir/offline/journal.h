/* SPDX-License-Identifier: GPL-2.0 */
/* Checking a file of the journal. */
#ifndef WEIR_OFFLINE_JOURNAL_H
#define WEIR_OFFLINE_JOURNAL_H

#include <weir/journal.h>

#include "files.h"
#include "finding.h"

/* Report what the journal file that @what names holds. With @last, no later file follows it. */
void check_journal(struct findings *findings, struct finding what, const struct blob *file,
		   bool last);

#endif /* WEIR_OFFLINE_JOURNAL_H */
