// SPDX-License-Identifier: GPL-2.0
/* produce's input. Its lines, joined again, are the input, however the reads fall. */
#include "../../../tools/weir/produce/lines.h"
#include "fuzz/fuzz.h"

#define LINE_LIMIT 64

/* Take the lines that have been read out of @due. False at one that is too long. */
static bool take_lines(struct lines *lines, struct weir_span *due)
{
	struct line line;
	int result;

	while ((result = lines_next(lines, &line)) > 0) {
		const uint8_t *bytes = weir_take(due, line.length + !line.unterminated);

		CHECK(bytes && line.length <= LINE_LIMIT && !memchr(line.bytes, '\n', line.length));
		CHECK(!memcmp(bytes, line.bytes, line.length));
		CHECK(line.unterminated ? !due->left : bytes[line.length] == '\n');
	}
	if (result)
		CHECK(due->left > LINE_LIMIT && !memchr(due->at, '\n', LINE_LIMIT + 1));
	return !result;
}

bool fuzz_one(const uint8_t *data, size_t size)
{
	struct lines lines = { .separator = '\n', .limit = LINE_LIMIT };
	struct weir_span unsent = { data, size }, due = unsent;
	bool fits = true;
	int ends[2];

	MUST(pipe(ends));
	lines.fd = ends[0];
	while (fits && unsent.left) {
		size_t piece = MIN(1U + *unsent.at % 32, unsent.left);

		CHECK_EQ(piece, write(ends[1], weir_take(&unsent, piece), piece));
		CHECK_EQ(0, lines_fill(&lines));
		fits = take_lines(&lines, &due);
	}
	close(ends[1]);
	CHECK_EQ(0, lines_fill(&lines));
	fits = fits && take_lines(&lines, &due);
	CHECK(!fits || (lines.at_end && !due.left));
	close(ends[0]);
	free(lines.buffer);
	return fits;
}
