/* SPDX-License-Identifier: MIT */
/* Arrays that grow by one item at a time. */
#ifndef WEIR_ARRAY_H
#define WEIR_ARRAY_H

#include "base.h"

/* Make room in *@array, which has @count items of @size, for one more. */
int weir_array_extend(void *array, uint32_t count, size_t size);

#endif /* WEIR_ARRAY_H */
