// SPDX-License-Identifier: GPL-2.0
/* Reading journald's files. An address is their directory. end-descriptor does the sending. */
#include <systemd/sd-journal.h>

#include "end.h"

#define FIELD "MESSAGE"
#define VALUE_AT sizeof(FIELD)

struct inlet {
	sd_journal *journal;
};

struct outlet *open_outlet(const char *address)
{
	failed(-EOPNOTSUPP, address);
}

void send_records(struct outlet *outlet, struct turn *turn, uint64_t count)
{
	(void)outlet;
	(void)turn;
	(void)count;
}

void flush_outlet(struct outlet *outlet)
{
	(void)outlet;
}

struct inlet *open_inlet(const char *address)
{
	struct inlet *inlet = need(calloc(1, sizeof(*inlet)));

	MUST(sd_journal_open_directory(&inlet->journal, address, 0));
	/* Leaves out what journald says of itself. */
	MUST(sd_journal_add_match(inlet->journal, "_TRANSPORT=journal", 0));
	MUST(sd_journal_get_fd(inlet->journal));
	return inlet;
}

void receive_records(struct inlet *inlet, struct sink *sink)
{
	while (sink->owed) {
		const void *field;
		size_t length;

		if (!MUST(sd_journal_next(inlet->journal))) {
			MUST(sd_journal_wait(inlet->journal, 10000));
			continue;
		}
		MUST(sd_journal_get_data(inlet->journal, FIELD, &field, &length));
		check(sink, (const char *)field + VALUE_AT, length - VALUE_AT);
	}
}
