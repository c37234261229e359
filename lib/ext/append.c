// SPDX-License-Identifier: MIT
/* Atomic appends. The library only encodes the records: the kernel keeps all of their state. */
#include <stdlib.h>
#include <sys/random.h>

#include "core/sys.h"
#include "ext.h"

/* A buffer up to this size is kept for the next append. */
#define BUFFER_KEPT (4U << 20)

int weir_producer_id_new(uint64_t *id)
{
	if (!id)
		return -EINVAL;
	do {
		if (getrandom(id, sizeof(*id), 0) < 0)
			return -errno;
		/* Kafka's ids are signed, and must not be negative. */
		*id >>= 1;
	} while (!*id);
	return 0;
}

static int make_room(struct weir_append_buffer *buffer, size_t length)
{
	size_t size = weir_max(length, 2 * buffer->size);
	uint8_t *bytes;

	if (length > WEIR_APPEND_MAX)
		return -EFBIG;
	if (length <= buffer->size)
		return 0;
	bytes = realloc(buffer->bytes, size);
	if (!bytes)
		return -ENOMEM;
	*buffer = (struct weir_append_buffer){ bytes, size };
	return 0;
}

/* Encode the messages into the producer's buffer. Returns their length. */
static int encode(struct weir_producer *producer, const struct weir_append *append)
{
	struct weir_append_buffer *buffer = &weir_ext_producer(producer)->append_buffer;
	uint32_t max_record = producer->topics[append->topic].max_record;
	const size_t stride = append->messages->size;
	size_t length = 0;

	for (size_t i = 0; i < append->count; i++) {
		const struct weir_message *message =
			(const void *)((const char *)append->messages + i * stride);
		int error = message->size == stride ? 0 : -EINVAL;
		struct weir_prepared prepared = { 0 };

		if (!error && producer->hooks.rewrite)
			error = producer->hooks.rewrite(producer, &message);
		error = error ?: weir_message_check(message);
		error = error ?: weir_prepare_record(&prepared, message, max_record);
		/* A delayed job gives 1. The kernel says whether the topic takes it. */
		if (error >= 0)
			error = make_room(buffer, length + weir_prepared_length(&prepared));
		if (error)
			return error;
		length = weir_encode(buffer->bytes + length, &prepared) - buffer->bytes;
	}
	return (int)length;
}

static int check(struct weir_producer *producer, const struct weir_append *append)
{
	int error = weir_producer_enter(producer);

	if (error)
		return error;
	if (producer->reservation.state || producer->hooks.divert)
		return -EBUSY;
	error = append ? weir_check_size(append, sizeof(*append)) : -EINVAL;
	if (error)
		return error;
	if (!append->count ||
	    (append->flags & ~(WEIR_APPEND_ANY_START | WEIR_APPEND_IN_TRANSACTION)))
		return -EINVAL;
	if (append->messages ? append->records || append->length :
			       !append->records || !append->length)
		return -EINVAL;
	/* Interceptors take messages, and must not be bypassed. */
	if (append->records && producer->hooks.rewrite)
		return -EINVAL;
	if (append->count > WEIR_APPEND_COUNT_MAX || append->length > WEIR_APPEND_MAX)
		return -EFBIG;
	if (append->topic >= producer->handle.topic_count)
		return -EBADF;
	return producer->handle.topics[append->topic].error;
}

/* @args has the flags and the deadline. */
static int start(struct weir_producer *producer, const struct weir_append *append,
		 struct weir_append_args *args)
{
	struct weir_append_buffer *buffer;
	int result = check(producer, append);

	if (result)
		return result;
	/* Messages that were sent earlier must not be overtaken. */
	result = weir_staging_drain(&producer->staging, producer->staging.head, args->deadline);
	if (!result)
		result = append->records ? (int)append->length : encode(producer, append);
	buffer = &weir_ext_producer(producer)->append_buffer;
	if (result > 0) {
		args->flags |= append->flags;
		args->acks = append->acks ? append->acks : producer->options.acks;
		args->topic = append->topic;
		args->partition = append->partition;
		args->records = (uintptr_t)(append->records ?: buffer->bytes);
		args->length = result;
		args->count = append->count;
		args->producer_id = append->producer_id;
		args->epoch = append->epoch;
		args->sequence = append->sequence;
		args->cookie = append->cookie;
		result = weir_sys_ioctl(producer->handle.fd, WEIR_IOC_APPEND, args);
	}
	if (buffer->size > BUFFER_KEPT) {
		free(buffer->bytes);
		*buffer = (struct weir_append_buffer){ 0 };
	}
	return result;
}

int weir_producer_append(struct weir_producer *producer, const struct weir_append *append,
			 int timeout_ms, struct weir_append_result *result)
{
	struct weir_append_args args = {
		.flags = WEIR_APPEND_WAIT,
		.deadline = weir_deadline(timeout_ms),
	};
	int error = start(producer, append, &args);

	if (error)
		args.result = (struct weir_append_result){ .offset = WEIR_NO_OFFSET,
							   .error = error };
	if (result)
		*result = args.result;
	return args.result.error;
}

int weir_producer_append_start(struct weir_producer *producer, const struct weir_append *append)
{
	return start(producer, append, &(struct weir_append_args){ 0 });
}

int weir_producer_append_results(struct weir_producer *producer, struct weir_append_result *results,
				 size_t count, int timeout_ms)
{
	struct weir_append_results args = {
		.results = (uintptr_t)results,
		.count = weir_min(count, WEIR_APPENDS_OWED_MAX),
		.deadline = weir_deadline(timeout_ms),
	};
	int error = weir_producer_check(producer);

	if (!error && !results)
		error = -EINVAL;
	return error ?: weir_sys_ioctl(producer->handle.fd, WEIR_IOC_APPEND_RESULTS, &args);
}

static int act_on_open(struct weir_producer *producer, struct weir_open_args *args)
{
	int error = weir_producer_enter(producer);

	return error ?: weir_sys_ioctl(producer->handle.fd, WEIR_IOC_OPEN_TRANSACTION, args);
}

int weir_open_transaction_begin(struct weir_producer *producer, uint64_t producer_id,
				uint32_t epoch, uint32_t timeout_ms, const char *label)
{
	struct weir_open_args args = { .action = WEIR_OPEN_BEGIN,
				       .epoch = epoch,
				       .producer_id = producer_id,
				       .timeout_ms = timeout_ms };

	if (label)
		memcpy(args.label, label, strnlen(label, sizeof(args.label) - 1));
	return act_on_open(producer, &args);
}

int weir_open_transaction_abort(struct weir_producer *producer, uint64_t producer_id,
				uint32_t epoch)
{
	return act_on_open(producer, &(struct weir_open_args){ .action = WEIR_OPEN_ABORT,
							       .epoch = epoch,
							       .producer_id = producer_id });
}

int weir_open_transaction_query(struct weir_producer *producer, uint64_t producer_id,
				uint32_t epoch)
{
	return act_on_open(producer, &(struct weir_open_args){ .action = WEIR_OPEN_QUERY,
							       .epoch = epoch,
							       .producer_id = producer_id });
}
