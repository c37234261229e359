/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_QUOTA_H
#define WEIR_QUOTA_H

#include <weir/quota.h>

#include "base/metafile.h"
#include "topic/config.h"

/* What a user may create. weir.yaml describes each field. */
struct weir_quota {
	u32 uid;
	u32 topics;
	u32 partitions;
	u32 creations;
	u32 used_creations;
	u64 size;
	char prefix[WEIR_NAME_MAX + 1];
};

/* The fields of a quota that a request names. */
struct weir_quota_change {
	struct weir_quota to;
	u32 given; /* a bit for each WEIR_A_QUOTA_* */
};

/* These give a copy. The second takes the lowest uid from @uid on. */
bool weir_quota_find(u32 uid, struct weir_quota *copy);
bool weir_quota_next(unsigned long uid, struct weir_quota *copy);
/* The user whose prefix fits @name and is longer than @length, or 0 if there is none. */
u32 weir_quota_longer_prefix(const char *name, size_t length);

/* The rest are for store_file.c, which makes one call at a time. */

/* Work out the @quota that @change asks for. This changes nothing yet. */
int weir_quota_apply(struct weir_quota *quota, const struct weir_quota_change *change,
		     struct weir_reason *why);
/* Add or replace. Only adding can fail. */
int weir_quota_store(const struct weir_quota *quota);
void weir_quota_remove(u32 uid);
/* Add a section for each quota, but for the user @except. */
int weir_quotas_write(struct weir_metabuf *buf, u32 except);
int weir_quotas_read(struct weir_span payload);
void weir_quotas_clear(void);

#endif /* WEIR_QUOTA_H */
