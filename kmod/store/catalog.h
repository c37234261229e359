/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_CATALOG_H
#define WEIR_CATALOG_H

#include <linux/path.h>

#include "topic/config.h"

struct mem_cgroup;
struct weir_topic;

/* What an attach tells each topic that it loads. */
struct weir_loading {
	const struct path *root;
	struct mem_cgroup *memcg;
	bool accept_loss;
	bool restored;
	bool has_journal;
	/* If the journal cannot be replayed, why. The topics that it may touch are left out. */
	const struct weir_reason *fault;
	bool fault_touches_all;
};

/* These return a reference, or NULL. */
struct weir_topic *weir_catalog_by_minor(u32 minor);
struct weir_topic *weir_catalog_by_name(const char *name);
struct weir_topic *weir_catalog_by_id(u64 id);
/* The topic with the lowest minor number from @minor on. */
struct weir_topic *weir_catalog_next(unsigned long minor);
u32 weir_catalog_count(void);

/*
 * The rest are for workers. @root is the store's directory. Several may create, alter and delete at
 * once; the last two need the topic's @change_lock.
 */

/* The caller has made sure that nobody else has or takes @name. */
int weir_catalog_create(const struct path *root, const char *name, u32 minor,
			const struct weir_config *config, struct mem_cgroup *memcg,
			struct weir_reason *why);
/* Its settings, with any chmod or chown of its node. */
struct weir_config weir_catalog_config(const struct weir_topic *topic);
/* Go from those settings, @old, to @config. Only with @discard may that cost records. */
int weir_catalog_alter(struct weir_topic *topic, const struct weir_config *old,
		       const struct weir_config *config, bool discard, struct weir_reason *why);
int weir_catalog_delete(const struct path *root, struct weir_topic *topic, struct weir_reason *why);
/* Remove a broken topic's files. */
int weir_catalog_delete_broken(const struct path *root, u64 id, struct weir_reason *why);

/* These run alone, in an attach or a detach. */

/* Load the topic with this @id, with its works paused, or list it as broken. Only -ENOMEM fails. */
int weir_catalog_load(const struct weir_loading *loading, u64 id);
/* Is any loaded topic known to have taken part in the journal's transactions? */
bool weir_catalog_any_journaled(void);
/* Does @root hold a topic of that @id, loaded or not? */
bool weir_catalog_has_dir(const struct path *root, u64 id);
/* Start the loaded topics' works, and let clients in. */
void weir_catalog_serve(void);
/* Stop every topic, cleanly if that can be done. */
int weir_catalog_unload(struct weir_reason *why);

/* In replay.c. */

/* Sets @needed if the store has a journal. */
int weir_replay_needed(const struct path *root, bool *needed, struct weir_reason *why);
/*
 * Apply what the journal holds to the topics, which are loaded and have no client yet.
 * -EIO or -EBADMSG if some of it is unreadable or damaged, unless @accept_loss.
 */
int weir_replay(const struct path *root, bool accept_loss, struct weir_reason *why);

/* In broken.c. */

/* A topic that is in the store, but could not be loaded. */
struct weir_broken {
	u64 id;
	int err;
	char name[WEIR_NAME_MAX + 1]; /* empty if it cannot be read, or is another's */
	struct weir_reason why;
	/* What it takes of its creator's quota, as far as that can be read. */
	u32 creator;
	u32 partitions;
	u64 size;
	bool verified; /* a checksum vouches for @creator, who may therefore delete it */
};

u32 weir_broken_count(void);
/* These give a copy, whose name is the id in hex if it has no other. */
bool weir_broken_next(unsigned long *index, struct weir_broken *copy);
/* It answers to its id as well as to its name. */
bool weir_broken_find(const char *name, struct weir_broken *copy);
void weir_broken_remove(u64 id);

/* The rest are for an attach or a detach. */

int weir_broken_add(const struct weir_broken *broken);
/* A topic of this name has loaded, so a broken one goes by its id. */
void weir_broken_yield(const char *name);
void weir_broken_clear(void);

#endif /* WEIR_CATALOG_H */
