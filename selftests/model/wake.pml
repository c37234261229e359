/* SPDX-License-Identifier: GPL-2.0 */
/* A reader sleeps in poll() while a direct producer and the appender append. */

#define PRODUCERS 1
#define RECORDS BOUND(2, 3)
#define CHUNKS BOUND(1, 2)
#define READER 1
#define ABORTS BOUND(0, 1)

#include "partition.pml"
