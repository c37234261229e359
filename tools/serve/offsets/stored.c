// SPDX-License-Identifier: MIT
/*
 * How a commit is stored.
 *
 * The kernel has its offset, and in the tag's upper half its leader epoch. Most commits need no
 * more. One with metadata, or with an offset outside the log, also has an entry in the state, which
 * is written first and counts only while the tag's lower half is that entry's serial number. The
 * kernel clears a tag when anything else moves the offset, so stale metadata is never served.
 *
 * A partition has two keys in the state, which its commits take in turn by their serial numbers' last
 * bit. So a commit that is cut short leaves the one before it whole.
 */
#include <endian.h>
#include <sys/param.h>
#include <sys/random.h>

#include "../state/state.h"
#include "kernel.h"
#include "stored.h"

/* The start of an entry's value. The metadata follows. */
struct __attribute__((packed)) entry {
	uint32_t serial;
	uint64_t offset;
	uint32_t metadata_length;
};

/* A key is the group's name and the topic's, each with a NUL, and then this. */
struct __attribute__((packed)) key_end {
	uint32_t partition;
	uint8_t turn;
};

#define KEY_MAX (2 * (WEIR_NAME_MAX + 1) + sizeof(struct key_end))

static struct bytes make_key(char key[KEY_MAX], const struct topic *topic,
			     const struct weir_committed *committed, uint32_t serial)
{
	struct key_end end = { htole32(committed->partition), serial & 1 };
	char *at = stpcpy(stpcpy(key, committed->group) + 1, topic->name) + 1;

	return (struct bytes){ key, (char *)mempcpy(at, &end, sizeof(end)) - key };
}

bool stored_place_of(struct bytes key, struct stored_place *place)
{
	size_t group, names = key.length - sizeof(struct key_end);
	struct key_end end;

	if (key.length <= sizeof(end))
		return false;
	group = strnlen(key.data, names) + 1;
	if (group >= names || group + strnlen(key.data + group, names - group) + 1 != names)
		return false;
	memcpy(&end, key.data + names, sizeof(end));
	*place = (struct stored_place){ key.data, key.data + group, le32toh(end.partition) };
	return true;
}

/*
 * A consumer that outlived a power cut may commit past records that the cut took, and so past the
 * new records that have their offsets. Its leader epoch shows that. Every later epoch counts,
 * since a second cut can go deeper than the first.
 */
static int64_t rewind_to_epoch(const struct topic *topic, uint32_t partition, struct commit commit)
{
	const struct topic_epochs *epochs = topic_epochs(topic, partition);
	bool is_later = false;

	for (uint32_t i = 0; commit.leader_epoch >= 0 && i < epochs->count; i++) {
		if (is_later)
			commit.offset = MIN(commit.offset, (int64_t)epochs->items[i].start);
		is_later |= epochs->items[i].epoch == (uint32_t)commit.leader_epoch;
	}
	return commit.offset;
}

/* Never 0, and with another last bit than @old. */
static uint32_t next_serial(uint32_t old)
{
	uint32_t random = 0;

	getrandom(&random, sizeof(random), GRND_NONBLOCK);
	return (random & ~1U) | 2 | (~old & 1);
}

struct stored_commit stored_prepare(struct arena *arena, const struct topic *topic,
				    const struct weir_committed *old, struct commit commit)
{
	int64_t offset = rewind_to_epoch(topic, old->partition, commit);
	struct stored_commit stored = {
		.offset = MIN((uint64_t)MAX(offset, 0), old->end),
		.tag = (uint64_t)((uint32_t)commit.leader_epoch + 1) << 32,
	};
	struct entry entry = { .offset = htole64(offset),
			       .metadata_length = htole32(commit.metadata.length) };
	uint32_t serial;
	char *value;

	if (!commit.metadata.length && (int64_t)stored.offset == offset)
		return stored;
	serial = next_serial((uint32_t)old->tag);
	entry.serial = htole32(serial);
	value = arena_alloc(arena, sizeof(entry) + commit.metadata.length);
	memcpy(mempcpy(value, &entry, sizeof(entry)), commit.metadata.data ?: "",
	       commit.metadata.length);
	stored.tag |= serial;
	stored.key = arena_copy(arena, make_key((char[KEY_MAX]){}, topic, old, serial));
	stored.value = (struct bytes){ value, sizeof(entry) + commit.metadata.length };
	return stored;
}

bool stored_is_current(struct bytes value, const struct weir_committed *committed)
{
	struct entry entry;

	if (value.length < sizeof(entry))
		return false;
	memcpy(&entry, value.data, sizeof(entry));
	return le32toh(entry.serial) == (uint32_t)committed->tag &&
	       le32toh(entry.metadata_length) <= value.length - sizeof(entry);
}

int stored_read(const char *group, const struct topic *topic, uint32_t partition, int state_error,
		struct commit *commit)
{
	struct weir_committed committed;
	int error = kernel_committed(group, topic, partition, &committed);
	struct entry entry;
	struct bytes value;

	*commit = NO_COMMIT;
	if (error || committed.offset == WEIR_NO_OFFSET)
		return error == -ENXIO ? 0 : error;
	commit->offset = (int64_t)committed.offset;
	commit->leader_epoch = (int32_t)((uint32_t)(committed.tag >> 32) - 1);
	if (!(uint32_t)committed.tag)
		return 1;
	if (state_error)
		return state_error;
	value = state_get(STATE_COMMIT,
			  make_key((char[KEY_MAX]){}, topic, &committed, (uint32_t)committed.tag));
	/* It is missing only if the state topic was deleted or damaged. The offset still holds. */
	if (!stored_is_current(value, &committed))
		return 1;
	memcpy(&entry, value.data, sizeof(entry));
	commit->offset = (int64_t)le64toh(entry.offset);
	commit->metadata = (struct bytes){ value.data + sizeof(entry),
					   le32toh(entry.metadata_length) };
	return 1;
}
