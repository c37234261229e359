/* SPDX-License-Identifier: GPL-2.0 */
/* Two direct producers and the appender take turns through the tail word. */

#define PRODUCERS 2
#define RECORDS 1
#define CHUNKS BOUND(1, 2)
#define ABORTS 1

#include "partition.pml"
