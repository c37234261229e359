/* SPDX-License-Identifier: GPL-2.0 */
/* The two collectors. Each opens and closes its output, and returns an exit status. */
#ifndef WEIR_COLLECT_H
#define WEIR_COLLECT_H

#include "lines.h"

/* @globs ends with NULL. */
int collect_files(struct line_reader *reader, char **globs);
/* @directory has the journal's files, or is NULL for this host's. */
int collect_journal(struct output *output, const char *directory);

#endif /* WEIR_COLLECT_H */
