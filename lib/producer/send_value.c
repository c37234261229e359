// SPDX-License-Identifier: MIT
/* weir_producer_send(): a value alone takes a fast path if it can, and else the one in send.c. */
#include "fast_path.h"
#include "send_staged.h"

static __attribute__((noinline)) int send_value(struct weir_producer *producer, const void *value,
						size_t length)
{
	return weir_producer_send_message(producer, &WEIR_INIT(weir_message, .value = value,
							       .value_length = length));
}

static __attribute__((noinline)) int send_checksummed(struct weir_producer *producer,
						      const void *value, size_t length)
{
	if (likely(weir_fast_send_direct(producer, value, length, true)))
		return 0;
	return send_value(producer, value, length);
}

static __attribute__((noinline)) int send_unchecked(struct weir_producer *producer,
						    const void *value, size_t length)
{
	if (likely(weir_fast_send_direct(producer, value, length, false)))
		return 0;
	return send_value(producer, value, length);
}

static __attribute__((noinline)) int choose_send(struct weir_producer *producer, const void *value,
						 size_t length)
{
	if (unlikely(!weir_has_fast_path(producer, length) || !value))
		return send_value(producer, value, length);
	if (!producer->topics->direct)
		return weir_send_staged(producer, value, length, send_value);
	if (producer->topics->checksummed)
		return send_checksummed(producer, value, length);
	return send_unchecked(producer, value, length);
}

/* The kernel set a flag in the tail word during a stream's claim. */
static __attribute__((noinline)) int publish_flagged(struct weir_producer *producer,
						     const void *value, size_t length)
{
	if (weir_direct_publish_slowly(&producer->direct, weir_fast_partition(producer),
				       sizeof(struct weir_short_header) + weir_pad(length), 1))
		return send_value(producer, value, length);
	return 0;
}

/* A stream's send is written out here, and calls nothing: one small value in a short batch. */
int weir_producer_send(struct weir_producer *producer, const void *value, size_t length)
{
	struct weir_direct_partition *part;
	size_t position, size;
	uint64_t word;
	uint8_t *batch;

	if (unlikely(!producer))
		return -EINVAL;
	part = producer->handle.owner->stream;
	if (unlikely(!part || !value || !weir_value_is_small(length) ||
		     weir_handle_changed(&producer->handle) ||
		     !weir_direct_same_tick(&producer->direct, part)))
		return choose_send(producer, value, length);
	word = part->seen;
	position = WEIR_TAIL_LENGTH(word);
	size = weir_pad(sizeof(struct weir_short_header) + length);
	/* Or the compiler keeps it in two registers, and has to save one of the caller's. */
	weir_hide(position);
	if (unlikely(position + size > part->short_end))
		return choose_send(producer, value, length);
	batch = part->mapping.bytes + position;
	weir_prefetch(batch, true);
	if (unlikely(!weir_direct_swap(part, &word, word | part->holder, __ATOMIC_ACQUIRE)))
		return choose_send(producer, value, length);
	weir_encode_short_header(batch, length, batch - part->reference_at, 0);
	weir_encode_small(batch + sizeof(struct weir_short_header), value, length);
	weir_prefetch_batch(batch + WEIR_WRITE_AHEAD, true);
	part->seen = word + WEIR_TAIL(0, 1, 0) + WEIR_TAIL(size, 0, 0);
	word |= part->holder;
	if (unlikely(!weir_direct_swap(part, &word, part->seen, __ATOMIC_RELEASE)))
		return publish_flagged(producer, value, length);
	return 0;
}
