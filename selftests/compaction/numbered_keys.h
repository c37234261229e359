/* SPDX-License-Identifier: GPL-2.0 */
/* Shorthand for the suites that fill compacted topics. */
#ifndef COMPACTION_NUMBERED_KEYS_H
#define COMPACTION_NUMBERED_KEYS_H

#include "common/client.h"
#include "common/kernel.h"

#define CREATE(extra, ...) \
	topic_create(&self->topic, SETTINGS(.flags = WEIR_TOPIC_COMPACT | (extra), __VA_ARGS__))
#define VALUE_MAX 1024
#define NONE (~0ULL)

/* A key is a number, and a value starts with its version. A @length of 0 deletes the key. */
static inline int put(struct weir_producer *producer, uint32_t key, uint64_t version, size_t length)
{
	uint64_t value[VALUE_MAX / 8] = { version };

	return weir_producer_send_message(producer, MESSAGE(.key = &key, .key_length = sizeof(key),
							    .value = length ? value : NULL,
							    .value_length = length));
}

/* Every @step-th key from @first to before @end. Returns the flush's result. */
static inline int put_keys(const struct topic *topic, uint32_t first, uint32_t end, uint32_t step,
			   uint64_t version, size_t length)
{
	struct weir_producer *producer = PRODUCER(topic);

	for (uint32_t key = first; key < end; key += step)
		MUST(put(producer, key, version, length));
	return weir_producer_close(producer);
}

static inline uint64_t version_in(const struct weir_record *record)
{
	return record->value ? *(const uint64_t *)record->value : NONE;
}

static inline uint32_t key_in(const struct weir_record *record)
{
	uint32_t key;

	CHECK_EQ(sizeof(key), record->key_length);
	memcpy(&key, record->key, sizeof(key));
	return key;
}

/* The key's version, NONE, or a negative errno. */
static inline int64_t get(const struct topic *topic, uint32_t key)
{
	struct weir_record *record;
	int found = weir_get(topic->name, WEIR_ALL_PARTITIONS, &key, sizeof(key), &record);
	uint64_t version = found > 0 ? version_in(record) : NONE;

	if (found > 0) {
		CHECK_EQ(key, key_in(record));
		weir_record_free(record);
	}
	return found < 0 ? found : (int64_t)version;
}

static inline void compact(const struct topic *topic)
{
	MUST(weir_compact(topic->name, TIMEOUT_MS));
}

#endif /* COMPACTION_NUMBERED_KEYS_H */
