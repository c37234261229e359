/* SPDX-License-Identifier: GPL-2.0 */
/* The files that some globs stand for, followed through rotation. */
#ifndef WEIR_COLLECT_FILE_SET_H
#define WEIR_COLLECT_FILE_SET_H

#include "log_file.h"

/* Set @globs, which are absolute and end with NULL, and zero the rest. */
struct file_set {
	char **globs;
	/* In the order in which to read them, so that a rotated file comes before its successor. */
	struct log_file **files;
	size_t count;
	uint64_t last_id;
	size_t matches; /* of the globs, at the last scan */
	bool is_full; /* files were passed over, as there are too many */
};

/* Add a file from the state topic, before the first scan. With no @position it is to be forgotten. */
void file_set_restore(struct file_set *set, uint64_t id, const struct position *position,
		      const char *origin, const char *path);
/* Look at the files again, and find what has become of each. */
void file_set_scan(struct file_set *set);
/* Free the files that are forgotten, once the state topic knows that. */
void file_set_prune(struct file_set *set);
void file_set_free(struct file_set *set);

#endif /* WEIR_COLLECT_FILE_SET_H */
