/* SPDX-License-Identifier: GPL-2.0 */
/* A holder is slow, stops or dies, or has its segment sealed by age, and writes on. */

#define PRODUCERS 2
#define RECORDS 1
#define STALLS BOUND(1, 2)
#define AGES 1
#define MISHAP 1

#include "partition.pml"
