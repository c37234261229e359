/* SPDX-License-Identifier: MIT */
/* Reading one partition for a Fetch, across whatever is missing from it. */
#ifndef WEIR_SERVE_LOG_READ_H
#define WEIR_SERVE_LOG_READ_H

#include "../records/writer.h"
#include "readers.h"

/*
 * Give @writer the records from @offset on, for the client on that @connection. Returns Kafka's
 * error, and then has given it none.
 */
int read_records(struct partition *partition, uint64_t offset, uint64_t connection,
		 struct batch_writer *writer);

/*
 * Add the sizes of the records from *@offset on to *@bytes, and advance *@offset, until there are
 * @enough. False if it met a loss or an error, which only read_records() reports.
 */
bool count_bytes(struct partition *partition, uint64_t *offset, size_t *bytes, size_t enough);

#endif /* WEIR_SERVE_LOG_READ_H */
