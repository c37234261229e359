/* SPDX-License-Identifier: MIT */
/* Idempotent batches that were refused for now, and that their producers will send again. */
#ifndef WEIR_SERVE_RETRIES_H
#define WEIR_SERVE_RETRIES_H

#include "produce_queue.h"

/* For each batch, once it has its answer. It may replace a gap's error with that of its cause. */
void retries_review(struct produced_batch *produced);
/* Whether an earlier batch of its producer is still to come again. */
bool retries_precede(const struct produced_batch *produced);

#endif /* WEIR_SERVE_RETRIES_H */
