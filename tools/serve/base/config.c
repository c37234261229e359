// SPDX-License-Identifier: MIT
/* The defaults of a worker's settings, which are Kafka's. */
#include "config.h"

struct config config = {
	.partitions = 1,
	.auto_create = true,
};
