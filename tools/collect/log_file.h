/* SPDX-License-Identifier: GPL-2.0 */
/* One file that is being collected, under whatever name it has by now. */
#ifndef WEIR_COLLECT_LOG_FILE_H
#define WEIR_COLLECT_LOG_FILE_H

#include <sys/stat.h>

#include "position.h"

/* What stat() says, as far as it matters here. */
struct file_status {
	dev_t device;
	uint64_t inode;
	int64_t birth;
	int64_t modified;
	int64_t changed;
	uid_t owner;
	uint64_t size;
	bool deleted;
};

struct log_file {
	uint64_t id; /* rises in the order in which files were found */
	char *origin; /* the path that its lines are said to come from */
	char *path;
	struct position position;
	struct position committed; /* while @advanced: the position before this transaction */
	struct file_status status; /* as of the last scan; no device until it has been seen */
	int fd; /* or -1 */
	int64_t compressed_at; /* its change time, when it was found to be compressed */

	bool own; /* and not of a collector with other globs */
	bool present; /* the last scan found it */
	bool caught_up; /* before this scan, this run had read all that it had seen of it */
	bool vanished; /* it may have gone with unread lines, and no notice of that is stored yet */
	bool checked; /* @position fitted when the file last changed */
	bool was_unread; /* at the last scan it had lines, and none had been read */
	bool advanced; /* this transaction has lines of it */
	bool dirty; /* the state topic must be told */
	bool stored; /* the state topic has it */
	bool forgotten;
	bool unreadable; /* that has been said */
};

/* The directory of an absolute @path, with its last slash. The caller frees it. */
char *parent_of(const char *path);
/* Of the regular file that @fd is open on, or else that is at @path. Returns an errno. */
int file_status_take(struct file_status *status, int fd, const char *path);
/* Open the file at @path if it is the one with @status, and is not behind another user's link. */
int open_log(const char *path, const struct file_status *status);

/* Let the process open as many files as it may. */
void log_files_raise_limit(void);
/* A descriptor, which lasts until log_file_rest(); or an errno, which has been reported once. */
int log_file_open(struct log_file *file);
/* It stays open, so that its lines outlive a deletion, unless descriptors are short. */
void log_file_rest(struct log_file *file);
void log_file_close(struct log_file *file);
/* Is the file @status, as far as inodes can tell? */
bool log_file_is(const struct log_file *file, const struct file_status *status);
/* Has it been rotated or deleted, and let go by those who wrote it? It must be open. */
bool log_file_is_complete(const struct log_file *file);
/* False, after a message, if what has been read of it might not outlive a power cut. */
bool log_file_sync(struct log_file *file);
/* A deletion that a power cut undid would bring the file back as a new one. */
void log_file_sync_deletion(const struct log_file *file);
/* Drop its position, at the next commit. */
void log_file_forget(struct log_file *file);
void log_file_free(struct log_file *file);

#endif /* WEIR_COLLECT_LOG_FILE_H */
