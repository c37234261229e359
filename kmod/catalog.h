/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_CATALOG_H
#define WEIR_CATALOG_H

#include <linux/path.h>

#include "config.h"

struct mem_cgroup;
struct weir_topic;

/* These return a reference, or NULL. */
struct weir_topic *weir_catalog_by_minor(u32 minor);
struct weir_topic *weir_catalog_by_name(const char *name);
struct weir_topic *weir_catalog_by_id(u64 id);
/* The topic with the lowest minor number from @minor on. */
struct weir_topic *weir_catalog_next(unsigned long minor);
u32 weir_catalog_count(void);

/* The rest are the control worker's. @root is the store's directory. */

int weir_catalog_create(const struct path *root, const char *name, u32 minor,
			const struct weir_config *config, struct mem_cgroup *memcg,
			struct weir_reason *why);
int weir_catalog_alter(struct weir_topic *topic, const struct weir_change *change,
		       struct weir_reason *why);
int weir_catalog_delete(const struct path *root, struct weir_topic *topic, struct weir_reason *why);
/* Load what @root holds under the name @id, with its jobs paused. @minor rises above its number. */
int weir_catalog_load(const struct path *root, u64 id, struct mem_cgroup *memcg, u32 *minor);
/* Does @root hold a topic of that @id, loaded or not? */
bool weir_catalog_has_dir(const struct path *root, u64 id);
/* Start the loaded topics' jobs, and let clients in. */
void weir_catalog_serve(void);
/* Stop every topic, cleanly if that can be done. */
int weir_catalog_unload(struct weir_reason *why);

#endif /* WEIR_CATALOG_H */
