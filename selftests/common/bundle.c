// SPDX-License-Identifier: GPL-2.0
#include "bundle.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "check.h"

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define FORGE_TRIES 8

static bool take_path(struct bundled *file, const uint8_t *text, size_t length)
{
	const char *slash;

	if (length >= sizeof(file->path))
		return false;
	*(char *)mempcpy(file->path, text, length) = '\0';
	slash = strchr(file->path, '/');
	file->name = slash ? slash + 1 : file->path;
	return strspn(file->path, "0123456789abcdefghijklmnopqrstuvwxyz-./") == length &&
	       !strchr("./", *file->path) && !strchr(".", *file->name) && !strchr(file->name, '/');
}

bool bundle_next(const uint8_t *bundle, size_t size, struct bundled *file)
{
	const size_t joint = strlen(BUNDLE_JOINT);
	size_t start = file->at ? file->at + file->size + joint : 0, end;

	for (; start < size; start = end + joint) {
		const uint8_t *found = memmem(bundle + start, size - start, BUNDLE_JOINT, joint);

		end = found ? (size_t)(found - bundle) : size;
		found = memchr(bundle + start, '\n', end - start);
		if (found && take_path(file, bundle + start, found - bundle - start)) {
			file->at = found + 1 - bundle;
			file->size = end - file->at;
			return true;
		}
	}
	return false;
}

uint8_t *bundle_copy(const uint8_t *bundle, const struct bundled *file)
{
	uint8_t *copy = malloc(file->size);

	CHECK(copy);
	return memcpy(copy, bundle + file->at, file->size);
}

static uint64_t awkward_number(uint64_t old, uint64_t *state)
{
	static const uint64_t limits[] = {
		0,
		WEIR_EPOCHS_MAX,
		WEIR_PARTITIONS_MAX,
		WEIR_BATCH_COUNT_MAX,
		WEIR_TAIL_COUNT_MAX,
		WEIR_SEGMENT_MAX,
		INT32_MAX,
		UINT32_MAX,
		WEIR_OFFSET_MAX,
		INT64_MAX,
	};
	static const int steps[] = { -8, -2, -1, 0, 1, 2, 8 };
	uint64_t near = random_below(state, 2) ? old : limits[random_below(state, COUNT(limits))];

	return near + steps[random_below(state, COUNT(steps))];
}

/* Much of a file is padding, so this looks for a place that is in use. */
static void forge_number(uint8_t *bytes, size_t size, uint64_t *state)
{
	size_t width = 2U << random_below(state, 3), at = 0;
	__le64 number = 0;

	for (int i = 0; i < FORGE_TRIES && !number; i++) {
		at = random_below(state, size / sizeof(number)) * sizeof(number);
		memcpy(&number, bytes + at, sizeof(number));
	}
	at += random_below(state, sizeof(number) / width) * width;
	number = 0;
	memcpy(&number, bytes + at, width);
	number = weir_to_le64(awkward_number(weir_le64(number), state));
	memcpy(bytes + at, &number, width);
}

void bundle_forge(uint8_t *bundle, size_t size, const char *pattern, uint64_t *state)
{
	struct bundled file = {}, chosen = {};
	uint32_t matches = 0;

	while (bundle_next(bundle, size, &file))
		if (file.size >= sizeof(__le64) && !fnmatch(pattern, file.name, 0) &&
		    !random_below(state, ++matches))
			chosen = file;
	if (matches)
		forge_number(bundle + chosen.at, chosen.size, state);
}

/*
 * seal_meta() and seal_batch() return the length of what they gave a right CRC, or 0. They do
 * not rely on the validator, which is under test.
 */
static size_t seal_meta(uint8_t *bytes, size_t size)
{
	struct weir_meta_header *header = (void *)bytes;
	struct weir_disk_segment *index = (void *)(header + 1);
	size_t length;

	if (size < sizeof(*header) || weir_le64(header->magic) != WEIR_META_MAGIC)
		return 0;
	length = sizeof(*header) + MIN(weir_le32(header->length), size - sizeof(*header));
	header->length = weir_to_le32(length - sizeof(*header));
	if (weir_le16(header->kind) == WEIR_META_INDEX &&
	    length >= sizeof(*header) + sizeof(*index)) {
		size_t entries = weir_le32(index->entries) * sizeof(struct weir_index_entry);

		index->entries_crc = weir_to_le32(
			~weir_crc32c(~0U, bytes + length, MIN(entries, size - length)));
	}
	header->crc = weir_to_le32(weir_meta_crc(header));
	return length;
}

static size_t seal_batch(uint8_t *bytes, size_t size, uint64_t id, uint32_t position)
{
	struct weir_batch_header *header = (void *)bytes;
	size_t length = size < sizeof(*header) ? 0 : weir_le32(header->length);

	if (length < sizeof(*header) || length > size || length % 8)
		return 0;
	if (header->crc)
		header->crc = weir_to_le32(weir_batch_crc(header, length, id, position));
	return length;
}

static void seal_journal(uint8_t *bytes, size_t size)
{
	uint64_t stamp = 0;

	for (size_t at = 0, length; at < size; at += weir_pad(length ?: 1)) {
		length = seal_meta(bytes + at, size - at);
		if (length)
			stamp = weir_le64(((struct weir_meta_header *)(bytes + at))->generation);
		else
			length = seal_batch(bytes + at, size - at, stamp, 0);
	}
}

static void seal_file(const char *name, uint8_t *bytes, size_t size)
{
	struct weir_segment_name segment;

	if (!fnmatch(WEIR_JOURNAL_PREFIX "*", name, 0))
		seal_journal(bytes, size);
	else if (!weir_segment_name_parse(name, &segment) || strcmp(segment.suffix, "log") != 0)
		seal_meta(bytes, size);
	else
		for (size_t at = 0; at < size;)
			at += seal_batch(bytes + at, size - at, segment.id, at) ?: 8;
}

bool bundle_seal(uint8_t *bundle, size_t size)
{
	bool changed = false;

	for (struct bundled file = {}; bundle_next(bundle, size, &file);) {
		uint8_t *copy = bundle_copy(bundle, &file);

		seal_file(file.name, copy, file.size);
		changed |= memcmp(bundle + file.at, copy, file.size) != 0;
		memcpy(bundle + file.at, copy, file.size);
		free(copy);
	}
	return changed;
}

void bundle_unpack(const uint8_t *bundle, size_t size, const char *store)
{
	MUST(mkdir(store, 0700));
	for (struct bundled file = {}; bundle_next(bundle, size, &file);) {
		struct path dir = path_of("%s/%.*s", store, (int)(file.name - file.path),
					  file.path);
		int fd;

		CHECK(!mkdir(dir.text, 0700) || errno == EEXIST || errno == ENOTDIR);
		fd = open(path_of("%s/%s", store, file.path).text,
			  O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
		if (fd < 0) {
			CHECK(errno == EEXIST || errno == ENOTDIR);
			continue;
		}
		CHECK_EQ(file.size, write(fd, bundle + file.at, file.size));
		close(fd);
	}
}
