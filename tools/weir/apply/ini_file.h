/* SPDX-License-Identifier: GPL-2.0 */
/* An INI file, line by line. */
#ifndef WEIR_INI_FILE_H
#define WEIR_INI_FILE_H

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
};

void ini_file_read(const char *path, const struct ini_listener *listener, void *context);

#endif /* WEIR_INI_FILE_H */
