// SPDX-License-Identifier: GPL-2.0
/* What a direct producer needs the kernel for: its next segment, and waking others. */

#include <weir/short_batch.h>

#include "dev/handle.h"
#include "log/scrub.h"

/* An open segment may have to be cleared or sealed, and a rival may roll it meanwhile. */
#define ROLL_TRIES 4

static bool batch_plausible(const struct weir_partition *part, u32 length, u32 count)
{
	bool may_be_short = count == 1 &&
			    weir_topic_allows_short(READ_ONCE(part->topic->config.flags));
	u32 prefix = may_be_short ? 0 : sizeof(struct weir_batch_header);

	return count && count <= WEIR_BATCH_COUNT_MAX && length % 8 == 0 &&
	       length >= prefix + count * sizeof(struct weir_record_header);
}

static struct weir_segment *find_room(struct weir_cursor *cursor)
{
	struct weir_partition *part = cursor->part;
	struct weir_segment *segment = weir_tail_observe(part);
	bool answered = cursor->ticket && part->appender.answered >= cursor->ticket;

	if (part->dead)
		return ERR_PTR(part->dead);
	if (weir_tail_holder(segment) && weir_tail_contend(part))
		goto wait;
	segment = weir_tail_observe(part);
	if (segment && segment->kernel_writing)
		goto wait;
	if (segment && (atomic64_read(weir_segment_tail(segment)) & WEIR_TAIL_KERNEL_WANTS)) {
		if (!list_empty(&part->pending.chunks) || segment->scrub_wanted) {
			weir_work_kick(&part->appender.work);
			goto wait;
		}
		/* With nothing pending, a producer forged the flag. */
		atomic64_andnot(WEIR_TAIL_KERNEL_WANTS, weir_segment_tail(segment));
	}
	segment = weir_tail_make_room(part, cursor->wanted_length, cursor->wanted_count);
	if (segment)
		return segment;
	if (answered && weir_append_refusal(&part->appender))
		return ERR_PTR(part->appender.error);
	if (!cursor->ticket || (answered && part->appender.wanted < cursor->wanted_length))
		cursor->ticket = weir_append_ask(&part->appender, cursor->wanted_length);
wait:
	weir_partition_arm(part, &cursor->sleeper);
	return ERR_PTR(-EAGAIN);
}

/* A write to a page that cannot be read in would be a SIGBUS, so such a segment is sealed. */
static int check_last_page(struct weir_partition *part, struct weir_segment *segment)
{
	int err = weir_pin_last_page(segment, &part->lock);

	if (err != -EIO)
		return err;
	spin_lock(&part->lock);
	if (!segment->sealed)
		weir_tail_seal(part);
	spin_unlock(&part->lock);
	return -ESTALE;
}

/* -ESTALE if it should be tried again. */
static int roll_once(struct weir_cursor *cursor, struct weir_roll *roll)
{
	struct weir_partition *part = cursor->part;
	struct weir_segment *segment, *unscrubbed = NULL;
	int err;

	spin_lock(&part->lock);
	weir_cursor_lease(cursor, NULL);
	if (roll->reserved || !batch_plausible(part, roll->length, roll->count)) {
		segment = ERR_PTR(-EINVAL);
	} else if (roll->length >
		   max(READ_ONCE(part->topic->segment_size),
		       READ_ONCE(part->topic->config.max_record) + WEIR_BATCH_OVERHEAD)) {
		segment = ERR_PTR(-EMSGSIZE);
	} else {
		cursor->wanted_length = roll->length;
		cursor->wanted_count = roll->count;
		segment = find_room(cursor);
	}
	err = PTR_ERR_OR_ZERO(segment);
	if (err != -EAGAIN) {
		cursor->wanted_length = 0;
		cursor->ticket = 0;
	}
	if (!err && weir_scrub_needed(segment, cursor->first_visible))
		unscrubbed = weir_segment_get(segment);
	else if (!err && weir_cursor_lease(cursor, segment))
		weir_cursor_describe(cursor, segment, &roll->extent);
	else if (!err)
		err = -EDQUOT;
	spin_unlock(&part->lock);
	if (!unscrubbed)
		return err ?: check_last_page(part, segment);

	err = weir_scrub_for(cursor->part, unscrubbed, cursor->first_visible);
	weir_segment_put(unscrubbed);
	return err ?: -ESTALE;
}

int weir_direct_roll(struct weir_cursor *cursor, struct weir_roll *roll)
{
	int err = -ESTALE;

	for (int i = 0; i < ROLL_TRIES && err == -ESTALE; i++)
		err = roll_once(cursor, roll);
	return err == -ESTALE ? -EDQUOT : err;
}

bool weir_direct_ready(struct weir_cursor *cursor)
{
	struct weir_partition *part = cursor->part;

	return weir_locked(&part->lock,
			   !cursor->wanted_length || find_room(cursor) != ERR_PTR(-EAGAIN));
}

int weir_direct_publish(struct weir_cursor *cursor, const struct weir_publish *publish)
{
	struct weir_partition *part = cursor->part;
	struct weir_segment *segment;
	int err = 0;

	if (publish->reserved || ((publish->length || publish->count) &&
				  !batch_plausible(part, publish->length, publish->count)))
		return -EINVAL;

	spin_lock(&part->lock);
	segment = weir_tail_observe(part);
	if (!segment || segment != cursor->lease || segment->kernel_writing ||
	    weir_tail_holder(segment) != cursor->holder)
		err = -ESTALE;
	else if (publish->length > segment->size - segment->length ||
		 publish->count > WEIR_TAIL_COUNT_MAX - segment->count)
		err = -EMSGSIZE;
	else
		weir_tail_publish(part, segment, publish->length, publish->count, cursor->holder);
	spin_unlock(&part->lock);
	return err;
}
