// SPDX-License-Identifier: MIT
/* Gathering a transaction's records by partition, and handing all of it over in one call. */
#include <stdlib.h>

#include "array.h"
#include "producer.h"
#include "sys.h"

/* The place of the first bundle that is not before this partition's. */
static uint32_t find_bundle(const struct weir_transaction *transaction, uint32_t topic,
			    uint32_t partition)
{
	uint32_t low = 0, high = transaction->bundle_count;

	while (low < high) {
		uint32_t middle = low + (high - low) / 2;
		const struct weir_bundle *bundle = &transaction->bundles[middle];

		if (bundle->topic == topic ? bundle->partition < partition : bundle->topic < topic)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static int make_room(struct weir_bundle *bundle, uint32_t length)
{
	uint32_t capacity = weir_max(2ULL * bundle->capacity, bundle->length + length);
	uint8_t *bytes;

	if (bundle->bytes && length <= bundle->capacity - bundle->length)
		return 0;
	bytes = realloc(bundle->bytes, capacity);
	if (!bytes)
		return -ENOMEM;
	bundle->bytes = bytes;
	bundle->capacity = capacity;
	return 0;
}

/* Gives the place of @draft's bundle, which has room for it. */
static int bundle_for(struct weir_transaction *transaction, const struct weir_draft *draft)
{
	struct weir_bundle fresh = { .topic = draft->topic, .partition = draft->partition };
	uint32_t at = find_bundle(transaction, draft->topic, draft->partition);
	uint32_t count = transaction->bundle_count;
	int error;

	if (at < count && transaction->bundles[at].topic == draft->topic &&
	    transaction->bundles[at].partition == draft->partition) {
		error = make_room(&transaction->bundles[at], weir_draft_length(draft));
		return error ? error : (int)at;
	}
	if (count == WEIR_TRANSACTION_PARTS)
		return -EFBIG;
	if (weir_array_extend(&transaction->bundles, count, sizeof(fresh)) ||
	    make_room(&fresh, weir_draft_length(draft)))
		return -ENOMEM;
	memmove(transaction->bundles + at + 1, transaction->bundles + at,
		(count - at) * sizeof(fresh));
	transaction->bundles[at] = fresh;
	transaction->bundle_count++;
	return (int)at;
}

int weir_transaction_add(struct weir_producer *producer, const struct weir_draft *draft)
{
	struct weir_transaction *transaction = &producer->transaction;
	uint64_t last = weir_max(transaction->sequence, producer->progress.sequence);
	uint64_t sequence = draft->sequence ? draft->sequence : last + 1;
	uint32_t length = weir_draft_length(draft);
	struct weir_bundle *bundle;
	int at;

	if (producer->handle.topics[draft->topic].info.flags & WEIR_TOPIC_DIRECT)
		return -EOPNOTSUPP;
	if (producer->named && sequence <= last)
		return -EALREADY;
	if (length > WEIR_TRANSACTION_MAX - transaction->bytes)
		return -EFBIG;
	if (producer->options.on_receipt &&
	    weir_array_extend(&transaction->receipts, transaction->receipt_count,
			      sizeof(*transaction->receipts)))
		return -ENOMEM;
	at = bundle_for(transaction, draft);
	if (at < 0)
		return at;

	bundle = &transaction->bundles[at];
	weir_encode(bundle->bytes + bundle->length, draft);
	bundle->length += length;
	bundle->count++;
	transaction->bytes += length;
	transaction->sequence = sequence;
	if (producer->options.on_receipt)
		transaction->receipts[transaction->receipt_count++] = (struct weir_receipt){
			.cookie = draft->cookie,
			.topic = draft->topic,
			.partition = draft->partition,
		};
	return 0;
}

int weir_transaction_fail(struct weir_producer *producer, int error)
{
	/* An interceptor may choose an error that from a commit means "try again" or "stored". */
	bool misleads = weir_gave_up(error) || error == -ENOBUFS || error == -ENOLINK;

	if (producer && producer->transaction.open && !producer->transaction.doom &&
	    error != -EALREADY)
		producer->transaction.doom = misleads ? -ECANCELED : error;
	return error;
}

static void deliver_receipts(struct weir_producer *producer, int error)
{
	struct weir_transaction *transaction = &producer->transaction;

	producer->in_callback = true;
	for (uint32_t i = 0; i < transaction->receipt_count; i++) {
		struct weir_receipt *receipt = &transaction->receipts[i];
		struct weir_bundle *bundle = &transaction->bundles[find_bundle(
			transaction, receipt->topic, receipt->partition)];

		receipt->error = error;
		receipt->offset = bundle->next_offset;
		bundle->next_offset += (!error || error == -ENOLINK) &&
				       bundle->next_offset != WEIR_NO_OFFSET;
		producer->options.on_receipt(receipt, producer->options.context);
	}
	producer->in_callback = false;
}

void weir_transaction_discard(struct weir_producer *producer, int error)
{
	struct weir_transaction *transaction = &producer->transaction;

	if (error)
		deliver_receipts(producer, error);
	for (uint32_t i = 0; i < transaction->bundle_count; i++)
		free(transaction->bundles[i].bytes);
	free(transaction->bundles);
	weir_intake_free(transaction);
	free(transaction->receipts);
	*transaction = (struct weir_transaction){ 0 };
}

/* It is committed whatever comes of this, so no result may invite another try. */
static int await_followers(struct weir_producer *producer, uint64_t deadline)
{
	const struct weir_transaction *transaction = &producer->transaction;

	if (producer->options.acks != WEIR_ACKS_REPLICATED)
		return 0;
	for (uint32_t i = 0; i < transaction->bundle_count; i++) {
		const struct weir_bundle *bundle = &transaction->bundles[i];
		struct weir_sync sync = {
			.topic = bundle->topic,
			.partition = bundle->partition,
			.first = bundle->next_offset,
			.deadline = deadline,
			.end = bundle->next_offset + bundle->count,
		};

		if (sync.first == WEIR_NO_OFFSET ||
		    weir_sys_ioctl(producer->handle.fd, WEIR_IOC_SYNC, &sync))
			return -ENOLINK;
	}
	return 0;
}

static int transact(struct weir_producer *producer, struct weir_parcel *parcels,
		    struct weir_claim *claims, int timeout_ms)
{
	struct weir_transaction *transaction = &producer->transaction;
	struct weir_transact arguments = {
		.nr_parcels = transaction->bundle_count,
		.nr_claims = transaction->intake_count,
		.parcels = (uintptr_t)parcels,
		.claims = (uintptr_t)claims,
		.deadline = weir_deadline(timeout_ms),
	};
	int error = transaction->doom ? transaction->doom : weir_intake_claim(transaction, claims);

	if (error)
		return error;
	if (producer->named) {
		arguments.number = producer->progress.transactions + 1;
		arguments.sequence = weir_max(transaction->sequence, producer->progress.sequence);
		memcpy(arguments.note,
		       transaction->has_note ? transaction->note : producer->progress.note,
		       WEIR_NOTE_SIZE);
	}
	for (uint32_t i = 0; i < transaction->bundle_count; i++)
		parcels[i] = (struct weir_parcel){
			.topic = transaction->bundles[i].topic,
			.partition = transaction->bundles[i].partition,
			.length = transaction->bundles[i].length,
			.records = (uintptr_t)transaction->bundles[i].bytes,
		};
	error = weir_sys_ioctl(producer->handle.fd, WEIR_IOC_TRANSACT, &arguments);
	if (error)
		return error;
	producer->progress.transactions = arguments.number;
	producer->progress.sequence = arguments.sequence;
	memcpy(producer->progress.note, arguments.note, WEIR_NOTE_SIZE);
	for (uint32_t i = 0; i < transaction->bundle_count; i++)
		transaction->bundles[i].next_offset = parcels[i].offset;
	return await_followers(producer, arguments.deadline);
}

static int hand_over(struct weir_producer *producer, int timeout_ms)
{
	const struct weir_transaction *transaction = &producer->transaction;
	struct weir_parcel *parcels = calloc(transaction->bundle_count + 1, sizeof(*parcels));
	struct weir_claim *claims = calloc(transaction->intake_count + 1, sizeof(*claims));
	int error = parcels && claims ? transact(producer, parcels, claims, timeout_ms) : -ENOMEM;

	free(parcels);
	free(claims);
	return error;
}

int weir_transaction_commit_alone(struct weir_producer *producer, int timeout_ms, uint64_t *offset)
{
	int error = hand_over(producer, timeout_ms);

	if (!error) {
		*offset = producer->transaction.bundles->next_offset;
		deliver_receipts(producer, 0);
	}
	weir_transaction_discard(producer, 0);
	return error;
}

int weir_transaction_begin(struct weir_producer *producer)
{
	int error = weir_producer_enter(producer);

	if (error)
		return error;
	if (producer->transaction.open || producer->reservation.state)
		return -EBUSY;
	/* It must not overtake what was sent before it. */
	if (producer->staging.reusable < producer->staging.head || producer->receipts.count)
		error = weir_receipts_settle(producer, producer->staging.head,
					     weir_deadline(weir_producer_patience(producer)));
	if (error)
		return error;
	producer->transaction.open = true;
	weir_producer_choose_paths(producer);
	return 0;
}

static int enter_open(struct weir_producer *producer)
{
	int error = weir_producer_enter(producer);

	return error || producer->transaction.open ? error : -EINVAL;
}

int weir_transaction_consume(struct weir_producer *producer, struct weir_consumer *consumer,
			     const struct weir_record *record)
{
	int error = enter_open(producer);

	if (error)
		return error;
	error = weir_intake_add(&producer->transaction, consumer, record);
	/* Its output without its input would be done twice. */
	return error ? weir_transaction_fail(producer, error) : 0;
}

int weir_transaction_mark(struct weir_producer *producer, uint64_t sequence, const void *note,
			  size_t length)
{
	int error = enter_open(producer);
	struct weir_transaction *transaction;

	if (error)
		return error;
	if (!producer->named || length > WEIR_NOTE_SIZE || (length && !note))
		return -EINVAL;
	transaction = &producer->transaction;
	transaction->sequence = weir_max(transaction->sequence, sequence);
	transaction->has_note = true;
	memset(transaction->note, 0, WEIR_NOTE_SIZE);
	if (length)
		memcpy(transaction->note, note, length);
	return 0;
}

static void end(struct weir_producer *producer, int error)
{
	if (error && error != -ENOLINK)
		weir_intake_undo(&producer->transaction);
	else
		weir_intake_committed(&producer->transaction);
	deliver_receipts(producer, error);
	weir_transaction_discard(producer, 0);
	weir_producer_choose_paths(producer);
}

int weir_transaction_commit(struct weir_producer *producer, int timeout_ms)
{
	int error = enter_open(producer);

	if (error || producer->reservation.state)
		return error ? error : -EBUSY;
	error = hand_over(producer, timeout_ms);
	if (!weir_gave_up(error) && error != -ENOBUFS)
		end(producer, error);
	return error;
}

int weir_transaction_abort(struct weir_producer *producer)
{
	int error = enter_open(producer);

	if (error)
		return error;
	if (producer->reservation.state)
		weir_producer_abort(producer);
	end(producer, -ECANCELED);
	return 0;
}
