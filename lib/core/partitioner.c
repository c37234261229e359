// SPDX-License-Identifier: MIT
/* Keys go where Kafka's Java client sends them: by MurmurHash2, with its seed. */
#include "base.h"

#define MURMUR_SEED 0x9747b28cU
#define MURMUR_FACTOR 0x5bd1e995U

static uint32_t murmur2(const void *key, size_t length)
{
	struct weir_span rest = { key, length };
	uint32_t hash = MURMUR_SEED ^ (uint32_t)length;
	uint32_t word;

	while (weir_take_u32(&rest, &word)) {
		word *= MURMUR_FACTOR;
		word ^= word >> 24;
		hash = (hash * MURMUR_FACTOR) ^ (word * MURMUR_FACTOR);
	}
	if (rest.left) {
		for (size_t i = 0; i < rest.left; i++)
			hash ^= (uint32_t)rest.at[i] << (8 * i);
		hash *= MURMUR_FACTOR;
	}
	hash = (hash ^ (hash >> 13)) * MURMUR_FACTOR;
	return hash ^ (hash >> 15);
}

uint32_t weir_key_partition(const void *key, size_t length, uint32_t partitions)
{
	return partitions ? (murmur2(key, length) & INT32_MAX) % partitions : 0;
}
