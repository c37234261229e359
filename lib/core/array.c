// SPDX-License-Identifier: MIT
#include <stdlib.h>

#include "array.h"

int weir_array_extend(void *array, uint32_t count, size_t size)
{
	void *items;

	/* The capacity is the count, rounded up to a power of two. */
	if (count & (count - 1))
		return 0;
	memcpy(&items, array, sizeof(items));
	items = reallocarray(items, weir_max(2ULL * count, 1), size);
	if (!items)
		return -ENOMEM;
	memcpy(array, &items, sizeof(items));
	return 0;
}
