// SPDX-License-Identifier: GPL-2.0
/* Reading journald's files. An address is their directory. end-descriptor does the sending. */
#include <systemd/sd-journal.h>

#include "end.h"

#define FIELD "MESSAGE"
#define VALUE_AT sizeof(FIELD)

struct receiver {
	sd_journal *journal;
};

struct sender *open_sender(const char *address)
{
	failed(-EOPNOTSUPP, address);
}

void send_records(struct sender *sender, struct progress *progress, uint64_t count)
{
	(void)sender;
	(void)progress;
	(void)count;
}

void flush_sender(struct sender *sender)
{
	(void)sender;
}

struct receiver *open_receiver(const char *address)
{
	struct receiver *receiver = need(calloc(1, sizeof(*receiver)));

	MUST(sd_journal_open_directory(&receiver->journal, address, 0));
	/* Leaves out what journald says of itself. */
	MUST(sd_journal_add_match(receiver->journal, "_TRANSPORT=journal", 0));
	MUST(sd_journal_get_fd(receiver->journal));
	return receiver;
}

void receive_records(struct receiver *receiver, struct sink *sink)
{
	while (sink->owed) {
		const void *field;
		size_t length;

		if (!MUST(sd_journal_next(receiver->journal))) {
			MUST(sd_journal_wait(receiver->journal, 10000));
			continue;
		}
		MUST(sd_journal_get_data(receiver->journal, FIELD, &field, &length));
		check(sink, (const char *)field + VALUE_AT, length - VALUE_AT);
	}
}
