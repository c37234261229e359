/* SPDX-License-Identifier: GPL-2.0 */
/* What weir collect and weir ship count. Each keeps it in a mapped file, for weir metrics to read. */
#ifndef WEIR_ADMIN_SERVICE_METRICS_H
#define WEIR_ADMIN_SERVICE_METRICS_H

#include "../../common/util.h"

enum service_kind {
	SERVICE_COLLECT_FILE = 1,
	SERVICE_COLLECT_JOURNAL,
	SERVICE_SHIP,
};

struct service_metrics {
	uint32_t kind; /* enum service_kind */
	uint32_t instance; /* tells apart those of one kind and name */
	char name[WEIR_NAME_MAX + 7]; /* of the topic, or for a shipper the group */
	uint64_t running; /* set only in what service_metrics_list() gives */
	uint64_t records; /* stored, or accepted by the receiver */
	uint64_t bytes;
	uint64_t last_success; /* in seconds since 1970 */
	uint64_t failures;
	uint64_t lost;
	uint64_t refused;
	uint64_t files;
	uint64_t unread_bytes;
};

/* The counters go on from this boot's last run. Only root's are published. Never NULL. */
struct service_metrics *service_metrics_open(enum service_kind kind, const char *name);
/* The caller frees it. */
struct service_metrics *service_metrics_list(size_t *count);

#endif /* WEIR_ADMIN_SERVICE_METRICS_H */
