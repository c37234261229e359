/* SPDX-License-Identifier: GPL-2.0 */
/* What is wrong with a store, or worth knowing about it. */
#ifndef WEIR_OFFLINE_FINDING_H
#define WEIR_OFFLINE_FINDING_H

#include "../../common/util.h"
#include "../cli/json.h"

enum finding_kind {
	FOUND_NOTE, /* harmless */
	FOUND_TORN, /* never synced, so cutting it breaks no promise */
	FOUND_DAMAGE,
	FOUND_FAILED_FLUSH,
	FOUND_UNSUPPORTED,
};

struct finding {
	enum finding_kind kind;
	const char *topic; /* NULL for the store itself */
	const char *directory; /* the topic's */
	const char *file;
	bool in_partition;
	bool in_records; /* from @first on; a @count of 0 is unknown */
	uint32_t partition;
	uint64_t first;
	uint64_t count;
};

enum findings_output {
	FINDINGS_PRINTED,
	FINDINGS_JSON,
	/* On standard error, and only the faults that a reader would notice. */
	FINDINGS_WARNED,
};

struct findings {
	enum findings_output output;
	json_t *list; /* for FINDINGS_JSON */
	uint64_t faults; /* those shown, other than notes and torn tails */
	uint64_t lost; /* records in damaged ranges of a known length */
};

PRINTF_LIKE(3) void found(struct findings *findings, struct finding what, const char *format, ...);

#endif /* WEIR_OFFLINE_FINDING_H */
