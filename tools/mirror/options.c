// SPDX-License-Identifier: GPL-2.0
/* What the user asked of weir-mirror. main.c fills it in. */
#include "../common/system.h"
#include "../common/text.h"
#include "mirror.h"

struct mirror_options options = {
	.group = "mirror",
	.positions = "weir-positions",
	.buffer = 32 << 20,
	.timeout_ns = -1,
};

bool has_timed_out(int64_t progress)
{
	if (!options.timeout_ns || steady_time() - progress < options.timeout_ns)
		return false;
	note("Kafka has kept the mirror waiting for %s; the next run goes on from here",
	     duration_words(options.timeout_ns / NS_PER_MS).text);
	return true;
}
