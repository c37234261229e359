/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_PACK_H
#define WEIR_PACK_H

#include "partition.h"

/* One pass of the packer. */
void weir_pack_run(struct weir_partition *part);
/*
 * Start the packer if it has work. True if a segment will shrink soon, and the
 * keeper will then be run. Needs the partition's lock.
 */
bool weir_pack_soon(struct weir_partition *part);

#endif /* WEIR_PACK_H */
