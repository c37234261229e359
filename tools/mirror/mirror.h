/* SPDX-License-Identifier: GPL-2.0 */
/* What both directions of weir-mirror(1) use: its options, and clients of Kafka. */
#ifndef WEIR_MIRROR_H
#define WEIR_MIRROR_H

#include <librdkafka/rdkafka.h>

#include "../common/util.h"

/* The longest that one question to Kafka keeps everything else waiting. */
#define ASK_TIMEOUT_MS 5000
#define RETRY_INTERVAL_NS NS_PER_SECOND
/* How often to look for new partitions in Kafka. */
#define REFRESH_INTERVAL_NS (30 * NS_PER_SECOND)

struct mirror_options {
	char **topics;
	const char *to;
	const char *group;
	const char *host;
	const char *dead_letter;
	const char *positions;
	uint64_t buffer;
	/* How long Kafka may keep work waiting; 0 for ever. */
	int64_t timeout_ns;
	uint32_t poll_interval_ms;
	bool follow;
	bool exactly_once;
	bool skip_refused;
	bool start_over;
};

extern struct mirror_options options;

/* Each returns the exit status. */
int run_push(void);
int run_pull(void);

/* options.c */
/* Whether --timeout has run out since @progress, by steady_time(). If so, says so. */
bool has_timed_out(int64_t progress);

/* client.c. A bad setting ends the program, and no message shows a value. */
void settings_add(const char *assignment);
void settings_add_file(const char *path);
void settings_add_brokers(const char *brokers);
/* The user's settings, for a new client. */
rd_kafka_conf_t *settings_copy(void);
void settings_put(rd_kafka_conf_t *conf, const char *name, const char *value);
uint64_t settings_number(const char *name);
/* These take over @conf. */
rd_kafka_t *client_open_producer(rd_kafka_conf_t *conf);
/* It reads only what was committed, and only from where it is told to. */
rd_kafka_t *client_open_consumer(rd_kafka_conf_t *conf);

#endif /* WEIR_MIRROR_H */
