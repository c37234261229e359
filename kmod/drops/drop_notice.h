/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_DROP_NOTICE_H
#define WEIR_DROP_NOTICE_H

#include "log/partition.h"

/* Count @sender's drop, and have a notice written if the topic's readers expect one. */
void weir_records_dropped(struct weir_partition *part, struct weir_sender *sender, u32 count,
			  enum weir_drop_cause cause);
void weir_drop_notice_work(struct work_struct *work);
/* Stop the work, after writing the last notices unless @discard. */
void weir_drop_notices_close(struct weir_topic *topic, bool discard);
/* Have @topic report the drops that @stopped, whose place it takes, could not. */
void weir_drop_notices_carry(struct weir_topic *stopped, struct weir_topic *topic);

#endif /* WEIR_DROP_NOTICE_H */
