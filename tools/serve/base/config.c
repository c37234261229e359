// SPDX-License-Identifier: MIT
/* The defaults of a worker's settings, which are Kafka's. */
#include "config.h"

struct config config = {
	.offsets_retention_ms = 7 * 24 * 60 * 60 * 1000,
	.partitions = 1,
	.auto_create = true,
};
