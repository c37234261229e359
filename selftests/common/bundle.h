/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A bundle is some of a store's files in one run of bytes, so that a fuzzer can change them.
 * Each is its name, a newline and its contents, and BUNDLE_JOINT lies between one and the next.
 */
#ifndef COMMON_BUNDLE_H
#define COMMON_BUNDLE_H

#include "disk.h"

#define BUNDLE_JOINT "\n--next file--\n"

struct bundled {
	char path[80]; /* FILE or DIRECTORY/FILE, which cannot lead out of the store */
	const char *name; /* its FILE */
	size_t at; /* of the contents, in the bundle */
	size_t size;
};

/* Step @file, which starts zeroed, to the next file. Skips one whose path is not allowed. */
bool bundle_next(const uint8_t *bundle, size_t size, struct bundled *file);
/* A copy of a file's contents, aligned and with no byte to spare. The caller frees it. */
uint8_t *bundle_copy(const uint8_t *bundle, const struct bundled *file);
/* Put an awkward number somewhere in a file whose name matches the fnmatch() @pattern. */
void bundle_forge(uint8_t *bundle, size_t size, const char *pattern, uint64_t *state);
/*
 * Correct the bundle's CRCs, and return whether any changed. A batch CRC of 0 is left alone, so
 * that the fuzzer can still produce damage.
 */
bool bundle_seal(uint8_t *bundle, size_t size);
/* Write the bundle's files into @store. Of files whose paths clash, the first counts. */
void bundle_unpack(const uint8_t *bundle, size_t size, const char *store);

#endif /* COMMON_BUNDLE_H */
