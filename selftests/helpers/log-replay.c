// SPDX-License-Identifier: GPL-2.0
/*
 * Replay a dm-log-writes log as far as a crash.
 *
 *	log-replay LOG			print how many crash points lie before the mark "cut"
 *	log-replay LOG POINT SEED IMAGE	write to IMAGE, and print the marks made by then
 *
 * A crash point is the last moment before a flush or a FUA write completes. Each write since the
 * one before is then kept, dropped or torn as SEED decides; 0 drops them all.
 */
#include <endian.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/check.h"

#define LOG_MAGIC 0x6a736677736872ULL

enum {
	FLUSH = 1,
	FUA = 2,
	DISCARD = 4,
	MARK = 8
};

struct log_super {
	uint64_t magic;
	uint64_t version;
	uint64_t entries;
	uint32_t sector_size;
};

/*
 * An entry of the log. It has a sector to itself, which also holds a mark's text. A write's data
 * follow that sector.
 */
struct log_entry {
	uint64_t sector;
	uint64_t sectors;
	uint64_t flags;
	uint64_t text_length;
	char text[];
};

static const char *log_end;
static size_t sector_size;

static bool has(const struct log_entry *entry, uint64_t flags)
{
	return le64toh(entry->flags) & flags;
}

static const struct log_entry *after(const struct log_entry *entry)
{
	uint64_t sectors = has(entry, DISCARD) ? 0 : le64toh(entry->sectors);
	const char *next = (const char *)entry + (1 + sectors) * sector_size;

	CHECK(next + sector_size <= log_end);
	return (const void *)next;
}

static const struct log_entry *open_log(const char *path)
{
	int fd = MUST(open(path, O_RDONLY));
	size_t size = MUST(lseek(fd, 0, SEEK_END));
	const char *bytes = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0);
	const struct log_super *super = (const void *)bytes;

	CHECK(bytes != MAP_FAILED);
	CHECK(le64toh(super->magic) == LOG_MAGIC && le64toh(super->version) == 1);
	sector_size = le32toh(super->sector_size);
	log_end = bytes + size;
	return (const void *)(bytes + sector_size);
}

static bool is_cut(const struct log_entry *entry)
{
	return has(entry, MARK) && le64toh(entry->text_length) == 3 &&
	       !memcmp(entry->text, "cut", 3);
}

static void put(int image, const struct log_entry *entry, uint64_t first, uint64_t count)
{
	const char *data = (const char *)entry + (1 + first) * sector_size;

	/* A disk may ignore a discard. */
	if (count && !has(entry, DISCARD))
		CHECK_EQ(count * sector_size,
			 pwrite(image, data, count * sector_size,
				(le64toh(entry->sector) + first) * sector_size));
}

static void put_by_chance(int image, const struct log_entry *entry, uint64_t *dice)
{
	uint32_t fate = random_below(dice, 4);

	/* Tear no journal's commit block, since ext4 may then refuse to mount. */
	if (fate == 1 && has(entry, FUA) && le64toh(entry->sectors) * sector_size <= 4 * KIB)
		fate = 0;
	if (fate >= 2)
		put(image, entry, 0, le64toh(entry->sectors));
	for (uint64_t i = 0; fate == 1 && i < le64toh(entry->sectors); i++)
		if (random_below(dice, 4))
			put(image, entry, i, 1);
}

/* The log lists a plain write only just before the flush that covers it. */
static void replay(const struct log_entry *entry, unsigned long point, uint64_t seed, int image)
{
	uint64_t dice = seed << 32 | point << 16;

	for (unsigned long passed = 0; !is_cut(entry); entry = after(entry)) {
		if (has(entry, MARK))
			printf("%.*s\n", (int)le64toh(entry->text_length), entry->text);
		else if (passed < point)
			put(image, entry, 0, le64toh(entry->sectors));
		else if (seed && !has(entry, FLUSH))
			put_by_chance(image, entry, &dice);
		if (has(entry, FLUSH | FUA) && passed++ == point)
			break;
	}
	puts("cut");
}

int main(int argc, char **argv)
{
	const struct log_entry *entry;
	unsigned long points = 0;

	CHECK(argc == 2 || argc == 5);
	entry = open_log(argv[1]);
	if (argc == 5) {
		replay(entry, strtoul(argv[2], NULL, 10), strtoull(argv[3], NULL, 10),
		       MUST(open(argv[4], O_WRONLY)));
		return 0;
	}
	for (; !is_cut(entry); entry = after(entry))
		points += has(entry, FLUSH | FUA);
	printf("%lu\n", points);
	return 0;
}
