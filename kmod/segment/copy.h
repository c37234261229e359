/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_COPY_H
#define WEIR_COPY_H

#include <linux/uio.h>

#include "segment/walk.h"

/*
 * Copy from the batch that @walk has just found, without moving. It needs room for the
 * walk's @full_length. Returns the bytes copied, whose CRCs are right for batches that lie from the walk's
 * position on. It takes no user fault (-EFAULT), with which a reader could keep the segment for
 * ever.
 */
ssize_t weir_walk_copy(struct weir_walk *walk, struct iov_iter *to);
/*
 * The same for a segment that may have short batches, which it verifies one by one, and stops at
 * damage. Without @needs_crc the copies' CRCs are left wrong.
 */
ssize_t weir_walk_copy_each(struct weir_walk *walk, bool needs_crc, struct iov_iter *to);
/*
 * Copy one run of the batch just found, as a batch: from its first real record at or after *@offset,
 * to which that is set, up to its next placeholder. What follows it in the segment would have the
 * wrong CRCs in that place.
 */
ssize_t weir_walk_copy_from(struct weir_walk *walk, u64 *offset, struct iov_iter *to);
/* The header of the full batch just found, with its sender not vouched for, and a new CRC. */
int weir_walk_unattested_header(struct weir_walk *walk, struct weir_batch_header *header);

#endif /* WEIR_COPY_H */
