// SPDX-License-Identifier: GPL-2.0
#include <inttypes.h>
#include <weir/format.h>

#include "../../common/report.h"
#include "../../common/util.h"
#include "../record/message.h"
#include "atomic.h"

static const char *option_name(const struct atomic *atomic)
{
	return atomic->producer_id ? "--producer-id" : "--atomic";
}

int atomic_begin(struct atomic *atomic, const struct weir_topic_info *info,
		 const struct weir_message *common)
{
	if (atomic->producer_id && (info->flags & WEIR_TOPIC_DIRECT))
		return fail("cannot produce to '%s': %s", info->name, weir_strerror(-EMEDIUMTYPE));
	if (common->flags & WEIR_TO_PARTITION)
		atomic->partition = common->partition;
	else if (info->partitions > 1)
		return fail("%s appends to one partition, and '%s' has %u; choose it with -p",
			    option_name(atomic), info->name, info->partitions);
	return EXIT_SUCCESS;
}

int atomic_add(struct atomic *atomic, const struct weir_message *message)
{
	size_t length = message_extras_length(message) + weir_pad(message->value_length);
	struct weir_header *headers;
	struct weir_message *copy;
	char *at;

	atomic->length += sizeof(struct weir_record_header) + length;
	if (atomic->length > WEIR_APPEND_MAX || atomic->count == WEIR_APPEND_COUNT_MAX)
		return fail("%s takes up to 64 MiB, and %u records", option_name(atomic),
			    WEIR_APPEND_COUNT_MAX);
	headers = must(malloc(message->header_count * sizeof(*headers) + length + 1));
	at = (char *)(headers + message->header_count);
	for (size_t i = 0; i < message->header_count; i++) {
		headers[i] = message->headers[i];
		headers[i].name = keep_bytes(&at, headers[i].name, headers[i].name_length);
		headers[i].value = keep_bytes(&at, headers[i].value, headers[i].value_length);
	}
	copy = APPEND(atomic->messages, atomic->count);
	*copy = *message;
	copy->headers = headers;
	copy->key = keep_bytes(&at, message->key, message->key_length);
	copy->value = keep_bytes(&at, message->value, message->value_length);
	return EXIT_SUCCESS;
}

static int store_all(const struct atomic *atomic, struct weir_producer *producer, const char *topic)
{
	struct weir_append_result result;
	int error = weir_producer_append_start(
		producer,
		&WEIR_INIT(weir_append, .messages = atomic->messages, .count = atomic->count,
			   .partition = atomic->partition, .producer_id = atomic->producer_id,
			   .sequence = atomic->sequence));

	if (error)
		result = (struct weir_append_result){ .offset = WEIR_NO_OFFSET, .error = error };
	else
		while ((error = weir_producer_append_results(producer, &result, 1, -1)) < 0)
			if (error != -EINTR)
				return fail("cannot learn what became of the append to '%s': %s",
					    topic, weir_strerror(error));

	if (result.error && result.offset != WEIR_NO_OFFSET)
		return fail("it is in '%s' from offset %" PRIu64 " on, but is not yet safe: %s",
			    topic, (uint64_t)result.offset, weir_strerror(result.error));
	if (result.error == -EFBIG)
		return fail("nothing was stored: an append may fill at most half of %s '%s'; %s",
			    "a partition of", topic, "raise that with 'weir alter --size'");
	if (result.error == -EILSEQ || result.error == -EALREADY || result.error == -EIDRM)
		return fail("nothing was stored in '%s': %s; %s", topic,
			    weir_strerror(result.error),
			    "give --sequence the count of its earlier records, or use a new id");
	if (result.error == -EHOSTDOWN)
		return fail("cannot produce to '%s': %s", topic, weir_strerror(result.error));
	if (result.error)
		return fail("nothing was stored in '%s': %s", topic, weir_strerror(result.error));
	if (result.flags & WEIR_APPENDED_DUPLICATE)
		note("this producer id has stored these sequence numbers already, %s %" PRIu64,
		     "from offset", (uint64_t)result.offset);
	return EXIT_SUCCESS;
}

int atomic_end(struct atomic *atomic, struct weir_producer *producer, const char *topic, int status)
{
	if (status)
		note("nothing was stored in '%s'", topic);
	else if (atomic->count)
		status = store_all(atomic, producer, topic);
	for (size_t i = 0; i < atomic->count; i++)
		free((void *)atomic->messages[i].headers);
	free(atomic->messages);
	return status;
}
