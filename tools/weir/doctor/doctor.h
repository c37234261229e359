/* SPDX-License-Identifier: GPL-2.0 */
/* What the parts of weir doctor share. */
#ifndef WEIR_DOCTOR_H
#define WEIR_DOCTOR_H

#include "../admin/snapshot.h"

#define RESTART "'sudo weir stop' and 'sudo weir start'"
#define ACCEPT_LOSS_FIX                               \
	"fix the disk, then run " RESTART ". If the " \
	"fault lasts, 'sudo weir start --accept-loss' gives up what cannot be read"

struct snapshot;

enum level {
	LEVEL_OK,
	LEVEL_NOTE,
	LEVEL_WARNING,
	LEVEL_ERROR,
	LEVELS
};

struct doctor {
	/* What goes before every absolute path: "" for this host. */
	const char *root;
	/* NULL unless they are wanted as JSON. */
	json_t *findings;
	unsigned int counts[LEVELS];
};

/* diagnosis.c. Takes over @text and @fix. Only what is in order may have a NULL @fix. */
void diagnose(struct doctor *doctor, enum level level, const char *check, char *text, char *fix);

/* module.c. Returns whether the module is loaded. */
bool examine_module(struct doctor *doctor);
void examine_library(struct doctor *doctor);
/* holders.c. How to replace the loaded module, with those who keep it. The caller frees it. */
char *advise_reload(const struct doctor *doctor);
void examine_holders(struct doctor *doctor);
/* broken.c */
void examine_broken(struct doctor *doctor, struct weir_admin *admin);
/* compaction.c. @where names the partition. */
void examine_compaction(struct doctor *doctor, const char *topic, const char *where,
			const struct weir_partition_status *partition);
/* gateways.c */
void examine_gateways(struct doctor *doctor, const struct snapshot *snapshot);
/* transactions.c */
void examine_transactions(struct doctor *doctor, const struct topic_snapshot *topic);
/* producer_ids.c */
void examine_producer_ids(struct doctor *doctor, const struct snapshot *snapshot);
/* quotas.c */
void examine_quotas(struct doctor *doctor, const struct snapshot *snapshot);
/* store.c */
void examine_nodes(struct doctor *doctor);
void examine_store(struct doctor *doctor);

/* tree.c. Paths are absolute, and are looked up below the root. The caller frees each text. */
PRINTF_LIKE(2) bool tree_has(const struct doctor *doctor, const char *format, ...);
/* Its first MiB, less a final newline; "" if it cannot be read. NUL bytes become dots. */
PRINTF_LIKE(2) char *tree_read(const struct doctor *doctor, const char *format, ...);
/* The names in a directory, in the order of versions and ending with NULL. */
PRINTF_LIKE(2) char **tree_list(const struct doctor *doctor, const char *format, ...);
void tree_free_list(char **names);
/* The first match of a glob(7) pattern, or NULL. */
PRINTF_LIKE(2) char *tree_find(const struct doctor *doctor, const char *format, ...);
/* What modinfo(8) says of a module's file: "" if it lacks the field, NULL if it is no module. */
char *tree_modinfo(const struct doctor *doctor, const char *path, const char *field);

#endif /* WEIR_DOCTOR_H */
