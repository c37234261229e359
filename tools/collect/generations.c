// SPDX-License-Identifier: GPL-2.0
/* A log's generations start with its own path, so in a sorted listing they lie together. */
#include <ctype.h>
#include <dirent.h>
#include <search.h>

#include "../common/report.h"
#include "generations.h"
#include "log_file.h"

struct listing {
	char *directory;
	struct entries entries;
};

size_t stem_length(const char *path)
{
	size_t length = strlen(path), stem = length;

	for (size_t at = length; at-- && strchr("0123456789.-_T:", path[at]);)
		if (strchr(".-_", path[at]) && isdigit((unsigned char)path[at + 1]))
			stem = at;
	return stem;
}

bool is_generation_of(const char *path, const char *origin)
{
	size_t length = strlen(origin);

	return !strncmp(path, origin, length) && path[length] && strchr(".-_", path[length]) &&
	       isdigit((unsigned char)path[length + 1]) && stem_length(path) <= length;
}

static int compare_listings(const void *a, const void *b)
{
	return strcmp(((const struct listing *)a)->directory,
		      ((const struct listing *)b)->directory);
}

static int compare_entries(const void *a, const void *b)
{
	return strcmp(((const struct directory_entry *)a)->path,
		      ((const struct directory_entry *)b)->path);
}

static struct entries list(const char *parent)
{
	DIR *directory = opendir(parent);
	struct entries entries = { 0 };
	const struct dirent *entry;

	if (!directory)
		return entries;
	while ((entry = readdir(directory)))
		if (entry->d_type != DT_LNK)
			*APPEND(entries.all, entries.count) = (struct directory_entry){
				format_text("%s%s", parent, entry->d_name), entry->d_ino
			};
	closedir(directory);
	if (entries.count)
		qsort(entries.all, entries.count, sizeof(*entries.all), compare_entries);
	return entries;
}

static void free_listing(void *pointer)
{
	struct listing *listing = pointer;

	while (listing->entries.count)
		free(listing->entries.all[--listing->entries.count].path);
	free(listing->entries.all);
	free(listing->directory);
	free(listing);
}

static struct entries list_beside(struct listings *listings, const char *path)
{
	struct listing *fresh = must(calloc(1, sizeof(*fresh))), **found;

	fresh->directory = parent_of(path);
	found = must(tsearch(fresh, &listings->tree, compare_listings));
	if (*found == fresh)
		fresh->entries = list(fresh->directory);
	else
		free_listing(fresh);
	return (*found)->entries;
}

struct entries listings_find(struct listings *listings, const char *path, const char *prefix)
{
	struct entries entries = list_beside(listings, path);
	size_t length = strlen(prefix);
	size_t first = FIRST_WHERE(at, entries.count, strcmp(entries.all[at].path, prefix) >= 0);
	size_t end = FIRST_WHERE(at, entries.count,
				 strncmp(entries.all[at].path, prefix, length) > 0);

	return (struct entries){ first < end ? entries.all + first : NULL, end - first };
}

void listings_drop(struct listings *listings)
{
	tdestroy(listings->tree, free_listing);
	listings->tree = NULL;
}
