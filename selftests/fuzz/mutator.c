// SPDX-License-Identifier: GPL-2.0
/* libFuzzer uses this if it is linked in, which SEALS_ITS_INPUT brings about. */
#include "fuzz.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned int seed)
{
	uint64_t state = seed;

	/* Most of libFuzzer's own mutations shift the bytes that follow, which breaks them all. */
	if (random_below(&state, 2))
		size = LLVMFuzzerMutate(data, size, room);
	else
		bundle_forge(data, size, "*", &state);
	resealed = random_below(&state, 8) && bundle_seal(data, size);
	return size;
}
