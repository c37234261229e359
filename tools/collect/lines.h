/* SPDX-License-Identifier: GPL-2.0 */
/* From a file's bytes to records. */
#ifndef WEIR_COLLECT_LINES_H
#define WEIR_COLLECT_LINES_H

#include "../weir/filter/regex.h"
#include "log_file.h"
#include "output.h"

/* Set the first three, and zero the rest. */
struct line_reader {
	struct output *output;
	bool joins_indented;
	struct regex *first_line; /* if not NULL, a line that this does not match joins the last */
	char *buffer;
	char *joined;
};

/*
 * Send some lines from @file, which is open, and advance its position. Returns more than 0 if that
 * moved it, 0 if all that is left must wait for its end, and an errno once that has been reported.
 */
ssize_t read_lines(struct line_reader *reader, struct log_file *file);
void line_reader_free(struct line_reader *reader);

#endif /* WEIR_COLLECT_LINES_H */
