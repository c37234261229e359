/* SPDX-License-Identifier: GPL-2.0 */
/* A producer writes short batches between the appender's, and aborts, stalls or dies. */

#define PRODUCERS 1
#define RECORDS BOUND(2, 3)
#define CHUNKS 1
#define SEGMENT_SIZE 3
#define SHORT 1
#define ABORTS 1
#define STALLS 1
#define AGES 1
#define MISHAP 1

#include "partition.pml"
