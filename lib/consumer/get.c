// SPDX-License-Identifier: MIT
/* A compacted topic by key: looking one up, and asking for compaction. Neither needs a handle. */
#include <stdlib.h>

#include "core/cursor.h"
#include "core/node.h"
#include "core/sys.h"

/* Most batches of one record fit, which saves a second call. */
#define FIRST_BUFFER_SIZE 2048

/* A record that is the caller's own. It has all that weir_record_sender() looks for in a lent one. */
struct found {
	struct weir_slot slot;
	struct weir_cursors cursors;
	uint8_t batch[] __attribute__((aligned(8)));
};

static int describe(struct found *found, const struct weir_get *get)
{
	struct weir_batch_view batch;
	struct weir_batch_parts parts;
	struct weir_record_view record;

	if (!weir_batch_parse(found->batch, get->buffer_size, &batch) ||
	    !weir_batch_open(found->batch, &batch, &parts) ||
	    !weir_record_next(&parts.records, &record))
		return -EBADMSG;
	found->slot = (struct weir_slot){
		.record = {
			.value = record.value,
			.value_length = record.value_length,
			.key = record.key,
			.key_length = record.key_length,
			.offset = batch.offset,
			.time = (int64_t)batch.time,
			.event_time = record.event_time,
			.partition = get->partition,
			.epoch = get->epoch,
			.flags = record.flags & WEIR_LENT_FLAGS,
			.header_count = record.header_count,
		},
		.headers = record.headers.at,
		.headers_length = record.headers.left,
		.batch = found->batch,
		.batch_length = batch.length,
		.cursors = &found->cursors,
	};
	return 0;
}

/* Ask one partition. *@result is NULL if it has no record of the key, and else the caller's. */
static int ask(int fd, struct weir_get *get, struct found **result)
{
	struct found *found = NULL;
	int error;

	get->buffer_size = FIRST_BUFFER_SIZE;
	do {
		free(found);
		found = calloc(1, sizeof(*found) + get->buffer_size);
		if (!found)
			return -ENOMEM;
		get->buffer = (uintptr_t)found->batch;
		error = weir_sys_ioctl(fd, WEIR_IOC_GET, get);
	} while (error == -EMSGSIZE);
	if (!error && get->buffer_size)
		error = describe(found, get);
	*result = !error && get->buffer_size ? found : NULL;
	if (!*result)
		free(found);
	return error;
}

/*
 * A producer may send a key to any partition, so each is asked, and the latest append wins. The
 * key's own partition goes first. If that has the key, damage in the others is of no concern.
 */
static int ask_all(int fd, struct weir_get *get, uint32_t first, uint32_t count, uint32_t modulus,
		   struct found **latest)
{
	bool settled = false;

	for (uint32_t i = 0; i < count; i++) {
		struct found *found;
		int error;

		get->partition = (first + i) % modulus;
		error = ask(fd, get, &found);
		if (error)
			return error;
		if (get->gap.cause && (found || !settled))
			error = -EBADMSG;
		settled |= !i && found;
		if (found && (!*latest || found->slot.record.time > (*latest)->slot.record.time)) {
			free(*latest);
			*latest = found;
		} else {
			free(found);
		}
		if (error)
			return error;
	}
	return 0;
}

int weir_get_fd(int fd, uint32_t partition, const void *key, size_t length,
		struct weir_record **record)
{
	struct weir_get get = { .key = (uintptr_t)key, .key_length = length };
	bool all = partition == WEIR_ALL_PARTITIONS;
	struct weir_topic_info info;
	struct found *latest = NULL;
	int error;

	if (!record || !key || length > WEIR_RECORD_MAX)
		return -EINVAL;
	*record = NULL;
	error = weir_node_info(fd, &info);
	if (error)
		return error;
	if (!all && partition >= info.partitions)
		return -ENXIO;
	error = ask_all(fd, &get,
			all ? weir_key_partition(key, length, info.partitions) : partition,
			all ? info.partitions : 1, info.partitions, &latest);
	if (error || !latest || !latest->slot.record.value) {
		free(latest);
		return error;
	}
	*record = &latest->slot.record;
	return 1;
}

int weir_get(const char *topic, uint32_t partition, const void *key, size_t length,
	     struct weir_record **record)
{
	int fd = weir_node_open(topic, O_RDONLY);

	return fd < 0 ? fd : weir_node_close(fd, weir_get_fd(fd, partition, key, length, record));
}

void weir_record_free(struct weir_record *record)
{
	free(record);
}

int weir_compact(const char *topic, int timeout_ms)
{
	struct weir_compact compact = { .deadline = weir_deadline(timeout_ms) };
	struct weir_topic_info info;
	int fd = weir_node_open_info(topic, O_WRONLY, &info);

	return fd < 0 ? fd : weir_node_close(fd, weir_sys_ioctl(fd, WEIR_IOC_COMPACT, &compact));
}
