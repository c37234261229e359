// SPDX-License-Identifier: GPL-2.0
/*
 * Waking a queue's workers when a job is due. These timers follow a suspend and a step of the clock
 * by themselves, so nothing has to run in the meantime, however long the wait is.
 */

#include "base/workqueue.h"
#include "group/job_alarm.h"
#include "log/partition.h"

#define SLACK_NS NSEC_PER_MSEC

static enum hrtimer_restart ring(struct weir_job_alarm *alarm)
{
	queue_work(weir_memory_wq, &alarm->part->wake_work);
	return HRTIMER_NORESTART;
}

static enum hrtimer_restart ring_steady(struct hrtimer *timer)
{
	return ring(container_of(timer, struct weir_job_alarm, steady));
}

static enum hrtimer_restart ring_wall(struct hrtimer *timer)
{
	return ring(container_of(timer, struct weir_job_alarm, wall));
}

void weir_job_alarm_init(struct weir_job_alarm *alarm, struct weir_partition *part)
{
	hrtimer_setup(&alarm->steady, ring_steady, CLOCK_BOOTTIME, HRTIMER_MODE_ABS);
	hrtimer_setup(&alarm->wall, ring_wall, CLOCK_REALTIME, HRTIMER_MODE_ABS);
	alarm->part = part;
}

/* Each lease moves the next due time, so a timer that rings early enough is left alone. */
static void ring_by(struct hrtimer *timer, ktime_t due)
{
	if (!hrtimer_is_queued(timer) || due < hrtimer_get_softexpires(timer))
		hrtimer_start_range_ns(timer, due, SLACK_NS, HRTIMER_MODE_ABS);
}

void weir_job_alarm_set(struct weir_job_alarm *alarm, ktime_t due, bool by_wall,
			ktime_t wall_offset)
{
	ktime_t wall;

	if (due == KTIME_MAX)
		return;
	ring_by(&alarm->steady, due);
	if (by_wall && !check_add_overflow(due, wall_offset, &wall))
		ring_by(&alarm->wall, wall);
}

void weir_job_alarm_cancel(struct weir_job_alarm *alarm)
{
	hrtimer_cancel(&alarm->steady);
	hrtimer_cancel(&alarm->wall);
}
