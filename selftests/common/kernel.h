/* SPDX-License-Identifier: GPL-2.0 */
/* What the suites that test the module itself include. */
#ifndef COMMON_KERNEL_H
#define COMMON_KERNEL_H

#include <weir/format.h>

#include "harness.h"
#include "raw.h"
#include "records.h"

/* Long enough for a thing that must not happen to have happened, were it going to. */
#define A_WHILE_MS 100

/* As TOPIC_FIXTURE, but each test runs twice, with variant->storage for its topics' flags. */
#define STORAGE_FIXTURE(name)                 \
	TOPIC_FIXTURE(name)                   \
	FIXTURE_VARIANT(name)                 \
	{                                     \
		uint32_t storage;             \
	};                                    \
	FIXTURE_VARIANT_ADD(name, disk){ 0 }; \
	FIXTURE_VARIANT_ADD(name, memory)     \
	{                                     \
		WEIR_TOPIC_MEMORY             \
	}

#endif /* COMMON_KERNEL_H */
