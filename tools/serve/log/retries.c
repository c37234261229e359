// SPDX-License-Identifier: MIT
/*
 * Idempotent batches that were refused for now, and that their producers will send again.
 *
 * The cause, such as a stop of the store, can end while later batches are on their way. Those then
 * find a gap in the sequence. librdkafka takes that error for fatal if an earlier attempt may have
 * been stored, so they get the first batch's error instead, and all come again in order.
 */
#include <endian.h>

#include "../base/map.h"
#include "retries.h"

#define AWAITED_MAX 1024
/* An idempotent producer has at most five requests under way. Any further gap is its own doing. */
#define FOLLOWING_MAX 4

struct key {
	uint64_t producer_id;
	int32_t partition;
	char topic[WEIR_NAME_MAX + 1];
};

struct retry {
	uint32_t sequence;
	uint16_t epoch;
	int16_t error;
	unsigned int followed; /* by this many batches that found its gap */
};

/* The retries by struct key, oldest first. */
static struct map awaited;

static bool can_be_awaited(const struct produced_batch *produced)
{
	return is_idempotent(produced) && produced->topic.length <= WEIR_NAME_MAX;
}

static struct bytes key_of(const struct produced_batch *produced, struct key *key)
{
	key->producer_id = header_of(produced)->producer_id;
	key->partition = produced->response->index;
	memcpy(key->topic, produced->topic.data, produced->topic.length);
	return (struct bytes){ (const char *)key,
			       offsetof(struct key, topic) + produced->topic.length };
}

static struct retry *find_retry(const struct produced_batch *produced)
{
	struct retry *retry;
	struct key key;

	if (!awaited.count || !can_be_awaited(produced))
		return NULL;
	retry = map_get(&awaited, key_of(produced, &key));
	return retry && retry->epoch == be16toh(header_of(produced)->producer_epoch) ? retry : NULL;
}

/* Sequence numbers wrap, so the nearer way round decides. */
static bool is_before(uint32_t sequence, uint32_t other)
{
	uint32_t distance = (other - sequence) & WEIR_SEQUENCE_MAX;

	return distance && distance <= WEIR_SEQUENCE_MAX / 2;
}

static uint32_t sequence_of(const struct produced_batch *produced)
{
	return be32toh(header_of(produced)->base_sequence);
}

bool retries_precede(const struct produced_batch *produced)
{
	const struct retry *retry = find_retry(produced);

	return retry && is_before(retry->sequence, sequence_of(produced));
}

static void await(const struct produced_batch *produced)
{
	struct retry *retry = must(malloc(sizeof(*retry)));
	struct key key;

	*retry = (struct retry){
		.sequence = sequence_of(produced),
		.epoch = be16toh(header_of(produced)->producer_epoch),
		.error = produced->response->error_code,
	};
	free(map_put(&awaited, key_of(produced, &key), retry));
	if (awaited.count > AWAITED_MAX)
		free(map_remove(&awaited, awaited.first->key));
}

static void forget(const struct produced_batch *produced)
{
	struct key key;

	free(map_remove(&awaited, key_of(produced, &key)));
}

void retries_review(struct produced_batch *produced)
{
	struct produced_partition *response = produced->response;
	struct retry *retry = find_retry(produced);

	if (!can_be_awaited(produced))
		return;
	switch (response->error_code) {
	case KAFKA_UNKNOWN_TOPIC_OR_PARTITION:
	case KAFKA_REQUEST_TIMED_OUT:
	case KAFKA_NOT_ENOUGH_REPLICAS:
	case KAFKA_STORAGE_ERROR:
		if (!retries_precede(produced))
			await(produced);
		return;
	case KAFKA_OUT_OF_ORDER_SEQUENCE_NUMBER:
		if (retries_precede(produced) && retry->followed++ < FOLLOWING_MAX) {
			response->error_code = retry->error;
			response->error_message = bytes_of("an earlier batch must be sent again");
			return;
		}
	}
	/* An earlier batch may end later, if it waits for the disk, and then leaves the gap as it is. */
	if (!retry || !is_before(sequence_of(produced), retry->sequence))
		forget(produced);
}
