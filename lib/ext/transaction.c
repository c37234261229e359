// SPDX-License-Identifier: MIT
/*
 * Transactions and producer names. The producer's hooks divert each record into the output for its
 * partition, and the commit passes all outputs and inputs to the kernel in one call.
 */
#include <stdlib.h>

#include "core/sys.h"
#include "ext.h"

static struct weir_transaction *transaction_of(struct weir_producer *producer)
{
	return &weir_ext_producer(producer)->transaction;
}

static bool is_named(struct weir_producer *producer)
{
	return weir_ext_producer(producer)->name[0];
}

/* The index of this partition's output, or the index at which to insert it. */
static uint32_t find_output(const struct weir_transaction *transaction, uint32_t topic,
			    uint32_t partition)
{
	uint32_t low = 0, high = transaction->output_count;

	while (low < high) {
		uint32_t middle = low + (high - low) / 2;
		const struct weir_output *output = &transaction->outputs[middle];

		if (output->topic == topic ? output->partition < partition : output->topic < topic)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static int make_room(struct weir_output *output, uint32_t length)
{
	uint32_t capacity = weir_max(2ULL * output->capacity, output->length + length);
	uint8_t *bytes;

	if (output->bytes && length <= output->capacity - output->length)
		return 0;
	bytes = realloc(output->bytes, capacity);
	if (!bytes)
		return -ENOMEM;
	output->bytes = bytes;
	output->capacity = capacity;
	return 0;
}

/* Returns the index of the output for @prepared's partition, with room made for the record. */
static int output_for(struct weir_transaction *transaction, const struct weir_prepared *prepared)
{
	struct weir_output fresh = { .topic = prepared->topic, .partition = prepared->partition };
	uint32_t at = find_output(transaction, prepared->topic, prepared->partition);
	uint32_t count = transaction->output_count;
	int error;

	if (at < count && transaction->outputs[at].topic == prepared->topic &&
	    transaction->outputs[at].partition == prepared->partition) {
		error = make_room(&transaction->outputs[at], weir_prepared_length(prepared));
		return error ? error : (int)at;
	}
	if (count == WEIR_TRANSACTION_PARTS)
		return -EFBIG;
	if (weir_array_extend(&transaction->outputs, count, sizeof(fresh)) ||
	    make_room(&fresh, weir_prepared_length(prepared)))
		return -ENOMEM;
	memmove(transaction->outputs + at + 1, transaction->outputs + at,
		(count - at) * sizeof(fresh));
	transaction->outputs[at] = fresh;
	transaction->output_count++;
	return (int)at;
}

/* Put the next @length bytes of @output in the present sender's name. */
static int add_relayed(const struct weir_transaction *transaction, struct weir_output *output,
		       uint32_t length)
{
	const struct weir_relay *sender = &transaction->senders[transaction->sender_count - 1];

	/* Each sender has its own copy of a cgroup, so the address tells them apart. */
	if (!output->relay_count ||
	    output->relays[output->relay_count - 1].cgroup != sender->cgroup) {
		if (weir_array_extend(&output->relays, output->relay_count, sizeof(*sender)))
			return -ENOMEM;
		output->relays[output->relay_count++] = *sender;
	}
	output->relays[output->relay_count - 1].length += length;
	return 0;
}

/* The divert hook: keep a record in this process until the commit. */
static int add_record(struct weir_producer *producer, const struct weir_prepared *prepared)
{
	struct weir_transaction *transaction = transaction_of(producer);
	uint64_t last = weir_max(transaction->sequence,
				 weir_ext_producer(producer)->progress.sequence);
	uint64_t sequence = prepared->sequence ? prepared->sequence : last + 1;
	uint32_t length = weir_prepared_length(prepared);
	struct weir_output *output;
	int at;

	if (producer->handle.topics[prepared->topic].info.flags & WEIR_TOPIC_DIRECT)
		return -EOPNOTSUPP;
	if (is_named(producer) && sequence <= last)
		return -EALREADY;
	if (length > WEIR_TRANSACTION_MAX - transaction->bytes)
		return -EFBIG;
	if (producer->options.on_receipt &&
	    weir_array_extend(&transaction->receipts, transaction->receipt_count,
			      sizeof(*transaction->receipts)))
		return -ENOMEM;
	at = output_for(transaction, prepared);
	if (at < 0)
		return at;

	output = &transaction->outputs[at];
	if (transaction->sender_count && add_relayed(transaction, output, length))
		return -ENOMEM;
	weir_encode(output->bytes + output->length, prepared);
	output->length += length;
	output->count++;
	transaction->bytes += length;
	transaction->sequence = sequence;
	if (producer->options.on_receipt)
		transaction->receipts[transaction->receipt_count++] = (struct weir_receipt){
			.cookie = prepared->cookie,
			.topic = prepared->topic,
			.partition = prepared->partition,
		};
	return 0;
}

/* The on_error hook: a transaction that lacks something that was meant for it must not commit. */
static void fail_commit(struct weir_producer *producer, int error)
{
	struct weir_transaction *transaction = transaction_of(producer);
	/* An interceptor may choose an error that from a commit means "try again" or "stored". */
	bool misleads = weir_wait_failed(error) || error == -ENOBUFS || error == -ENOLINK;

	if (!transaction->error && error != -EALREADY)
		transaction->error = misleads ? -ECANCELED : error;
}

void weir_transaction_free(struct weir_transaction *transaction)
{
	for (uint32_t i = 0; i < transaction->output_count; i++) {
		free(transaction->outputs[i].bytes);
		free(transaction->outputs[i].relays);
	}
	for (uint32_t i = 0; i < transaction->sender_count; i++)
		free((void *)(uintptr_t)transaction->senders[i].cgroup);
	free(transaction->senders);
	free(transaction->outputs);
	weir_inputs_free(transaction);
	free(transaction->offsets);
	free(transaction->receipts);
	*transaction = (struct weir_transaction){ 0 };
}

static void deliver_receipts(struct weir_producer *producer, int error)
{
	struct weir_transaction *transaction = transaction_of(producer);

	producer->in_callback = true;
	for (uint32_t i = 0; i < transaction->receipt_count; i++) {
		struct weir_receipt *receipt = &transaction->receipts[i];
		struct weir_output *output = &transaction->outputs[find_output(
			transaction, receipt->topic, receipt->partition)];

		receipt->error = error;
		receipt->offset = output->next_offset;
		output->next_offset += (!error || error == -ENOLINK) &&
				       output->next_offset != WEIR_NO_OFFSET;
		producer->options.on_receipt(receipt, producer->options.context);
	}
	producer->in_callback = false;
}

/* The transaction is committed by now, so every failure is -ENOLINK, which invites no retry. */
static int await_followers(struct weir_producer *producer, uint64_t deadline)
{
	const struct weir_transaction *transaction = transaction_of(producer);

	if (producer->options.acks != WEIR_ACKS_REPLICATED)
		return 0;
	for (uint32_t i = 0; i < transaction->output_count; i++) {
		const struct weir_output *output = &transaction->outputs[i];
		struct weir_sync sync = {
			.topic = output->topic,
			.partition = output->partition,
			.first = output->next_offset,
			.deadline = deadline,
			.end = output->next_offset + output->count,
		};

		if (sync.first == WEIR_NO_OFFSET ||
		    weir_sys_ioctl(producer->handle.fd, WEIR_IOC_SYNC, &sync))
			return -ENOLINK;
	}
	return 0;
}

/* Call the kernel, with the relays of all outputs in one array. */
static int transact_relayed(struct weir_producer *producer, struct weir_transact *arguments)
{
	const struct weir_transaction *transaction = transaction_of(producer);
	struct weir_relay *relays, *next;
	int error;

	for (uint32_t i = 0; i < transaction->output_count; i++)
		arguments->nr_relays += transaction->outputs[i].relay_count;
	relays = calloc(arguments->nr_relays, sizeof(*relays));
	if (!relays)
		return -ENOMEM;
	next = relays;
	for (uint32_t i = 0; i < transaction->output_count; i++)
		next = mempcpy(next, transaction->outputs[i].relays,
			       transaction->outputs[i].relay_count * sizeof(*relays));
	arguments->relays = (uintptr_t)relays;
	error = weir_sys_ioctl(producer->handle.fd, WEIR_IOC_TRANSACT, arguments);
	free(relays);
	return error;
}

static int transact(struct weir_producer *producer, struct weir_parcel *parcels,
		    struct weir_claim *inputs, int timeout_ms)
{
	struct weir_transaction *transaction = transaction_of(producer);
	struct weir_progress *progress = &weir_ext_producer(producer)->progress;
	struct weir_transact arguments = {
		.nr_parcels = transaction->output_count,
		.nr_claims = transaction->input_count + transaction->offset_count,
		.parcels = (uintptr_t)parcels,
		.claims = (uintptr_t)inputs,
		.deadline = weir_deadline(timeout_ms),
		.producer_id = transaction->producer_id,
		.epoch = transaction->epoch,
	};
	int error = transaction->error ? transaction->error :
					 weir_inputs_describe(transaction, inputs);

	if (error)
		return error;
	for (uint32_t i = 0; i < transaction->offset_count; i++)
		inputs[transaction->input_count + i] = transaction->offsets[i];
	if (is_named(producer)) {
		arguments.number = progress->transactions + 1;
		arguments.sequence = weir_max(transaction->sequence, progress->sequence);
		memcpy(arguments.note, transaction->has_note ? transaction->note : progress->note,
		       WEIR_NOTE_SIZE);
	}
	for (uint32_t i = 0; i < transaction->output_count; i++)
		parcels[i] = (struct weir_parcel){
			.topic = transaction->outputs[i].topic,
			.partition = transaction->outputs[i].partition,
			.length = transaction->outputs[i].length,
			.records = (uintptr_t)transaction->outputs[i].bytes,
		};
	if (transaction->sender_count && transaction->output_count)
		error = transact_relayed(producer, &arguments);
	else
		error = weir_sys_ioctl(producer->handle.fd, WEIR_IOC_TRANSACT, &arguments);
	if (error)
		return error;
	progress->transactions = arguments.number;
	progress->sequence = arguments.sequence;
	memcpy(progress->note, arguments.note, WEIR_NOTE_SIZE);
	for (uint32_t i = 0; i < transaction->output_count; i++)
		transaction->outputs[i].next_offset = parcels[i].offset;
	return await_followers(producer, arguments.deadline);
}

static int commit(struct weir_producer *producer, int timeout_ms)
{
	const struct weir_transaction *transaction = transaction_of(producer);
	struct weir_parcel *parcels = calloc(transaction->output_count + 1, sizeof(*parcels));
	struct weir_claim *inputs = calloc(transaction->input_count + transaction->offset_count + 1,
					   sizeof(*inputs));
	int error = parcels && inputs ? transact(producer, parcels, inputs, timeout_ms) : -ENOMEM;

	free(parcels);
	free(inputs);
	return error;
}

/* The store hook: outside a transaction, each send of a named producer is committed by itself. */
static int commit_send(struct weir_producer *producer, int timeout_ms, uint64_t *offset)
{
	int error = commit(producer, timeout_ms);

	if (!error) {
		*offset = transaction_of(producer)->outputs->next_offset;
		deliver_receipts(producer, 0);
	}
	weir_transaction_free(transaction_of(producer));
	return error;
}

/* Call this whenever a transaction begins or ends, or the producer takes a name. */
static void set_hooks(struct weir_producer *producer)
{
	bool open = transaction_of(producer)->open, named = is_named(producer);

	producer->hooks.divert = open || named ? add_record : NULL;
	producer->hooks.store = named && !open ? commit_send : NULL;
	producer->hooks.on_error = open ? fail_commit : NULL;
	weir_producer_choose_paths(producer);
}

int weir_transaction_begin(struct weir_producer *producer)
{
	int error = weir_producer_enter(producer);

	if (error)
		return error;
	if (transaction_of(producer)->open || producer->reservation.state)
		return -EBUSY;
	/* Wait for earlier messages, so that the transaction cannot overtake them. */
	if (producer->staging.reusable < producer->staging.head || producer->receipts.count)
		error = weir_receipts_wait(producer, producer->staging.head,
					   weir_deadline(weir_producer_timeout(producer)));
	if (error)
		return error;
	transaction_of(producer)->open = true;
	set_hooks(producer);
	return 0;
}

static int enter_open(struct weir_producer *producer)
{
	int error = weir_producer_enter(producer);

	return error || transaction_of(producer)->open ? error : -EINVAL;
}

int weir_transaction_consume(struct weir_producer *producer, struct weir_consumer *consumer,
			     const struct weir_record *record)
{
	int error = enter_open(producer);

	if (error)
		return error;
	error = weir_inputs_add(transaction_of(producer), consumer, record);
	/* If the output were committed without this input, the input would be processed twice. */
	if (error)
		fail_commit(producer, error);
	return error;
}

int weir_transaction_include(struct weir_producer *producer, uint64_t producer_id, uint32_t epoch)
{
	int error = enter_open(producer);
	struct weir_transaction *transaction;

	if (error)
		return error;
	transaction = transaction_of(producer);
	if (!producer_id || transaction->producer_id) {
		fail_commit(producer, -EINVAL);
		return -EINVAL;
	}
	transaction->producer_id = producer_id;
	transaction->epoch = epoch;
	return 0;
}

int weir_transaction_coordinate(struct weir_producer *producer, int coordinator, uint32_t partition,
				uint64_t offset, uint64_t tag)
{
	const struct weir_claim claim = {
		.fd = coordinator, .cursor = partition, .offset = offset, .tag = tag
	};
	int error = enter_open(producer);
	struct weir_transaction *transaction;

	if (error)
		return error;
	transaction = transaction_of(producer);
	if (transaction->offset_count == WEIR_TRANSACTION_PARTS)
		error = -EFBIG;
	else if (weir_array_extend(&transaction->offsets, transaction->offset_count, sizeof(claim)))
		error = -ENOMEM;
	if (error)
		fail_commit(producer, error);
	else
		transaction->offsets[transaction->offset_count++] = claim;
	return error;
}

static int add_sender(struct weir_transaction *transaction, const struct weir_sender *sender)
{
	struct weir_relay relay = weir_relay_of(sender);
	char *cgroup;

	if (weir_array_extend(&transaction->senders, transaction->sender_count, sizeof(relay)))
		return -ENOMEM;
	cgroup = malloc(relay.cgroup_length + 1);
	if (!cgroup)
		return -ENOMEM;
	if (relay.cgroup_length)
		memcpy(cgroup, sender->cgroup, relay.cgroup_length);
	relay.cgroup = (uintptr_t)cgroup;
	transaction->senders[transaction->sender_count++] = relay;
	return 0;
}

int weir_transaction_relay(struct weir_producer *producer, const struct weir_sender *sender)
{
	int error = enter_open(producer);
	struct weir_transaction *transaction;

	if (error)
		return error;
	transaction = transaction_of(producer);
	if (!sender || (transaction->output_count && !transaction->sender_count))
		error = -EINVAL;
	else
		error = add_sender(transaction, sender);
	if (error)
		fail_commit(producer, error);
	return error;
}

int weir_transaction_mark(struct weir_producer *producer, uint64_t sequence, const void *note,
			  size_t length)
{
	int error = enter_open(producer);
	struct weir_transaction *transaction;

	if (error)
		return error;
	if (!is_named(producer) || length > WEIR_NOTE_SIZE || (length && !note))
		return -EINVAL;
	transaction = transaction_of(producer);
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
		weir_inputs_undo(transaction_of(producer));
	else
		weir_inputs_committed(transaction_of(producer));
	deliver_receipts(producer, error);
	weir_transaction_free(transaction_of(producer));
	set_hooks(producer);
}

void weir_transaction_cancel(struct weir_producer *producer)
{
	if (producer->reservation.state)
		weir_producer_abort(producer);
	end(producer, -ECANCELED);
}

int weir_transaction_commit(struct weir_producer *producer, int timeout_ms)
{
	int error = enter_open(producer);

	if (error || producer->reservation.state)
		return error ? error : -EBUSY;
	error = commit(producer, timeout_ms);
	if (!weir_wait_failed(error) && error != -ENOBUFS)
		end(producer, error);
	return error;
}

int weir_transaction_abort(struct weir_producer *producer)
{
	int error = enter_open(producer);

	if (!error)
		weir_transaction_cancel(producer);
	return error;
}

static int ask_name(struct weir_producer *producer, uint32_t flags)
{
	struct weir_progress *progress = &weir_ext_producer(producer)->progress;
	struct weir_name_args arguments = { .flags = flags };
	int error;

	memcpy(arguments.name, weir_ext_producer(producer)->name, WEIR_NAME_MAX + 1);
	error = weir_sys_ioctl(producer->handle.fd, WEIR_IOC_NAME, &arguments);
	progress->transactions = arguments.transactions;
	progress->sequence = arguments.sequence;
	memcpy(progress->note, arguments.note, WEIR_NOTE_SIZE);
	return error;
}

int weir_transaction_take_name(struct weir_producer *producer, const char *name)
{
	if (!weir_name_valid(name, WEIR_NAME_MAX + 1))
		return -EINVAL;
	/* Transactions cannot write to a direct topic, so do not fence the name's present owner. */
	if (producer->handle.topics->info.flags & WEIR_TOPIC_DIRECT)
		return -EOPNOTSUPP;
	strcpy(weir_ext_producer(producer)->name, name);
	set_hooks(producer);
	return ask_name(producer, 0);
}

int weir_transaction_forget_name(struct weir_producer *producer)
{
	return is_named(producer) ? ask_name(producer, WEIR_NAME_FORGET) : -EINVAL;
}

const struct weir_progress *weir_producer_progress(struct weir_producer *producer)
{
	if (weir_producer_enter(producer) || !is_named(producer))
		return NULL;
	return &weir_ext_producer(producer)->progress;
}
