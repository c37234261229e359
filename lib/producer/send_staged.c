// SPDX-License-Identifier: MIT
#include "send_staged.h"

int weir_send_staged(struct weir_producer *producer, const void *value, size_t length,
		     int (*general_path)(struct weir_producer *, const void *, size_t))
{
	uint32_t record_length = sizeof(struct weir_record_header) + weir_pad(length);
	struct weir_staging *staging = &producer->staging;
	struct weir_producer_topic *topic = producer->topics;
	uint8_t *record;

	if (unlikely(!weir_staging_fits(staging, sizeof(struct weir_staged) + record_length)))
		return general_path(producer, value, length);
	/* The cookie is left as it is, since a producer that wants receipts does not come here. */
	record = (uint8_t *)(weir_staging_claim(staging, record_length, 0, topic->turn) + 1);
	weir_pass_turn(topic);
	weir_encode_header(record, length, 0);
	weir_encode_value(record + sizeof(struct weir_record_header), value, length);
	weir_staging_publish(staging);
	return 0;
}
