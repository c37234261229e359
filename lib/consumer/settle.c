// SPDX-License-Identifier: MIT
/* Settling: a worker tells the kernel what became of the records that it has leased. */
#include "consumer.h"
#include "core/sys.h"

int weir_settle(struct weir_consumer *consumer, const struct weir_cursor *cursor,
		struct weir_settle settle)
{
	int error;

	settle.cursor = cursor->id;
	error = weir_sys_ioctl(consumer->handle.fd, WEIR_IOC_SETTLE, &settle);
	if (error || settle.verdict != WEIR_ACK || !consumer->hooks.on_commit)
		return error;
	for (uint32_t i = 1; i <= settle.count; i++)
		consumer->hooks.on_commit(consumer, cursor->topic, cursor->partition,
					  settle.first + i);
	return 0;
}

int weir_settle_record(struct weir_consumer *consumer, const struct weir_record *record,
		       struct weir_settle settle)
{
	struct weir_cursor *cursor = weir_consumer_cursor(consumer, record->topic,
							  record->partition);
	int error;

	settle.first = record->offset;
	settle.count = 1;
	error = cursor ? weir_settle(consumer, cursor, settle) : -ESTALE;
	if (!error && settle.verdict != WEIR_EXTEND &&
	    weir_ticket_of(record) >= consumer->worker.first_ticket)
		consumer->worker.settled++;
	return error;
}

int weir_consumer_ack(struct weir_consumer *consumer, const struct weir_record *record)
{
	struct weir_settle settle = { .verdict = WEIR_ACK };
	int error = weir_worker_enter(consumer, record);

	return error ? error : weir_settle_record(consumer, record, settle);
}

int weir_consumer_return(struct weir_consumer *consumer, const struct weir_record *record)
{
	struct weir_settle settle = { .verdict = WEIR_RETURN };
	int error = weir_worker_enter(consumer, record);

	return error ? error : weir_settle_record(consumer, record, settle);
}

int weir_consumer_extend(struct weir_consumer *consumer, const struct weir_record *record,
			 uint32_t lease_ms)
{
	struct weir_settle settle = { .verdict = WEIR_EXTEND };
	int error = weir_worker_enter(consumer, record);

	if (error)
		return error;
	settle.ms = lease_ms ? lease_ms : consumer->options.lease_ms;
	return weir_settle_record(consumer, record, settle);
}
