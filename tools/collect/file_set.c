// SPDX-License-Identifier: GPL-2.0
/*
 * A scan has four steps:
 *
 *  1. The globs' matches are known files, by their inodes, or else newcomers.
 *  2. A known file that no glob matches is sought in its directory: it was renamed, or deleted.
 *  3. A file whose position no longer fits was truncated. It becomes a newcomer itself.
 *  4. Each newcomer takes over a position that fits it, as logrotate's copy does, or starts at 0.
 *
 * Whenever a file is rotated, its later generations become newcomers too, such as app.log.1 beside
 * app.log. They may have come and gone between two scans.
 */
#include <fnmatch.h>
#include <glob.h>
#include <search.h>
#include <sys/param.h>

#include "../common/system.h"
#include "file_set.h"
#include "generations.h"

/* How long a position is kept for a file that is not there, as its file system may not be yet. */
#define MISSING_NS (7 * 24 * 3600 * NS_PER_SECOND)

/* The positions of all files must fit one transaction. */
#define POSITIONS_MAX (16 << 20)
/* How long after making its copy logrotate may truncate a file. */
#define COPYING_NS (60 * NS_PER_SECOND)

struct newcomer {
	char *path;
	char *origin;
	struct file_status status;
	bool truncated; /* it is a known file, and so nobody's copy */
};

struct scan {
	struct file_set *set;
	struct log_file **by_inode; /* the files that there were when it began */
	size_t known;
	struct newcomer *newcomers;
	size_t count;
	size_t position_bytes; /* about */
	/* In step 4: the files whose positions a newcomer may take over, by origin. */
	struct log_file **displaced;
	size_t displaced_count;
	struct listings listings;
};

static bool matches_globs(const struct file_set *set, const char *path)
{
	for (char **glob = set->globs; *glob; glob++)
		if (!fnmatch(*glob, path, FNM_PATHNAME | FNM_PERIOD))
			return true;
	return false;
}

static struct log_file *add_file(struct file_set *set, uint64_t id, const char *origin,
				 const char *path)
{
	struct log_file *file = must(calloc(1, sizeof(*file)));

	*file = (struct log_file){ id, must(strdup(origin)), must(strdup(path)), .fd = -1 };
	set->last_id = MAX(set->last_id, id);
	*APPEND(set->files, set->count) = file;
	return file;
}

void file_set_restore(struct file_set *set, uint64_t id, const struct position *position,
		      const char *origin, const char *path)
{
	struct log_file *file = add_file(set, id, origin, path);

	file->stored = true;
	file->own = matches_globs(set, origin);
	if (position)
		file->position = *position;
	else
		log_file_forget(file);
}

static int compare_inodes(const void *a, const void *b)
{
	return COMPARE((*(struct log_file *const *)a)->position.inode,
		       (*(struct log_file *const *)b)->position.inode);
}

static struct log_file *find_known(const struct scan *scan, const struct file_status *status)
{
	struct log_file **files = scan->by_inode;
	size_t i = FIRST_WHERE(at, scan->known, files[at]->position.inode >= status->inode);

	for (; i < scan->known && files[i]->position.inode == status->inode; i++)
		if (!files[i]->forgotten && log_file_is(files[i], status))
			return files[i];
	return NULL;
}

static void add_newcomer(struct scan *scan, const char *path, const char *origin,
			 const struct file_status *status)
{
	*APPEND(scan->newcomers, scan->count) =
		(struct newcomer){ must(strdup(path)), must(strdup(origin)), *status, false };
}

static void set_path(struct log_file *file, const char *path)
{
	char *old = file->path;

	if (!strcmp(old, path))
		return;
	file->path = must(strdup(path));
	file->dirty = true;
	free(old);
}

static void see(struct log_file *file, const char *path, const struct file_status *status)
{
	file->checked &= status->changed == file->status.changed &&
			 status->size == file->status.size;
	file->dirty |= file->position.missing_since;
	file->position.missing_since = 0;
	file->status = *status;
	file->present = true;
	file->vanished = false;
	file->own = true;
	set_path(file, path);
}

static bool see_at(struct log_file *file, const char *path)
{
	struct file_status status;

	if (file_status_take(&status, -1, path) || !log_file_is(file, &status))
		return false;
	see(file, path, &status);
	return true;
}

static bool see_if_renamed(struct scan *scan, struct log_file *file)
{
	struct entries entries = listings_find(&scan->listings, file->path, file->origin);

	/* On an overlay, a directory's entries need not give the inodes that stat() does. */
	for (size_t i = 0; i < entries.count; i++)
		if (is_generation_of(entries.all[i].path, file->origin) &&
		    see_at(file, entries.all[i].path))
			return true;
	entries = listings_find(&scan->listings, file->path, "");
	for (size_t i = 0; i < entries.count; i++)
		if (entries.all[i].inode == file->position.inode &&
		    see_at(file, entries.all[i].path))
			return true;
	return false;
}

static void add_later_generations(struct scan *scan, const struct log_file *file)
{
	struct entries entries = listings_find(&scan->listings, file->origin, file->origin);

	for (size_t i = 0; i < entries.count; i++) {
		const char *path = entries.all[i].path;
		struct file_status status;

		if (is_generation_of(path, file->origin) && !file_status_take(&status, -1, path) &&
		    status.modified >= file->position.modified && !find_known(scan, &status))
			add_newcomer(scan, path, file->origin, &status);
	}
}

static int on_glob_error(const char *path, int error)
{
	static bool said;

	if (error != ENOENT && error != ENOTDIR && !said) {
		note("cannot look into %s: %s", path, strerror(error));
		said = true;
	}
	return 0;
}

static void match_globs(struct scan *scan)
{
	glob_t found = { 0 };

	for (char **pattern = scan->set->globs; *pattern; pattern++)
		if (glob(*pattern, found.gl_pathc ? GLOB_APPEND : 0, on_glob_error, &found) ==
		    GLOB_NOSPACE)
			must(NULL);
	scan->set->matches = 0;
	for (size_t i = 0; i < found.gl_pathc; i++) {
		const char *path = found.gl_pathv[i];
		struct file_status status;
		struct log_file *file;

		if (file_status_take(&status, -1, path))
			continue;
		scan->set->matches++;
		file = find_known(scan, &status);
		if (!file)
			add_newcomer(scan, path, path, &status);
		else if (!file->present)
			see(file, path, &status);
	}
	globfree(&found);
}

/* An open file may have been deleted, or moved anywhere. */
static bool see_by_descriptor(struct log_file *file)
{
	struct file_status status;
	char *link, *path;

	if (file->fd < 0 || file_status_take(&status, file->fd, NULL))
		return false;
	link = format_text("/proc/self/fd/%d", file->fd);
	path = status.deleted ? NULL : realpath(link, NULL);
	see(file, path ?: file->path, &status);
	free(path);
	free(link);
	return true;
}

static void locate(struct scan *scan, struct log_file *file)
{
	int64_t since = file->position.missing_since;

	if (see_at(file, file->path) || see_by_descriptor(file) ||
	    (!since && see_if_renamed(scan, file)))
		return;
	if (!since) {
		/* One that was seen rotated was read then, unless it is known to have had more. */
		file->vanished = !file->position.compressed &&
				 (!strcmp(file->path, file->origin) ||
				  file->position.offset < file->status.size);
		file->position.missing_since = wall_time();
		file->dirty = true;
	} else if (wall_time() - since > MISSING_NS) {
		log_file_forget(file);
	}
}

/* False if it was truncated. */
static bool check(struct log_file *file)
{
	if (!file->checked && file->position.offset && log_file_open(file) >= 0) {
		bool failed;

		errno = 0;
		file->checked = position_fits(&file->position, file->fd);
		failed = errno;
		log_file_rest(file);
		return file->checked || failed;
	}
	return true;
}

static bool is_at_origin(const struct log_file *file)
{
	return !file->position.missing_since && !file->status.deleted &&
	       !strcmp(file->path, file->origin);
}

/* A position at the very start fits any file, also one that was truncated just before the read. */
static bool may_be_truncated_unseen(const struct log_file *file)
{
	return file->was_unread ||
	       (!file->position.offset && file->status.modified != file->position.modified);
}

/* A position that has lost its file is kept as a missing one, for a copy to take over. */
static void orphan(struct scan *scan, struct log_file *file)
{
	add_newcomer(scan, file->path, file->origin, &file->status);
	scan->newcomers[scan->count - 1].truncated = true;
	log_file_close(file);
	file->vanished = !file->caught_up;
	file->position.birth = -1;
	file->position.missing_since = wall_time();
	file->present = false;
	file->dirty = true;
}

/* Has it lost its inode, with a position that another could take over? */
static bool is_displaced(const struct log_file *file)
{
	return !file->forgotten && file->own && file->position.offset &&
	       (!file->present || file->status.deleted);
}

/* Might @file's lines be in @newcomer, although that is another inode? */
static bool may_be_copy(const struct log_file *file, const struct newcomer *newcomer)
{
	if (!is_displaced(file))
		return false;
	if (file->position.birth == -1)
		return !strncmp(file->path, newcomer->path,
				strrchr(file->path, '/') + 1 - file->path);
	/* An editor saves a new file in the old one's place. But a new log may start as the last did. */
	return file->position.offset >= TAIL_MAX && !strcmp(file->path, newcomer->path);
}

/* Lines that were written after the copy was made, and before the truncation, are not in it. */
static bool take_shorter_copy(struct log_file *file, const struct newcomer *newcomer, int fd)
{
	uint64_t size = newcomer->status.size;
	struct position end = file->position;

	if (file->position.birth != -1 || !is_generation_of(newcomer->path, file->origin) ||
	    !size || size >= end.offset || !position_has_head(&end, fd, size) ||
	    !position_take(&end, fd, size))
		return false;
	file->position = end;
	return true;
}

static bool takes_over(struct log_file *file, const struct newcomer *newcomer, int fd)
{
	return may_be_copy(file, newcomer) &&
	       (position_fits(&file->position, fd) || take_shorter_copy(file, newcomer, fd));
}

/* Logs may all start with the same banner, so a file that is named like its original goes first. */
static struct log_file *find_predecessor(const struct scan *scan, const struct newcomer *newcomer,
					 int fd)
{
	struct log_file **files = scan->displaced;
	size_t count = scan->displaced_count, stem = stem_length(newcomer->path);
	size_t i = FIRST_WHERE(at, count, strncmp(files[at]->origin, newcomer->path, stem) >= 0);

	if (newcomer->truncated)
		return NULL;
	/* An origin sorts after its stem, and before its generations. */
	for (; i < count && strcmp(files[i]->origin, newcomer->path) < 0; i++)
		if (is_generation_of(newcomer->path, files[i]->origin) &&
		    takes_over(files[i], newcomer, fd))
			return files[i];
	for (i = 0; i < count; i++)
		if (takes_over(files[i], newcomer, fd))
			return files[i];
	return NULL;
}

/* Does the file at @path have all that @fd has, and so is that a copy of it? */
static bool is_copy_of(const struct scan *scan, const char *path, int fd, uint64_t size)
{
	struct file_status status;
	struct position end = { 0 };
	const struct log_file *known;
	bool is_copy;
	int original;

	if (!matches_globs(scan->set, path) || file_status_take(&status, -1, path))
		return false;
	original = open_log(path, &status);
	if (original < 0)
		return false;
	is_copy = !position_take(&end, fd, size) || position_fits(&end, original);
	/* If it has been truncated since step 3, the next scan will know what this is. */
	known = find_known(scan, &status);
	is_copy |= known && !position_fits(&known->position, original);
	close(original);
	return is_copy;
}

/* Is @newcomer a copy of a file that is named as the first @length bytes of it, less a number? */
static bool is_numbered_copy(const struct scan *scan, const struct newcomer *newcomer, int fd,
			     size_t length)
{
	char *numbered = must(strndup(newcomer->path, length));
	bool is_copy = false;

	for (size_t at = stem_length(numbered); at < length && !is_copy; at++) {
		char *stem = must(strndup(numbered, at));
		char *original = format_text("%s%s", stem, newcomer->path + length);

		is_copy = is_generation_of(numbered, stem) &&
			  is_copy_of(scan, original, fd, newcomer->status.size);
		free(original);
		free(stem);
	}
	free(numbered);
	return is_copy;
}

/* logrotate copies a file before it truncates it, and the copy's lines are the original's. */
static bool is_copy_of_live_file(const struct scan *scan, const struct newcomer *newcomer, int fd)
{
	const char *path = newcomer->path, *extension = strrchr(strrchr(path, '/'), '.');

	if (is_numbered_copy(scan, newcomer, fd, strlen(path)))
		return true;
	/* app.1.log may also be a log of its own, which happens to start as app.log does. */
	return extension && wall_time() - newcomer->status.changed < COPYING_NS &&
	       is_numbered_copy(scan, newcomer, fd, extension - path);
}

static size_t position_size(const char *origin, const char *path)
{
	return sizeof(struct position) + strlen(origin) + strlen(path);
}

static struct log_file *add_new_file(struct scan *scan, const struct newcomer *newcomer)
{
	struct file_set *set = scan->set;
	struct log_file *file;

	scan->position_bytes += position_size(newcomer->origin, newcomer->path);
	if (scan->position_bytes > POSITIONS_MAX && !newcomer->truncated) {
		if (!set->is_full)
			note("passing over %s and others: there are too many files",
			     newcomer->path);
		set->is_full = true;
		return NULL;
	}
	file = add_file(set, MAX(set->last_id + 1, (uint64_t)wall_time()), newcomer->origin,
			newcomer->path);
	file->position.modified = newcomer->status.modified;
	return file;
}

static void admit(struct scan *scan, const struct newcomer *newcomer)
{
	int fd = open_log(newcomer->path, &newcomer->status);
	struct log_file *file = fd < 0 ? NULL : find_predecessor(scan, newcomer, fd);
	bool waits = fd == -ENOENT ||
		     (!file && fd >= 0 && is_copy_of_live_file(scan, newcomer, fd));

	if (fd >= 0)
		close(fd);
	if (!file && !waits)
		file = add_new_file(scan, newcomer);
	if (!file)
		return;
	log_file_close(file);
	file->position.inode = newcomer->status.inode;
	file->position.birth = newcomer->status.birth;
	file->dirty = true;
	see(file, newcomer->path, &newcomer->status);
	if (log_file_open(file) >= 0)
		log_file_rest(file);
}

static int compare_identities(const void *a, const void *b)
{
	const struct file_status *x = a, *y = b;

	return COMPARE(x->inode, y->inode) ?: COMPARE(x->device, y->device);
}

static int compare_origins(const void *a, const void *b)
{
	const struct log_file *x = *(struct log_file *const *)a, *y = *(struct log_file *const *)b;

	return strcmp(x->origin, y->origin) ?: COMPARE(x->id, y->id);
}

/* Oldest first. Within a tick of the clock, app.log.2 comes before app.log.1 and app.log. */
static int compare_newcomers(const void *a, const void *b)
{
	const struct newcomer *x = a, *y = b;
	size_t stem = stem_length(x->path), other = stem_length(y->path);

	return COMPARE(x->status.modified, y->status.modified)	  ?:
		       memcmp(x->path, y->path, MIN(stem, other)) ?:
		       COMPARE(stem, other)			  ?:
		       strverscmp(y->path, x->path)		  ?:
								    strcmp(x->origin, y->origin);
}

static void admit_all(struct scan *scan)
{
	void *admitted = NULL;

	if (!scan->count)
		return;
	scan->displaced = must(calloc(scan->known + 1, sizeof(void *)));
	for (size_t i = 0; i < scan->known; i++)
		if (is_displaced(scan->set->files[i]))
			scan->displaced[scan->displaced_count++] = scan->set->files[i];
	qsort(scan->displaced, scan->displaced_count, sizeof(void *), compare_origins);
	qsort(scan->newcomers, scan->count, sizeof(*scan->newcomers), compare_newcomers);
	for (size_t i = 0; i < scan->count; i++) {
		const struct file_status *status = &scan->newcomers[i].status;

		/* A file may have been found twice, or under two names. */
		if (*(void **)must(tsearch(status, &admitted, compare_identities)) == status)
			admit(scan, &scan->newcomers[i]);
	}
	for (size_t i = 0; i < scan->count; i++) {
		tdelete(&scan->newcomers[i].status, &admitted, compare_identities);
		free(scan->newcomers[i].path);
		free(scan->newcomers[i].origin);
	}
	free(scan->newcomers);
	free(scan->displaced);
}

static int compare_ids(const void *a, const void *b)
{
	return COMPARE((*(struct log_file *const *)a)->id, (*(struct log_file *const *)b)->id);
}

/* By origin, and in each the file that is still there, or else the latest, comes first. */
static int compare_generations(const void *a, const void *b)
{
	const struct log_file *x = *(struct log_file *const *)a, *y = *(struct log_file *const *)b;
	int order = strcmp(x->origin, y->origin) ?: is_at_origin(y) - is_at_origin(x);

	return order ?: COMPARE(y->position.modified, x->position.modified);
}

/* A scan may have come between a rename and the new file, and that may be renamed by now. */
static void search_vacant_origins(struct scan *scan)
{
	struct log_file **files = must(calloc(scan->known + 1, sizeof(void *)));
	size_t count = 0;

	for (size_t i = 0; i < scan->known; i++)
		if (scan->set->files[i]->own && !scan->set->files[i]->forgotten)
			files[count++] = scan->set->files[i];
	qsort(files, count, sizeof(void *), compare_generations);
	for (size_t i = 0; i < count; i++)
		if ((!i || strcmp(files[i - 1]->origin, files[i]->origin) != 0) &&
		    !is_at_origin(files[i]))
			add_later_generations(scan, files[i]);
	free(files);
}

void file_set_scan(struct file_set *set)
{
	struct scan scan = { .set = set,
			     .by_inode = must(calloc(set->count + 1, sizeof(void *))),
			     .known = set->count };
	bool *rotated = must(calloc(set->count + 1, sizeof(bool)));

	if (set->count)
		qsort(set->files, set->count, sizeof(void *), compare_ids);
	for (size_t i = 0; i < set->count; i++) {
		struct log_file *file = set->files[i];

		rotated[i] = file->own && !file->forgotten && is_at_origin(file);
		file->caught_up = file->present && file->position.offset >= file->status.size;
		file->present = false;
		scan.by_inode[i] = file;
		if (file->own)
			scan.position_bytes += position_size(file->origin, file->path);
	}
	qsort(scan.by_inode, scan.known, sizeof(void *), compare_inodes);

	search_vacant_origins(&scan);
	listings_drop(&scan.listings);
	match_globs(&scan);
	for (size_t i = 0; i < scan.known; i++) {
		struct log_file *file = set->files[i];

		if (!file->own || file->forgotten)
			continue;
		if (!file->present)
			locate(&scan, file);
		if (file->present && !check(file))
			orphan(&scan, file);
		rotated[i] &= !is_at_origin(file) || may_be_truncated_unseen(file);
	}
	/* A listing from before a file's truncation was noticed might lack its copy. */
	listings_drop(&scan.listings);
	for (size_t i = 0; i < scan.known; i++)
		if (rotated[i])
			add_later_generations(&scan, set->files[i]);
	admit_all(&scan);

	for (size_t i = 0; i < set->count; i++) {
		struct log_file *file = set->files[i];

		file->was_unread = file->present && !file->position.offset && file->status.size &&
				   file->compressed_at != file->status.changed;
		/* The copy is made before the truncation, so none can come later. */
		if (file->position.birth == -1 && !file->forgotten)
			log_file_forget(file);
	}
	listings_drop(&scan.listings);
	free(scan.by_inode);
	free(rotated);
}

void file_set_prune(struct file_set *set)
{
	size_t kept = 0;

	for (size_t i = 0; i < set->count; i++) {
		if (set->files[i]->forgotten && !set->files[i]->dirty && !set->files[i]->vanished)
			log_file_free(set->files[i]);
		else
			set->files[kept++] = set->files[i];
	}
	set->count = kept;
}

void file_set_free(struct file_set *set)
{
	while (set->count)
		log_file_free(set->files[--set->count]);
	free(set->files);
}
