// SPDX-License-Identifier: MIT
/*
 * The kernel's handle for appending to one topic.
 *
 * Topics do not share a handle. A topic cannot leave one, so a deleted topic would go on counting
 * against its user's quota, and one that blocks would use up the room of the others.
 */
#include <sys/ioctl.h>

#include "produce_handle.h"

/* Each counts twice against the module's user_handles, which the user's own programs need too. */
#define IDLE_MAX 256

/* The longest idle first. */
static TAILQ_HEAD(, produce_handle) idle = TAILQ_HEAD_INITIALIZER(idle);
static unsigned int idle_count;

static void end_idleness(struct produce_handle *handle)
{
	if (!handle->is_idle)
		return;
	TAILQ_REMOVE(&idle, handle, link);
	idle_count--;
	handle->is_idle = false;
}

void produce_handle_close(struct produce_handle *handle)
{
	if (!handle->producer)
		return;
	end_idleness(handle);
	if (handle->readable)
		event_free(handle->readable);
	weir_producer_close(handle->producer);
	close(handle->node);
	*handle = (struct produce_handle){};
}

void produce_handle_idle(struct produce_handle *handle)
{
	if (!handle->producer || handle->is_idle)
		return;
	handle->is_idle = true;
	TAILQ_INSERT_TAIL(&idle, handle, link);
	if (++idle_count > IDLE_MAX)
		produce_handle_close(TAILQ_FIRST(&idle));
}

int produce_handle_use(struct produce_handle *handle, const struct topic *topic,
		       event_callback_fn on_results, void *context)
{
	const struct weir_topic_info *info;
	int error;

	end_idleness(handle);
	if (handle->producer)
		return 0;
	handle->node = weir_stream_open(topic->name, NULL);
	if (handle->node < 0)
		return handle->node;
	error = weir_producer_open_fd(&handle->producer, handle->node, NULL);
	if (error) {
		close(handle->node);
		return error;
	}
	/* The name may be another topic's by now, whose rules the batch was not held to. */
	info = weir_producer_topic(handle->producer, 0);
	if (!info || info->id != topic->id) {
		produce_handle_close(handle);
		return -ENODEV;
	}
	handle->readable = must(event_new(event_loop, weir_producer_fd(handle->producer),
					  EV_READ | EV_PERSIST, on_results, context));
	if (!event_add(handle->readable, NULL))
		return 0;
	produce_handle_close(handle);
	return -ENOMEM;
}

int produce_handle_start(struct produce_handle *handle, struct weir_append *append)
{
	if (append->acks == WEIR_ACKS_SYNCED && !handle->cannot_sync) {
		int error = weir_producer_append_start(handle->producer, append);

		if (error != -EOPNOTSUPP)
			return error;
		handle->cannot_sync = true;
	}
	if (append->acks == WEIR_ACKS_SYNCED)
		append->acks = WEIR_ACKS_APPENDED;
	return weir_producer_append_start(handle->producer, append);
}

int64_t produce_handle_log_start(const struct produce_handle *handle, uint32_t partition)
{
	struct weir_seek seek = { .cursor = partition,
				  .flags = WEIR_SEEK_QUERY | WEIR_SEEK_NO_WAIT };

	if (!handle->producer || ioctl(handle->node, WEIR_IOC_SEEK, &seek))
		return -1;
	return (int64_t)seek.start;
}

bool produce_handle_blocks(const struct produce_handle *handle)
{
	const struct weir_topic_info *info = weir_producer_topic(handle->producer, 0);

	return info && info->when_full == WEIR_FULL_BLOCK;
}

bool produce_handle_rejects(const struct produce_handle *handle)
{
	const struct weir_topic_info *info = weir_producer_topic(handle->producer, 0);

	return info && (info->when_full == WEIR_FULL_REJECT || (info->flags & WEIR_TOPIC_COMPACT));
}
