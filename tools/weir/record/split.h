/* SPDX-License-Identifier: GPL-2.0 */
/* Sending a line that may be too long for one record. */
#ifndef WEIR_RECORD_SPLIT_H
#define WEIR_RECORD_SPLIT_H

#include <weir.h>

/*
 * Send @message, in pieces if it is over @max_record. It must name its partition. -EMSGSIZE if its
 * headers leave no room for a value.
 */
int send_in_pieces(struct weir_producer *producer, const struct weir_message *message,
		   uint32_t max_record);

#endif /* WEIR_RECORD_SPLIT_H */
