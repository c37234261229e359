/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The work that every transport does. A record is printable, so that line-based peers take it:
 * eight bytes of sequence number, one that names its sender, and text. The receiver compares
 * every byte with what must come next.
 */
#ifndef WORKLOAD_H
#define WORKLOAD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define SENDERS_MAX 64
#define FIRST_SENDER '0'
#define SENDER_AT 8
#define TEXT_AT 9

/* Four bits of the number in each byte, under an '@'. */
#define SEQUENCE_DIGITS 0x0f0f0f0f0f0f0f0fULL
#define SEQUENCE_ZERO 0x4040404040404040ULL

/* A record, with its transport's prefix before it and a newline after. The samples form a cycle. */
struct sample {
	char *record;
	size_t length;
	const struct sample *next;
};

/* How far one sender has got. */
struct progress {
	const struct sample *sample;
	uint64_t sequence;
};

struct sink {
	uint64_t owed; /* records that this lap still waits for */
	int64_t *arrivals; /* if not NULL, gets the time of each */
	struct progress progress[SENDERS_MAX];
};

/* One sample of @size bytes, or with @lines one for each line of that file. */
const struct sample *make_samples(size_t size, const char *lines, unsigned int sender,
				  const char *prefix);
_Noreturn void wrong_record(const struct sink *sink, const char *record, size_t length);
int64_t now(void);

static inline void advance(struct progress *progress)
{
	progress->sequence = (((progress->sequence | ~SEQUENCE_DIGITS) + 1) & SEQUENCE_DIGITS) |
			     SEQUENCE_ZERO;
	progress->sample = progress->sample->next;
}

/* The sequence number of the record that has @number before it. */
static inline uint64_t sequence_of(uint32_t number)
{
	uint64_t digits = (number | (uint64_t)number << 16) & 0x0000ffff0000ffffULL;

	digits = (digits | digits << 8) & 0x00ff00ff00ff00ffULL;
	return ((digits | digits << 4) & SEQUENCE_DIGITS) | SEQUENCE_ZERO;
}

/* The reverse, from the record itself. */
static inline uint32_t sequence_number(const void *record, size_t length)
{
	uint64_t sequence = 0;
	uint32_t number = 0;

	memcpy(&sequence, record, length < sizeof(sequence) ? length : sizeof(sequence));
	for (int shift = 0; shift < 32; shift += 4, sequence >>= 8)
		number |= (sequence & 0xf) << shift;
	return number;
}

/* The next record to send. It lasts until the next call. */
static inline const struct sample *next_sample(struct progress *progress)
{
	const struct sample *sample = progress->sample;

	memcpy(sample->record, &progress->sequence, sizeof(progress->sequence));
	advance(progress);
	return sample;
}

static __always_inline void check(struct sink *sink, const char *record, size_t length)
{
	struct progress *progress;

	if (length < TEXT_AT)
		wrong_record(sink, record, length);
	progress = &sink->progress[(unsigned int)(record[SENDER_AT] - FIRST_SENDER) % SENDERS_MAX];
	if (length != progress->sample->length ||
	    memcmp(record, &progress->sequence, sizeof(progress->sequence)) != 0 ||
	    memcmp(record + TEXT_AT, progress->sample->record + TEXT_AT, length - TEXT_AT) != 0)
		wrong_record(sink, record, length);
	advance(progress);
	sink->owed--;
	if (sink->arrivals)
		*sink->arrivals++ = now();
}

/* For a stream of bytes. With several senders, all records must have one length. */
static inline size_t next_length(const struct sink *sink)
{
	return sink->progress[0].sample->length;
}

#endif /* WORKLOAD_H */
