/* SPDX-License-Identifier: GPL-2.0 */
/* The stored states of a queue's jobs. */
#ifndef WEIR_OFFLINE_TASKS_H
#define WEIR_OFFLINE_TASKS_H

#include "files.h"
#include "finding.h"

/* Report each block that the valid group's @file in @dir names, and that is not as it says. */
void check_tasks(struct findings *findings, struct finding what, int dir, const struct blob *file);

#endif /* WEIR_OFFLINE_TASKS_H */
