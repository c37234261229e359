/* SPDX-License-Identifier: MIT */
#ifndef WEIR_SERVE_LOG_LEADER_EPOCH_H
#define WEIR_SERVE_LOG_LEADER_EPOCH_H

#include "../topic/topic.h"

/* The epoch in which the record at @offset was appended, or will be. */
int32_t epoch_at(const struct topic *topic, uint32_t partition, uint64_t offset);

#endif /* WEIR_SERVE_LOG_LEADER_EPOCH_H */
