/* SPDX-License-Identifier: GPL-2.0 */
/* What the fuzz targets share. A property that does not hold is a failed CHECK(). */
#ifndef FUZZ_H
#define FUZZ_H

#include "../../tools/common/usage.h"
#include "../../tools/weir/offline/files.h"
#include "common/bundle.h"
#include "common/check.h"

/* Each target defines this. True if the parser accepted the input. */
bool fuzz_one(const uint8_t *data, size_t size);

/* A target whose input is a bundle has SEALS_ITS_INPUT. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned int seed);
#define SEALS_ITS_INPUT void *const mutator = LLVMFuzzerCustomMutator
/* The next input had a CRC corrected by the mutator. */
extern bool resealed;

/* Whether @parse accepts every file of a bundle that has some. Each is a private copy. */
bool parse_each_file(const uint8_t *data, size_t size,
		     bool (*parse)(const char *name, struct weir_span file));
/* The one path that a target may make a file or a directory at. Nothing is there. */
const char *scratch_path(void);
const char *scratch_file(const void *bytes, size_t size);

/* Takes a line out of @rest, as a string with no byte to spare. The caller frees it. */
char *take_line(struct weir_span *rest);
bool lies_in(struct weir_span whole, const void *part, size_t length);
/* Compare two byte strings. NULL equals only NULL. */
bool same_bytes(const void *a, size_t a_length, const void *b, size_t b_length);

/* Collect standard output and standard error, until capture_end(). */
void capture_begin(void);
/* The output has a NUL after it, and lasts until the next capture. */
struct weir_span capture_end(void);
const char *captured_errors(void);
/* Whether @work ran to its end, with no usage_error(). */
bool is_understood(void (*work)(void *context), void *context);
/* @text has nothing that put_escaped() would change, but for newlines. */
void check_harmless(struct weir_span text);

#endif /* FUZZ_H */
