/* SPDX-License-Identifier: MIT */
/* A buffer that one batch after another is unpacked or converted into. */
#ifndef WEIR_SERVE_RECORDS_SCRATCH_H
#define WEIR_SERVE_RECORDS_SCRATCH_H

#include <stddef.h>

#include <weir.h>

/* All that one append takes. Only the pages that are written cost memory. */
#define SCRATCH_SIZE WEIR_APPEND_MAX

/* A zeroed one is mapped at its first use. */
struct scratch {
	char *bytes;
};

char *scratch_get(struct scratch *scratch);
/* The first @used bytes are no longer needed. Pages beyond a usual batch's are given back. */
void scratch_put(struct scratch *scratch, size_t used);

#endif /* WEIR_SERVE_RECORDS_SCRATCH_H */
