/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_TASK_ADMIN_H
#define WEIR_TASK_ADMIN_H

#include "topic.h"

/* WEIR_IOC_JOBS. */
int weir_jobs(struct weir_topic *topic, struct weir_jobs *jobs);

#endif /* WEIR_TASK_ADMIN_H */
