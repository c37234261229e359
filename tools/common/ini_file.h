/* SPDX-License-Identifier: MIT */
/* An INI file, line by line. */
#ifndef WEIR_COMMON_INI_FILE_H
#define WEIR_COMMON_INI_FILE_H

#include <stdbool.h>

/* A line of 0 stands for the whole file. */
struct location {
	const char *file;
	unsigned int line;
};

/* Texts last until the call returns, and may be changed. */
struct ini_listener {
	/* @heading is what the brackets hold, or NULL after a mistake in them. */
	void (*section)(void *context, struct location location, char *heading);
	void (*key)(void *context, struct location location, const char *key, char *value);
	void (*mistake)(void *context, struct location location, const char *message);
	/* An example for messages, with its brackets. */
	const char *usual_heading;
};

void ini_file_read(const char *path, const struct ini_listener *listener, void *context);
/* Whether @typed is @name, such as "max-record", whatever its case and separators. */
bool is_same_key(const char *typed, const char *name);

#endif /* WEIR_COMMON_INI_FILE_H */
