/* SPDX-License-Identifier: MIT */
/* Creating a topic, for CreateTopics and for Metadata. */
#ifndef WEIR_SERVE_CREATE_H
#define WEIR_SERVE_CREATE_H

#include "task.h"

/* These give 0, or an error that is in the task's @why too. */
int check_new_name(struct task *task, struct bytes name);
/* Fill in the task's @name and @plan, if the user may create such a topic. */
int prepare_creation(struct task *task, struct bytes name, uint32_t partitions,
		     struct configs *configs);
/* A change for task_change(), which carries that plan out. */
int create_planned(struct task *task, struct weir_admin *admin);
/* Tell the operator why a creation failed, since a client may not be told. */
void log_failed_creation(const struct task *task, struct bytes name);

#endif /* WEIR_SERVE_CREATE_H */
