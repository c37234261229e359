/* SPDX-License-Identifier: GPL-2.0 */
/* Shorthand for the suites that test open transactions. */
#ifndef OPEN_OPEN_H
#define OPEN_OPEN_H

#include "common/members.h"
#include "storage/appends.h"

#define OTHER_ID (ID + 1)
#define TAKES_OPEN .transaction_ms = LONG_MS

static inline void begin(struct weir_producer *producer, uint64_t id)
{
	CHECK_EQ(0, weir_open_transaction_begin(producer, id, 0, LONG_MS, "payments"));
}

static inline int commit(struct weir_producer *producer, uint64_t id)
{
	MUST(weir_transaction_begin(producer));
	MUST(weir_transaction_include(producer, id, 0));
	return weir_transaction_commit(producer, TIMEOUT_MS);
}

static inline void abort_open(struct weir_producer *producer, uint64_t id)
{
	CHECK_EQ(0, weir_open_transaction_abort(producer, id, 0));
}

#define IN_OPEN(...) .flags = WEIR_APPEND_IN_TRANSACTION | WEIR_APPEND_ANY_START, __VA_ARGS__

/* The offsets that @consumer is given before it would wait, such as "0 1 4". */
static inline const char *offsets_given(struct weir_consumer *consumer)
{
	static char text[1024];
	int count, length = 0;

	while ((count = weir_consumer_poll(consumer, 1, 0)) > 0)
		for (int i = 0; i < count; i++)
			length += snprintf(text + length, sizeof(text) - length, " %d",
					   (int)weir_consumer_record(consumer, i)->offset);
	CHECK_EQ(-EAGAIN, count);
	return length ? text + 1 : "";
}

#define GIVES(expected, consumer)                                                       \
	do {                                                                            \
		const char *given = offsets_given(consumer);                            \
                                                                                        \
		if (strcmp(expected, given))                                            \
			fail_at(__FILE__, __LINE__, "'%s', not '%s'", given, expected); \
	} while (0)

#endif /* OPEN_OPEN_H */
