/* SPDX-License-Identifier: GPL-2.0 */
/* A ring of two segments comes round under a reader. */

#define PRODUCERS 1
#define RECORDS BOUND(5, 6)
#define CHUNKS BOUND(0, 1)
#define READER 1
#define BUDGET 2

#include "partition.pml"
