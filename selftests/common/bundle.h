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

/* Start with @file zeroed. Passes over a file whose path is not allowed. */
bool bundle_next(const uint8_t *bundle, size_t size, struct bundled *file);
/* The contents, aligned and with no byte to spare. The caller frees them. */
uint8_t *bundle_copy(const uint8_t *bundle, const struct bundled *file);
/* Put an awkward number somewhere in a file whose name matches the fnmatch() @pattern. */
void bundle_forge(uint8_t *bundle, size_t size, const char *pattern, uint64_t *state);
/* Whether any CRC had to be put right. A batch's that is 0 is left, so that damage can last. */
bool bundle_seal(uint8_t *bundle, size_t size);
/* Of files whose paths clash, the first counts. */
void bundle_unpack(const uint8_t *bundle, size_t size, const char *store);

#endif /* COMMON_BUNDLE_H */
