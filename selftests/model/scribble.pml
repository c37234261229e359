/* SPDX-License-Identifier: GPL-2.0 */
/* The appender fences a slow holder and brings the ring round, and only then does it write. */

#define PRODUCERS 1
#define RECORDS BOUND(1, 2)
#define CHUNKS BOUND(3, 4)
#define BUDGET 2
#define SPARE_AHEAD 1
#define STALLS 1
#define TIMEOUTS 1

#include "partition.pml"
