// SPDX-License-Identifier: GPL-2.0
#include "corrupt.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/check.h"

enum way {
	REMOVE,
	TRUNCATE,
	SWAP,
	GARBAGE,
	FLIP,
	FIFO,
	SYMLINK,
	DIRECTORY,
	/* The ways from here on put a right CRC over a wrong value, in one of many fields. */
	FORGE,
	WAYS = FORGE + 6,
};

enum target {
	TOPIC,
	INDEX,
	LOG,
	PACK,
	TARGETS,
};

static const char *const targets[TARGETS] = { "topic.?", "0-*.idx", "0-*.log", "0-*.pack" };

const unsigned int corruption_cases = WAYS * TARGETS;

struct path clone_topic(struct path model, const char *store, uint32_t number, const char *name)
{
	struct path dir = topic_directory(store, number);

	copy_tree(model.text, dir.text);
	for (int copy = 0; copy < 2; copy++) {
		struct path file = nth_file(dir, "topic.?", copy);
		struct file_image image = image_load(file);
		struct weir_disk_topic *disk = image_section(image);

		disk->id = weir_to_le64(number);
		disk->minor = weir_to_le32(number);
		snprintf(disk->name, sizeof(disk->name), "%s", name);
		image_save_valid(file, image);
	}
	return dir;
}

static void forge_word(void *start, size_t length, uint64_t *state)
{
	__le32 *word = (__le32 *)start + random_below(state, length / sizeof(*word));
	const uint32_t old = weir_le32(*word);
	const uint32_t values[] = {
		0,
		1,
		old + 1,
		old - 1,
		old + 8,
		old - 8,
		old * 2,
		old / 2,
		1U << 30,
		~0U,
		WEIR_TAIL_COUNT_MAX,
		WEIR_SEGMENT_MAX,
	};

	*word = weir_to_le32(values[random_below(state, sizeof(values) / sizeof(*values))]);
}

/* The values stay as they are, so a record that is delivered can still be checked. */
static void forge_batch(struct path file, struct file_image image, uint64_t *state)
{
	struct weir_batch_header *header = (void *)image.bytes;
	uint32_t length = weir_le32(header->length);
	struct weir_segment_name name;

	CHECK(weir_segment_name_parse(strrchr(file.text, '/') + 1, &name));
	if (length && length <= image.size) {
		forge_word(&header->time, sizeof(*header) + 8, state);
		header->count ^= weir_to_le16(random_below(state, 2));
		header->crc = weir_to_le32(weir_batch_crc(header, length, name.id, 0));
	}
	image_save(file, image);
}

static void forge(struct path file, uint64_t *state)
{
	struct file_image image = image_load(file);
	const struct weir_meta_header *header = (void *)image.bytes;
	struct weir_disk_segment *segment = image_payload(image);
	size_t length = weir_le32(header->length);

	if (weir_le64(header->magic) != WEIR_META_MAGIC) {
		forge_batch(file, image, state);
		return;
	}
	if (weir_le16(header->kind) == WEIR_META_INDEX) {
		size_t entries = weir_le32(segment->entries) * sizeof(struct weir_index_entry);

		if (entries && random_below(state, 3) == 0)
			forge_word(segment + 1, entries, state);
		else if (random_below(state, 2))
			forge_word(&segment->flags, 5 * sizeof(__le32), state);
		else
			forge_word(&segment->base_offset, 5 * sizeof(__le64), state);
		segment->entries_crc = weir_to_le32(~weir_crc32c(~0U, segment + 1, entries));
	} else if (weir_le16(header->kind) == WEIR_META_TOPIC) {
		size_t name_at = sizeof(struct weir_section) +
				 offsetof(struct weir_disk_topic, name);
		size_t name_end = sizeof(struct weir_section) + sizeof(struct weir_disk_topic);

		if (random_below(state, 2))
			forge_word(image_payload(image), name_at, state);
		else
			forge_word((char *)image_payload(image) + name_end, length - name_end,
				   state);
	} else {
		forge_word(image_payload(image), length, state);
	}
	image_save_valid(file, image);
}

static void scramble(struct path file, enum way way, uint64_t *state)
{
	struct file_image image = image_load(file);

	if (way == TRUNCATE)
		image.size = random_below(state, image.size);
	else if (way == GARBAGE)
		random_fill(state, image.bytes, image.size);
	else
		image.bytes[random_below(state, image.size)] ^= 1 << random_below(state, 8);
	image_save(file, image);
}

static void replace(struct path file, enum way way, struct path other)
{
	MUST(unlink(file.text));
	if (way == FIFO) {
		MUST(mkfifo(file.text, 0600));
	} else if (way == SYMLINK) {
		MUST(symlink(other.text, file.text));
	} else if (way == DIRECTORY) {
		MUST(mkdir(file.text, 0700));
		MUST(mkdir(path_of("%s/inner", file.text).text, 0700));
	}
}

static void corrupt_file(struct path file, enum way way, struct path other, uint64_t *state)
{
	if (way >= FORGE) {
		forge(file, state);
	} else if (way == SWAP) {
		struct file_image image = image_load(file);

		image_save(file, image_load(other));
		image_save(other, image);
	} else if (way == TRUNCATE || way == GARBAGE || way == FLIP) {
		scramble(file, way, state);
	} else {
		replace(file, way, other);
	}
}

static struct path any_file(struct path dir, const char *pattern, uint64_t *state)
{
	return nth_file(dir, pattern, random_below(state, count_files(dir, pattern)));
}

static void mark_unclean(struct path file)
{
	struct file_image image = image_load(file);

	((struct weir_disk_topic *)image_section(image))->state = weir_to_le32(WEIR_DISK_OPEN);
	image_save_valid(file, image);
}

enum corruption corrupt_topic(struct path dir, unsigned int which, uint64_t *state)
{
	const struct path copies[] = { nth_file(dir, "topic.?", 0), nth_file(dir, "topic.?", 1) };
	const struct path other = any_file(dir, "0-*", state);
	enum way way = which / TARGETS % WAYS;
	uint64_t same_state;

	if (random_below(state, 2)) {
		mark_unclean(copies[0]);
		mark_unclean(copies[1]);
	}
	if (which % TARGETS != TOPIC) {
		corrupt_file(any_file(dir, targets[which % TARGETS], state), way, other, state);
		if (way >= FORGE ? which % TARGETS == INDEX :
				   way == FLIP && which % TARGETS == PACK)
			return CORRUPT_SEGMENT_LOOSELY;
		return CORRUPT_SEGMENT;
	}
	same_state = *state;
	corrupt_file(copies[0], way, other, &same_state);
	if (way >= FORGE || random_below(&same_state, 4))
		corrupt_file(copies[1], way, other, state);
	return CORRUPT_SETTINGS;
}
