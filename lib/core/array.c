// SPDX-License-Identifier: MIT
#include <stdlib.h>

#include "base.h"

int weir_array_extend(void *array, uint32_t count, size_t size)
{
	uint8_t *items;

	memcpy(&items, array, sizeof(items));
	/* The capacity is the count, rounded up to a power of two. */
	if (!(count & (count - 1)))
		items = reallocarray(items, weir_max(2ULL * count, 1), size);
	if (!items)
		return -ENOMEM;
	memcpy(array, &items, sizeof(items));
	memset(items + count * size, 0, size);
	return 0;
}
