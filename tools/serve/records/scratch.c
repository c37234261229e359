// SPDX-License-Identifier: MIT
/* A buffer that one batch after another is unpacked or converted into. */
#include <sys/mman.h>

#include "../../common/report.h"
#include "scratch.h"

/* A default client's largest batch fits, unless its records are tiny. */
#define KEPT (2U << 20)

char *scratch_get(struct scratch *scratch)
{
	if (!scratch->bytes) {
		void *bytes = mmap(NULL, SCRATCH_SIZE, PROT_READ | PROT_WRITE,
				   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

		scratch->bytes = must(bytes == MAP_FAILED ? NULL : bytes);
	}
	return scratch->bytes;
}

void scratch_put(struct scratch *scratch, size_t used)
{
	if (used > KEPT)
		madvise(scratch->bytes + KEPT, SCRATCH_SIZE - KEPT, MADV_DONTNEED);
}
