/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* A quota's defaults and rules, which the module, the command and the offline tools share. */
#ifndef WEIR_QUOTA_RULES_H
#define WEIR_QUOTA_RULES_H

#include <weir/meta.h>
#include <weir/settings.h>

#define WEIR_QUOTA_DEFAULT_TOPICS 1024U
#define WEIR_QUOTA_DEFAULT_PARTITIONS 4096U
#define WEIR_QUOTA_DEFAULT_CREATIONS 65536U
#define WEIR_QUOTA_SIZE_MAX (1ULL << 60)
#define WEIR_QUOTAS_MAX 4096U

/* The last quarter of the minor numbers starts here, and is root's. */
#define WEIR_ROOT_MINOR_MIN ((WEIR_MINOR_MAX + 1) / 4 * 3)

/* Is there a NUL within @size bytes, and before it nothing that a topic's name cannot have? */
static inline bool weir_prefix_valid(const char *prefix, size_t size)
{
	size_t dots = 0;

	/* Unlike a name, it may be empty, "." or "..". */
	while (dots < 2 && dots < size && prefix[dots] == '.')
		dots++;
	return (dots < size && !prefix[dots]) || weir_name_valid(prefix, size);
}

/* The quota in the @body of a WEIR_SECTION_QUOTA, or NULL if it makes no sense. */
static inline const struct weir_disk_quota *weir_quota_parse(struct weir_span body)
{
	const struct weir_disk_quota *disk = weir_take(&body, sizeof(*disk));

	if (!disk || !disk->uid || weir_le32(disk->uid) == ~0U ||
	    weir_le64(disk->size) > WEIR_QUOTA_SIZE_MAX)
		return NULL;
	return weir_prefix_valid(disk->prefix, body.left) ? disk : NULL;
}

#endif /* WEIR_QUOTA_RULES_H */
