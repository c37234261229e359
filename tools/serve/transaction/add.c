// SPDX-License-Identifier: MIT
/*
 * Adding to a transaction: AddPartitionsToTxn, AddOffsetsToTxn and TxnOffsetCommit.
 *
 * The first two only begin it. The kernel learns of each partition from the appends.
 */
#include "../base/log.h"
#include "../base/map.h"
#include "../group/group.h"
#include "../offsets/claim.h"
#include "../offsets/names.h"
#include "../offsets/unstable.h"
#include "id.h"

#define KNOWS_FENCED 2
/* A client of an older TxnOffsetCommit may give up at COORDINATOR_LOAD_IN_PROGRESS. */
#define KNOWS_LOADING 2

static void begin(struct transactional_id *id, struct request *request, int16_t error,
		  void (*answer)(struct request *request, int16_t error))
{
	if (!error && id_drops_delayed(id, request))
		return;
	if (!error && id->status == STATUS_LAPSED)
		id_fence_lapsed(id, request, answer);
	else
		answer(request, error || id->status == STATUS_OPEN ? error : id_begin(id));
}

/* A partition that has an error of its own keeps it. */
static void answer_partitions(struct request *request, int16_t error)
{
	struct add_partitions_to_txn_response *out = request->response;

	for (size_t i = 0; i < out->results_by_topic.count; i++) {
		struct added_topic *topic = &out->results_by_topic.items[i];

		for (size_t j = 0; j < topic->results_by_partition.count; j++) {
			int16_t *own = &topic->results_by_partition.items[j].partition_error_code;

			*own = *own ?: error_for_version(request, error, KNOWS_FENCED);
		}
	}
	request_reply(request);
}

static void add_partitions(struct transactional_id *id, struct request *request, int16_t error)
{
	const struct add_partitions_to_txn_request *in = request->body;

	begin(id, request, error ?: id_check_producer(id, in->producer_id, in->producer_epoch),
	      answer_partitions);
}

static void refuse_partitions(struct transactional_id *id, struct request *request, int16_t error)
{
	const struct add_partitions_to_txn_request *in = request->body;

	if (!error && !id_check_producer(id, in->producer_id, in->producer_epoch) &&
	    request->connection_id >= id->connection_id)
		id->was_refused = true;
	answer_partitions(request, KAFKA_OPERATION_NOT_ATTEMPTED);
}

static int16_t check_partition(struct bytes name, int32_t partition)
{
	struct topic *topic;
	int error = topic_find_partition(name, partition, TOPIC_WRITE, &topic);

	/* Kafka names another error for an internal topic here than in Produce. */
	if (error == KAFKA_INVALID_TOPIC_EXCEPTION)
		return KAFKA_TOPIC_AUTHORIZATION_FAILED;
	if (error || topic->transaction_ms)
		return topic_error_for_coordinator(error);
	note_limited("uid %u cannot use a transaction on %s; its owner can allow that with "
		     "'weir alter %s --open-transactions 1m'",
		     getuid(), topic->name, topic->name);
	return KAFKA_TOPIC_AUTHORIZATION_FAILED;
}

void handle_add_partitions_to_txn(struct request *request,
				  const struct add_partitions_to_txn_request *in,
				  struct add_partitions_to_txn_response *out)
{
	bool has_error = false;

	ALLOC_ITEMS(&request->arena, out->results_by_topic, in->topics.count);
	for (size_t i = 0; i < in->topics.count; i++) {
		const struct partitions_to_add *asked = &in->topics.items[i];
		struct added_topic *topic = &out->results_by_topic.items[i];

		topic->name = asked->name;
		ALLOC_ITEMS(&request->arena, topic->results_by_partition, asked->partitions.count);
		for (size_t j = 0; j < asked->partitions.count; j++) {
			int32_t index = asked->partitions.items[j];
			int16_t error = check_partition(asked->name, index);

			topic->results_by_partition.items[j] = (struct added_partition){ index,
											 error };
			has_error |= !!error;
		}
	}
	id_serve(in->transactional_id, request, has_error ? refuse_partitions : add_partitions);
}

static void answer_group(struct request *request, int16_t error)
{
	struct add_offsets_to_txn_response *out = request->response;

	out->error_code = error_for_version(request, error, KNOWS_FENCED);
	request_reply(request);
}

static void add_group(struct transactional_id *id, struct request *request, int16_t error)
{
	const struct add_offsets_to_txn_request *in = request->body;

	begin(id, request, error ?: id_check_producer(id, in->producer_id, in->producer_epoch),
	      answer_group);
}

void handle_add_offsets_to_txn(struct request *request, const struct add_offsets_to_txn_request *in,
			       struct add_offsets_to_txn_response *out)
{
	id_serve(in->transactional_id, request, add_group);
}

static void answer_offsets(struct request *request, int16_t error)
{
	struct txn_offset_commit_response *out = request->response;

	if (error == KAFKA_CONCURRENT_TRANSACTIONS)
		error = request->header.version < KNOWS_LOADING ?
				KAFKA_COORDINATOR_NOT_AVAILABLE :
				KAFKA_COORDINATOR_LOAD_IN_PROGRESS;
	for (size_t i = 0; i < out->topics.count; i++) {
		for (size_t j = 0; j < out->topics.items[i].partitions.count; j++) {
			int16_t *own = &out->topics.items[i].partitions.items[j].error_code;

			*own = *own ?: error_for_version(request, error, INT16_MAX);
		}
	}
	request_reply(request);
}

/* The transaction's offsets, and where each partition's is among them. */
struct offsets {
	struct saved_transaction next;
	struct map places;
};

static void put_offset(struct offsets *offsets, const struct saved_offset *offset)
{
	struct bytes key = offset_key(group_name_of(offset->group_id).text, offset->topic_id,
				      offset->partition);
	struct saved_offset *place = map_get(&offsets->places, key);

	if (!place) {
		place = &offsets->next.offsets.items[offsets->next.offsets.count++];
		map_put(&offsets->places, key, place);
	}
	*place = *offset;
}

static void put_topic(struct offsets *offsets, struct bytes group_id,
		      const struct txn_commit_topic *in, struct topic_errors *out)
{
	struct topic *topic;
	int error = topic_find(in->name, TOPIC_READ, &topic) ?: claim_check(group_id, topic);

	for (size_t i = 0; i < in->partitions.count; i++) {
		const struct txn_commit_partition *asked = &in->partitions.items[i];
		int16_t *own = &out->partitions.items[i].error_code;

		if (error)
			*own = topic_error_for_coordinator(error);
		else if ((uint32_t)asked->partition_index >= topic->partitions)
			*own = KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
		else if (metadata_is_too_long(asked->committed_metadata))
			*own = KAFKA_OFFSET_METADATA_TOO_LARGE;
		else
			put_offset(offsets, &(struct saved_offset){
						    group_id, in->name, (int64_t)topic->id,
						    asked->partition_index, asked->committed_offset,
						    asked->committed_leader_epoch,
						    asked->committed_metadata });
	}
}

static void save_offsets(struct transactional_id *id, struct request *request)
{
	const struct txn_offset_commit_request *in = request->body;
	struct txn_offset_commit_response *out = request->response;
	struct offsets offsets = { .next = id->saved };
	size_t asked = 0;

	for (size_t i = 0; i < in->topics.count; i++)
		asked += in->topics.items[i].partitions.count;
	/* Each would otherwise be saved with a copy of its group's id. */
	if (asked > WEIR_TRANSACTION_PARTS || asked * in->group_id.length > STATE_ENTRY_MAX) {
		answer_offsets(request, KAFKA_INVALID_COMMIT_OFFSET_SIZE);
		return;
	}
	RESERVE_ITEMS(&request->arena, offsets.next.offsets, id->saved.offsets.count + asked);
	for (size_t i = 0; i < id->saved.offsets.count; i++)
		put_offset(&offsets, &id->saved.offsets.items[i]);
	for (size_t i = 0; i < in->topics.count; i++)
		put_topic(&offsets, in->group_id, &in->topics.items[i], &out->topics.items[i]);
	map_clear(&offsets.places, NULL);
	/* Only now, since an offset that is sent again replaces the earlier one. */
	if (offsets.next.offsets.count > WEIR_TRANSACTION_PARTS)
		answer_offsets(request, KAFKA_INVALID_COMMIT_OFFSET_SIZE);
	else
		id_save(id, offsets.next, request, answer_offsets);
}

static void add_offsets(struct transactional_id *id, struct request *request, int16_t error)
{
	const struct txn_offset_commit_request *in = request->body;

	error = error ?: id_check_producer(id, in->producer_id, in->producer_epoch);
	if (!error && id_drops_delayed(id, request))
		return;
	if (!error && id->status == STATUS_LAPSED) {
		id_fence_lapsed(id, request, answer_offsets);
		return;
	}
	if (!error && id->status != STATUS_OPEN)
		error = id_not_open_error(id);
	error = error ?:
			group_check_transaction(in->group_id, in->generation_id, in->member_id,
						in->group_instance_id);
	if (error)
		answer_offsets(request, error);
	else
		save_offsets(id, request);
}

void handle_txn_offset_commit(struct request *request, const struct txn_offset_commit_request *in,
			      struct txn_offset_commit_response *out)
{
	ALLOC_ITEMS(&request->arena, out->topics, in->topics.count);
	for (size_t i = 0; i < in->topics.count; i++) {
		const struct txn_commit_topic *asked = &in->topics.items[i];
		struct topic_errors *topic = &out->topics.items[i];

		topic->name = asked->name;
		ALLOC_ITEMS(&request->arena, topic->partitions, asked->partitions.count);
		for (size_t j = 0; j < asked->partitions.count; j++)
			topic->partitions.items[j].partition_index =
				asked->partitions.items[j].partition_index;
	}
	id_serve(in->transactional_id, request, add_offsets);
}
