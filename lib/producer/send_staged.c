// SPDX-License-Identifier: MIT
#include "send_staged.h"

static __always_inline bool weir_fast_send_staged(struct weir_producer *producer, const void *value,
						  uint32_t length)
{
	struct weir_staging *staging = &producer->staging;
	const struct weir_prepared prepared = {
		.value = value,
		.value_length = length,
		.partition = producer->topics->turn,
	};

	if (unlikely(!weir_staging_fits(staging, weir_staged_length(&prepared))))
		return false;
	weir_encode_header(weir_staging_record(staging), length, 0);
	weir_encode_value(weir_staging_record(staging) + weir_prepared_value_at(&prepared), value,
			  length);
	weir_staging_add(staging, &prepared);
	weir_pass_turn(producer->topics);
	weir_staging_publish(staging);
	return true;
}

int weir_send_staged(struct weir_producer *producer, const void *value, size_t length,
		     int (*general_path)(struct weir_producer *, const void *, size_t))
{
	if (likely(weir_fast_send_staged(producer, value, length)))
		return 0;
	return general_path(producer, value, length);
}
