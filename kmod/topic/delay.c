// SPDX-License-Identifier: GPL-2.0
/* Which delayed jobs a topic takes. group/job_scan.c has what a queue does with them. */

#include <weir/delay.h>

#include "record/chunk.h"
#include "topic/delay.h"
#include "topic/topic.h"

int weir_delay_admit(const struct weir_topic *topic, struct weir_span headers,
		     struct weir_chunk *chunk)
{
	struct weir_batch_header *batch = (void *)chunk->data;
	u64 retain_ms = READ_ONCE(topic->config.retain_ms);
	struct weir_delay delay;
	int found = weir_delay_find(headers, &delay);

	if (found <= 0)
		return found;
	if (topic->direct)
		return -EOPNOTSUPP;
	if (delay.is_time)
		delay.ms -= min_t(u64, delay.ms, ktime_to_ms(ktime_get_real()));
	/* Keeping it longer would keep every later record past the limit too. */
	if (retain_ms && delay.ms >= retain_ms)
		return -ETIME;
	batch->flags |= cpu_to_le16(WEIR_BATCH_DELAYED);
	return 0;
}
