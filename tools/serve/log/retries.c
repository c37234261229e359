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

#define AWAITED_MAX 16384
/* An idempotent producer has at most five requests under way. Any further gap is its own doing. */
#define FOLLOWING_MAX 4

struct key {
	uint64_t producer_id;
	int32_t partition;
	char topic[WEIR_NAME_MAX + 1];
};

struct retry {
	uint32_t first, last; /* the sequence numbers of the batches that are to come again */
	int16_t epoch;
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

/* It may be of another epoch. */
static struct retry *find_retry(const struct produced_batch *produced)
{
	struct key key;

	if (!awaited.count || !can_be_awaited(produced))
		return NULL;
	return map_get(&awaited, key_of(produced, &key));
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

static int16_t epoch_of(const struct produced_batch *produced)
{
	return (int16_t)be16toh(header_of(produced)->producer_epoch);
}

bool retries_precede(const struct produced_batch *produced)
{
	const struct retry *retry = find_retry(produced);

	return retry && retry->epoch == epoch_of(produced) &&
	       is_before(retry->first, sequence_of(produced));
}

static struct retry *add_retry(const struct produced_batch *produced)
{
	struct retry *retry = must(malloc(sizeof(*retry)));
	struct key key;

	*retry = (struct retry){
		.first = sequence_of(produced),
		.last = sequence_of(produced),
		.epoch = epoch_of(produced),
	};
	map_put(&awaited, key_of(produced, &key), retry);
	if (awaited.count > AWAITED_MAX)
		free(map_remove(&awaited, awaited.first->key));
	return retry;
}

static void forget(const struct produced_batch *produced)
{
	struct key key;

	free(map_remove(&awaited, key_of(produced, &key)));
}

static void await(struct retry *retry, const struct produced_batch *produced)
{
	uint32_t sequence = sequence_of(produced);

	if (is_before(retry->last, sequence))
		retry->last = sequence;
	if (is_before(retry->first, sequence))
		return;
	retry->first = sequence;
	retry->error = produced->response->error_code;
	retry->followed = 0;
}

/* For a batch that will not come again. One that waited for the disk may end after later ones. */
static void stop_awaiting(struct retry *retry, const struct produced_batch *produced)
{
	uint32_t sequence = sequence_of(produced);

	if (is_before(sequence, retry->first))
		return;
	if (!is_before(sequence, retry->last)) {
		forget(produced);
		return;
	}
	retry->first = (sequence + be32toh(header_of(produced)->count)) & WEIR_SEQUENCE_MAX;
	if (produced->response->error_code != KAFKA_OUT_OF_ORDER_SEQUENCE_NUMBER)
		retry->followed = 0;
}

void retries_review(struct produced_batch *produced)
{
	struct produced_partition *response = produced->response;
	struct retry *retry = find_retry(produced);

	/* A batch of an epoch that its producer has left says nothing of the new one. */
	if (!can_be_awaited(produced) || (retry && epoch_of(produced) < retry->epoch))
		return;
	if (retry && epoch_of(produced) > retry->epoch) {
		forget(produced);
		retry = NULL;
	}
	switch (response->error_code) {
	case KAFKA_UNKNOWN_TOPIC_OR_PARTITION:
	case KAFKA_REQUEST_TIMED_OUT:
	case KAFKA_NOT_ENOUGH_REPLICAS:
	case KAFKA_STORAGE_ERROR:
		await(retry ?: add_retry(produced), produced);
		return;
	case KAFKA_OUT_OF_ORDER_SEQUENCE_NUMBER:
		if (retry && retries_precede(produced) && retry->followed++ < FOLLOWING_MAX) {
			response->error_code = retry->error;
			response->error_message = bytes_of("an earlier batch must be sent again");
			return;
		}
	}
	if (retry)
		stop_awaiting(retry, produced);
}
