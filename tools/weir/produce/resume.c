// SPDX-License-Identifier: GPL-2.0
/*
 * A name's sequence number is committed atomically with its records, and need only rise. So it
 * can hold all that a later run must know:
 *
 *   bit 63          set; without it, the number is a count of records
 *   bits 62 to 23   the length of the input, in bytes
 *   bits 22 to 0    part of a CRC of the topic's id and those bytes
 */
#include <sys/param.h>

#include <weir/env.h>

#include "../../common/util.h"
#include "resume.h"

#define HAS_LENGTH (1ULL << 63)
#define CRC_BITS 23
#define CRC_MASK ((1U << CRC_BITS) - 1)
#define LENGTH_MAX ((HAS_LENGTH - 1) >> CRC_BITS)

void resume_start(struct resume *resume, uint64_t topic_id, uint64_t sequence)
{
	uint64_t id = htole64(topic_id);

	*resume = (struct resume){ .crc = weir_crc32c(~0U, &id, sizeof(id)) };
	if (sequence & HAS_LENGTH)
		resume->committed = sequence;
	else
		resume->counted = sequence;
}

static uint64_t committed_length(const struct resume *resume)
{
	return (resume->committed >> CRC_BITS) & LENGTH_MAX;
}

static void add_bytes(struct resume *resume, const char *bytes, size_t length)
{
	resume->crc = weir_crc32c(resume->crc, bytes, length);
	resume->length += length;
}

int64_t resume_take(struct resume *resume, const struct line *line)
{
	uint64_t length = line->length + !line->unterminated, target = committed_length(resume);
	uint64_t old = resume->length < target ? MIN(length, target - resume->length) : 0;

	if (length > LENGTH_MAX - resume->length)
		return -EFBIG;
	add_bytes(resume, line->bytes, old);
	if (old && resume->length == target && resume_sequence(resume) != resume->committed)
		return -ESTALE;
	add_bytes(resume, line->bytes + old, length - old);
	return (int64_t)old;
}

bool resume_skips(struct resume *resume)
{
	if (!resume->counted)
		return false;
	resume->counted--;
	return true;
}

uint64_t resume_sequence(const struct resume *resume)
{
	return HAS_LENGTH | resume->length << CRC_BITS | (resume->crc & CRC_MASK);
}

bool resume_has_caught_up(const struct resume *resume)
{
	return !resume->counted && resume->length >= committed_length(resume);
}
