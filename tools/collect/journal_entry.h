/* SPDX-License-Identifier: GPL-2.0 */
/* A journal's entry as a record and its sender. */
#ifndef WEIR_COLLECT_JOURNAL_ENTRY_H
#define WEIR_COLLECT_JOURNAL_ENTRY_H

#include <systemd/sd-journal.h>

#include "../common/util.h"

/* Start with zeros. It can be read into again, and all points into it until then. */
struct journal_entry {
	struct weir_message message;
	struct weir_sender sender;

	char *bytes; /* the fields, each after its length */
	size_t length, capacity;
	struct weir_header *headers;
	size_t header_capacity;
	char cgroup[512];
};

/* Read the entry that @journal is at. Its headers take at most half of @max_record. An errno. */
int journal_entry_read(struct journal_entry *entry, sd_journal *journal, uint32_t max_record,
		       size_t longest);
void journal_entry_free(struct journal_entry *entry);

#endif /* WEIR_COLLECT_JOURNAL_ENTRY_H */
