/* SPDX-License-Identifier: GPL-2.0 */
/* Lines as OpenTelemetry's log records. weir-ship(1) lists what becomes of each field. */
#ifndef WEIR_SHIP_OTLP_LOGS_H
#define WEIR_SHIP_OTLP_LOGS_H

#include "protobuf.h"
#include "sink.h"

/* Make @out an ExportLogsServiceRequest. */
void otlp_encode(struct protobuf *out, const struct item *items, size_t count);
/* From an ExportLogsServiceResponse. */
uint64_t otlp_rejected(struct text response, struct text *message);
/* From the google.rpc.Status that comes with a failure. */
struct text otlp_status_message(struct text status);

#endif /* WEIR_SHIP_OTLP_LOGS_H */
