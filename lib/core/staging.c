// SPDX-License-Identifier: MIT
#include "staging.h"
#include "sys.h"

void weir_staging_unmap(struct weir_staging *staging)
{
	weir_sys_unmap(staging->ring, 2 * (size_t)staging->size);
	staging->ring = NULL;
	staging->size = 0;
}

void weir_staging_raise_batch(struct weir_staging *staging, uint32_t batch_bytes)
{
	/* Leave room to go on filling the ring while a batch drains. */
	batch_bytes = weir_min(batch_bytes, staging->first_size / 2);
	staging->batch_bytes = weir_max(staging->batch_bytes, batch_bytes);
}

int weir_staging_grow(struct weir_staging *staging, uint32_t length)
{
	size_t page = weir_page_size();
	struct weir_stage stage = { 0 };
	uint64_t size;
	void *ring;
	int error;

	/* At least double the size, so that slowly growing records do not each need a new ring. */
	size = weir_max(staging->first_size, weir_min(2ULL * staging->size, WEIR_RECORD_MAX));
	stage.size = (weir_max(size, length) + page - 1) / page * page;
	error = weir_sys_ioctl(staging->handle->fd, WEIR_IOC_STAGE, &stage);
	if (error)
		return error;
	weir_staging_unmap(staging);
	error = weir_sys_map(staging->handle->fd, WEIR_MAP_STAGING, 2 * (size_t)stage.size, true,
			     &ring);
	if (error)
		return error;
	staging->ring = ring;
	staging->size = stage.size;
	staging->at = staging->head % stage.size;
	return 0;
}

int weir_staging_drain(struct weir_staging *staging, uint64_t position, uint64_t deadline)
{
	struct weir_drain drain = { .position = position, .deadline = deadline };

	if (staging->handed == staging->head && weir_staging_done(staging) >= position)
		return 0;
	__atomic_store_n(&staging->handle->control->head, staging->head, __ATOMIC_RELEASE);
	staging->handed = staging->head;
	return weir_sys_ioctl(staging->handle->fd, WEIR_IOC_DRAIN, &drain);
}

void weir_staging_notify(struct weir_staging *staging)
{
	struct weir_drain linger = { .flags = WEIR_DRAIN_LINGER };

	if (__atomic_load_n(&staging->handle->control->flags, __ATOMIC_SEQ_CST) & WEIR_NEED_WAKEUP)
		weir_sys_ioctl(staging->handle->fd, WEIR_IOC_DRAIN, &linger);
}

void weir_staging_count_drop(struct weir_staging *staging, const struct weir_prepared *prepared)
{
	struct weir_control *control = staging->handle->control;

	if (control->dropped_topic != prepared->topic ||
	    control->dropped_partition != prepared->partition) {
		/* The kernel must first collect the drops that belong to the last partition. */
		if (control->dropped)
			weir_sys_ioctl(staging->handle->fd, WEIR_IOC_DRAIN,
				       &(struct weir_drain){ 0 });
		__atomic_store_n(&control->dropped_topic, prepared->topic, __ATOMIC_RELAXED);
		__atomic_store_n(&control->dropped_partition, prepared->partition,
				 __ATOMIC_RELAXED);
	}
	/*
	 * Notify the kernel, or drops with no send after them would be counted only at the close.
	 */
	__atomic_store_n(&control->dropped, control->dropped + 1, __ATOMIC_SEQ_CST);
	weir_staging_notify(staging);
}
