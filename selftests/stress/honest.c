// SPDX-License-Identifier: GPL-2.0
/* The honest topics, and the process that uses them. */
#include <pthread.h>
#include <string.h>
#include <sys/param.h>

#include "common/process.h"
#include "flow.h"

#define SMALLEST_RING (64 * KIB)
#define BACKOFF_MS 100
#define BACKOFF_MAX_MS 2000

static struct flow flows[FLOWS] = {
	{ .topic = HONEST_PREFIX "lines",
	  .flags = WEIR_TOPIC_COMPRESS,
	  .way_in = WRITES,
	  .way_out = JOINS_GROUP },
	{ .topic = HONEST_PREFIX "staged",
	  .way_in = STAGES,
	  .way_out = READS,
	  .acks = WEIR_ACKS_SYNCED },
	{ .topic = HONEST_PREFIX "direct",
	  .flags = WEIR_TOPIC_DIRECT,
	  .way_in = WRITES_DIRECTLY,
	  .way_out = COPIES,
	  .acks = WEIR_ACKS_APPENDED },
	{ .topic = HONEST_PREFIX "memory",
	  .flags = WEIR_TOPIC_MEMORY,
	  .way_in = STAGES,
	  .way_out = MAPS,
	  .acks = WEIR_ACKS_APPENDED,
	  .overrun = true },
	{ .topic = HONEST_PREFIX "transactions", .way_in = TRANSACTS, .way_out = MAPS },
};

const char *honest_topic(unsigned int flow)
{
	return flows[flow].topic;
}

void honest_create(void)
{
	const struct weir_hold group = { FLOW_GROUP, WEIR_TOPIC_OWNER };

	for (struct flow *flow = flows; flow < flows + FLOWS; flow++) {
		bool held = flow->way_out == JOINS_GROUP;

		MUST(weir_admin_create(
			admin(), flow->topic,
			SETTINGS(.flags = flow->flags, .uid = HONEST_USER, .mode = 0600,
				 .budget = flow->overrun ? SMALLEST_RING : 4 * SMALLEST_RING,
				 .max_record = KIB, .holds = &group, .hold_count = held,
				 .when_full = held ? WEIR_FULL_BLOCK : WEIR_FULL_OVERWRITE)));
	}
}

int honest_alter(uint64_t *random)
{
	const struct flow *flow = &flows[random_below(random, FLOWS)];
	uint32_t rings = flow->overrun ? 1 : 4 + random_below(random, 8);

	return weir_admin_alter(admin(), flow->topic,
				SETTINGS(.set = WEIR_SET_DISCARD, .budget = rings * SMALLEST_RING,
					 .flush_ms = 1 + random_below(random, 1000)));
}

void flow_excuse(const struct flow *flow, int error, unsigned int outages)
{
	/* devtmpfs makes a node before it gives it its owner. */
	bool away = error == -ESHUTDOWN || error == -ENOENT || error == -ENODEV ||
		    error == -ENXIO || error == -ENOPKG || error == -EACCES;

	board->excused[flow->index]++;
	/* ENOSPC is what tmpfs says when it cannot allocate an inode. */
	if (away ? outages % 2 || outages != board->outages :
		   plan.faults && (error == -ENOMEM || error == -ENOSPC || error == -EIO))
		return;
	FAIL("%s: an honest client got '%s' (%d)", flow->topic, strerror(-error), error);
}

void flow_pause(unsigned int usual_ms)
{
	static __thread unsigned int extra_ms;

	sleep_ms(usual_ms + extra_ms);
	extra_ms = board->outages % 2 ? MIN(extra_ms + BACKOFF_MS, BACKOFF_MAX_MS) : 0;
}

void honest_run(uint64_t seed)
{
	pthread_t writers[FLOWS], readers[FLOWS];

	become(HONEST_USER);
	for (int i = 0; i < FLOWS; i++) {
		flows[i].index = i;
		flows[i].writer_random = random_next(&seed);
		flows[i].reader_random = random_next(&seed);
		CHECK_EQ(0, pthread_create(&writers[i], NULL, flow_write, &flows[i]));
		CHECK_EQ(0, pthread_create(&readers[i], NULL, flow_read, &flows[i]));
	}
	for (int i = 0; i < FLOWS; i++) {
		CHECK_EQ(0, pthread_join(writers[i], NULL));
		CHECK_EQ(0, pthread_join(readers[i], NULL));
	}
}
