/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_KEEPER_H
#define WEIR_KEEPER_H

#include "partition.h"

/* One pass: retire what is due, append what is queued, and answer requests for room. */
void weir_keeper_run(struct weir_partition *part);

#endif /* WEIR_KEEPER_H */
