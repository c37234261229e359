/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_JOB_ALARM_H
#define WEIR_JOB_ALARM_H

#include <linux/hrtimer.h>

struct weir_partition;

/* Wakes a partition's sleepers when a queue's next job is due. The queue's lock covers it. */
struct weir_job_alarm {
	struct hrtimer steady;
	struct hrtimer
		wall; /* for the same moment, so it is the first if the clock is set forward */
	struct weir_partition *part;
};

void weir_job_alarm_init(struct weir_job_alarm *alarm, struct weir_partition *part);
/* Ring at @due by CLOCK_BOOTTIME, or earlier. With @by_wall, also at @due + @wall_offset. */
void weir_job_alarm_set(struct weir_job_alarm *alarm, ktime_t due, bool by_wall,
			ktime_t wall_offset);
void weir_job_alarm_cancel(struct weir_job_alarm *alarm);

#endif /* WEIR_JOB_ALARM_H */
