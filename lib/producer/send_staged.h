/* SPDX-License-Identifier: MIT */
/* The fast path through the staging ring: a value with no key or header, to the first topic. */
#ifndef WEIR_SEND_STAGED_H
#define WEIR_SEND_STAGED_H

#include "producer.h"

/* Send a value, or leave it to @general_path if the ring has no room. */
int weir_send_staged(struct weir_producer *producer, const void *value, size_t length,
		     int (*general_path)(struct weir_producer *, const void *, size_t));

#endif /* WEIR_SEND_STAGED_H */
