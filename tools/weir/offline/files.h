/* SPDX-License-Identifier: GPL-2.0 */
/* A store's files. Calls that can fail return a negative errno. */
#ifndef WEIR_OFFLINE_FILES_H
#define WEIR_OFFLINE_FILES_H

#include <dirent.h>
#include <sys/param.h>
#include <weir/meta.h>

#include "../../common/util.h"

struct blob {
	uint8_t *bytes;
	size_t size;
	size_t capacity;
};

/* Adds a copy of @bytes, or zeros for NULL. Returns where, which lasts until the next call. */
void *blob_add(struct blob *blob, const void *bytes, size_t length);
void blob_free(struct blob *blob);
bool all_zeros(const uint8_t *bytes, size_t length);

struct listing {
	struct dirent **entries;
	int count;
};

/* Sorted, and without the names that start with a dot. */
int list_directory(int dir, struct listing *listing);
void listing_free(struct listing *listing);

/* Neither follows a link. -EMEDIUMTYPE for a file that is not a regular one. */
int open_directory(int dir, const char *name);
int open_regular(int dir, const char *name, uint64_t *size);
/* Short only at the end of the file. */
ssize_t read_at(int fd, void *buffer, size_t length, uint64_t position);
/* Leaves alone what it cannot read, and returns the last error. */
int read_around_errors(int fd, uint8_t *to, size_t length, uint64_t position);
/* The file's first @limit bytes. After a read error, zeros stand in for what it cost. */
int read_file(int dir, const char *name, size_t limit, struct blob *blob);
/* A new file, for its owner alone. */
int write_file(int dir, const char *name, const struct blob *blob);
/* What is wrong with a file, in words that can follow its name. */
const char *file_trouble(int error);

#endif /* WEIR_OFFLINE_FILES_H */
