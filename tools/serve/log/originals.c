// SPDX-License-Identifier: MIT
/* The latest compressed batches, by what their first record holds. */
#include "../base/loop.h"
#include "../base/map.h"
#include "../records/writer.h"
#include "originals.h"

#define KEPT_BYTES_MAX (4 << 20)
/* What the map takes for each, about. */
#define ENTRY_BYTES 192
/* A fetch writes the records out to compare them, so this bounds its memory and its time. */
#define UNPACKED_BYTES_MAX (8 << 20)
/* All are dropped this long after the last was kept. */
#define IDLE_MS 10000

struct key {
	uint64_t topic;
	int64_t timestamp;
	uint32_t partition, value_crc;
};

#define KEY_BYTES(key) ((struct bytes){ (const char *)&(key), sizeof(key) })

static struct map originals;
static size_t kept_bytes;

static void release(void *value)
{
	struct original *original = value;

	if (original)
		kept_bytes -= original->length + ENTRY_BYTES;
	free(original);
}

static void drop_all(int fd, short what, void *context)
{
	map_clear(&originals, release);
}

void original_keep(const struct topic *topic, uint32_t partition, struct bytes batch,
		   const struct batch_digest *digest)
{
	static struct event *timer;
	const struct batch_header *header = (const void *)batch.data;
	struct key key = { topic->id, (int64_t)be64toh(header->base_timestamp), partition,
			   digest->first_value_crc };
	struct original *original;

	if (!topic->keeps_codec || topic->log_append_time ||
	    (be16toh(header->attributes) & ~BATCH_CODEC) ||
	    batch.length >= sizeof(*header) + digest->length || batch.length > KEPT_BYTES_MAX / 2 ||
	    digest->length > UNPACKED_BYTES_MAX)
		return;
	original = must(malloc(sizeof(*original) + batch.length));
	*original = (struct original){ *digest, batch.length, *header };
	memcpy(original->records, header + 1, batch.length - sizeof(*header));
	original->header.producer_id = UINT64_MAX;
	original->header.producer_epoch = UINT16_MAX;
	original->header.base_sequence = UINT32_MAX;
	original->header.crc = htobe32(batch_crc(&original->header, batch.length));

	kept_bytes += batch.length + ENTRY_BYTES;
	release(map_remove(&originals, KEY_BYTES(key)));
	map_put(&originals, KEY_BYTES(key), original);
	while (kept_bytes > KEPT_BYTES_MAX)
		release(map_remove(&originals, originals.first->key));
	if (!timer)
		timer = must(evtimer_new(event_loop, drop_all, NULL));
	timer_start(timer, IDLE_MS);
}

bool originals_exist(void)
{
	return originals.count;
}

const struct original *original_find(const struct topic *topic, uint32_t partition,
				     const struct weir_record *first)
{
	struct key key = { topic->id, record_timestamp(first), partition,
			   weir_checksum(0, first->value ?: "", first->value_length) };

	return map_get(&originals, KEY_BYTES(key));
}
