/* SPDX-License-Identifier: GPL-2.0 */
/* Topics as netlink reports them, kept beyond the callback. */
#ifndef WEIR_ADMIN_STATUS_H
#define WEIR_ADMIN_STATUS_H

#include "../../common/util.h"
#include "../cli/json.h"

struct declared {
	char group[WEIR_NAME_MAX + 1];
	uint32_t uid;
};

/* The pointers in @status are not valid, nor are those in @settings; other fields stand in. */
struct topic {
	char name[WEIR_NAME_MAX + 1];
	struct weir_settings settings;
	struct weir_topic_status status;
	struct declared holds[WEIR_HOLDS_MAX];
	struct declared followers[WEIR_HOLDS_MAX];
	struct weir_grant grants[WEIR_GRANTS_MAX];
	char annotation[WEIR_ANNOTATION_SIZE];
};

/* A callback for weir_admin_topics(), whose context is a struct topic. */
int keep_topic(const struct weir_topic_status *status, void *context);
json_t *topic_json(const struct topic *topic);
/* Is it held for its owner's groups and root's, since it waits when full and declares none? */
bool holds_by_default(const struct topic *topic);
const char *access_name(uint32_t access);
const char *storage_name(const struct topic *topic);
const char *when_full_name(const struct topic *topic);
/* The options that are on, parted by commas, or "-". The caller frees it. */
char *topic_options(const struct topic *topic);
void warn_of_stray_file(const struct topic *topic);

#endif /* WEIR_ADMIN_STATUS_H */
