/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_STAGING_H
#define WEIR_STAGING_H

#include <linux/mutex.h>
#include <linux/weir.h>
#include <linux/workqueue.h>

#include "record/chunk.h"

struct weir_handle;

/* A producer's ring, of which the kernel trusts only its own copies of the positions. */
struct weir_staging {
	unsigned long linger;
	enum weir_acks acks;
	struct delayed_work work; /* holds a reference to the handle while it is queued */
	struct weir_chunk_cache cache; /* empty unless @work is going to run */

	struct mutex lock; /* for draining; never held across I/O or a user fault */
	struct weir_owner owner;
	bool owner_final; /* it was looked at after the close, and is followed no further */
	u8 *ring; /* also under the handle's @map_lock */
	u32 size;
	size_t old_rings; /* their bytes; under the handle's @lock */
	u64 drained;
	u64 dropped;
	u64 last_head; /* once the owner has gone */
	bool orphaned;
	bool stopping; /* the store is, so nothing may be left for later */
	bool broken;

	spinlock_t done_lock; /* covers the rest */
	struct list_head rounds;
	size_t in_flight;
	bool throttled;
	u64 done;
	u64 failed;
};

int weir_staging_init(struct weir_handle *handle, const struct weir_producer_args *args);
int weir_staging_resize(struct weir_handle *handle, const struct weir_stage *stage);
int weir_staging_drain(struct weir_handle *handle, const struct weir_drain *drain);
/* Hand over all that is staged, without waiting. With @last, nothing later counts. */
void weir_staging_hand_over(struct weir_handle *handle, bool last);
/* A reference to the sender that the owner, who is calling, is now. */
struct weir_sender *weir_staging_sender(struct weir_handle *handle);
u64 weir_staging_done(struct weir_handle *handle);
void weir_staging_free(struct weir_handle *handle);

#endif /* WEIR_STAGING_H */
