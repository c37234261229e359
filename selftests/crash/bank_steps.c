// SPDX-License-Identifier: GPL-2.0
/* The bank's feeder and its two steps. They keep nothing outside weir. */
#include "bank_steps.h"

#include <signal.h>
#include <stdio.h>

#include "common/check.h"
#include "history.h"

#define TRANSFERS_MAX 8
/* The numbers of this many postings still fit in one line of the history. */
#define POSTINGS_MAX 12
/* A process kills or stops itself within this many commits. Most are killed from outside first. */
#define COMMITS_BEFORE_FAULT_MAX 20

struct step {
	struct bank_desk *desk;
	struct weir_producer *producer;
	struct weir_consumer *consumer;
	uint64_t dice;
	int64_t commits_to_fault;
	bool plain;
	bool queue;
};

/*
 * Kill or stop this process if its time has come. This is the worst moment for it: all is sent, and
 * nothing is committed. Returns whether it stalled.
 */
static bool inject_fault(struct step *self, bool stall)
{
	if (self->commits_to_fault--)
		return false;
	raise(stall ? SIGSTOP : SIGKILL);
	self->commits_to_fault = random_below(&self->dice, COMMITS_BEFORE_FAULT_MAX);
	return true;
}

static int commit_transaction(struct step *self)
{
	int error;

	/* A short wait for room, so that a commit is sometimes made again. */
	do {
		self->desk->committing = true;
		error = weir_transaction_commit(self->producer, 50);
		self->desk->committing = false;
	} while (error == -ETIMEDOUT || error == -EINTR);
	return error;
}

static void feed(struct step *self)
{
	static struct bank_desk corridor;
	uint64_t number;

	self->producer = bank_feeder();
	number = weir_producer_progress(self->producer)->sequence;
	while (self->desk != &corridor) {
		uint64_t last = number + 1 + random_below(&self->dice, TRANSFERS_MAX);
		int error;

		MUST(weir_transaction_begin(self->producer));
		while (number < last) {
			number++;
			MUST(bank_send(self->producer, 0, bank_transfer(number), number));
		}
		/* While this feeder is stopped, a new one takes its place and its name. */
		if (inject_fault(self, random_below(&self->dice, 2)))
			self->desk = &corridor;
		error = commit_transaction(self);
		if (error == -EKEYREVOKED && self->desk == &corridor) {
			history_say("refused");
			return;
		}
		MUST(error);
		history_say("fed %llu", (unsigned long long)number);
		self->desk->commits++;
	}
}

static void open_step(struct step *self)
{
	bool teller = self->desk->role == TELLER;
	uint32_t limit_ms = self->desk->hasty ? HASTY_MS : TIMEOUT_MS;
	struct weir_consumer_options options =
		WEIR_INIT(weir_consumer_options, .flags = WEIR_CONSUMER_NO_SPIN,
			  .group = teller ? TELLERS : CLERKS,
			  .max_records = teller ? TRANSFERS_MAX : POSTINGS_MAX);

	if (self->queue) {
		options.sharing = WEIR_SHARE_QUEUE;
		options.lease_ms = limit_ms;
	} else {
		options.flags |= WEIR_CONSUMER_MANUAL_COMMIT;
		options.poll_interval_ms = limit_ms;
	}
	MUST(weir_producer_open(&self->producer, bank_topics[teller ? DEBITS : BOOK],
				&WEIR_INIT(weir_producer_options,
					   .acks = self->plain ? WEIR_ACKS_SYNCED : 0)));
	MUST(weir_consumer_open(&self->consumer, bank_topics[teller ? TRANSFERS : DEBITS],
				&options));
	if (teller)
		CHECK_EQ(1, weir_producer_join(self->producer, bank_topics[CREDITS]));
	else
		CHECK_EQ(1, weir_consumer_join(self->consumer, bank_topics[CREDITS]));
}

/* Send this step's output for @entry. Returns the number that the history gives it. */
static long transform(struct step *self, struct bank_entry entry)
{
	struct bank_entry debit = { entry.number, entry.account, .amount = -entry.amount };
	struct bank_entry credit = { entry.number, entry.payee, .amount = entry.amount };

	if (self->desk->role == CLERK) {
		MUST(bank_send(self->producer, 0, entry, 0));
		return entry.amount < 0 ? -(long)entry.number : (long)entry.number;
	}
	MUST(bank_send(self->producer, 0, debit, 0));
	MUST(bank_send(self->producer, 1, credit, 0));
	return entry.number;
}

/* The best that can be done without a transaction: at least once. */
static int commit_input(struct step *self, int count)
{
	int error = 0;

	if (!self->queue)
		return weir_consumer_commit(self->consumer);
	for (int i = 0; i < count && !error; i++)
		error = weir_consumer_ack(self->consumer, weir_consumer_record(self->consumer, i));
	return error;
}

static void step(struct step *self)
{
	int count = weir_consumer_poll(self->consumer, 1, -1), length = 0, error;
	char numbers[POSTINGS_MAX * 16];

	if (count == -EINTR)
		return;
	/* Not even a power cut may give a step an overrun or a rewind. */
	if (count < 0)
		FAIL("a poll gave %d: %s", count, weir_strerror(count));
	if (!self->plain) {
		MUST(weir_transaction_begin(self->producer));
		error = weir_transaction_consume(self->producer, self->consumer, NULL);
		CHECK(!error || error == -ESTALE);
	}
	for (int i = 0; i < count; i++) {
		struct bank_entry entry = bank_entry_in(weir_consumer_record(self->consumer, i));

		length += sprintf(numbers + length, " %ld", transform(self, entry));
	}
	if (self->plain)
		MUST(weir_producer_flush(self->producer, -1));
	inject_fault(self, self->desk->hasty);
	error = self->plain ? commit_input(self, count) : commit_transaction(self);
	if (error == -ESTALE) {
		history_say("refused");
		return;
	}
	MUST(error);
	history_say("%s%s", self->desk->role == TELLER ? "posted" : "booked", numbers);
	self->desk->commits++;
}

void bank_work(const struct bank_plan *plan, struct bank_desk *desk, uint64_t seed, bool faults)
{
	struct step self = {
		.desk = desk,
		.dice = seed,
		.commits_to_fault = -1,
		.plain = plan->plain,
		.queue = plan->tellers_queue == (desk->role == TELLER),
	};

	if (faults)
		self.commits_to_fault = random_below(&self.dice, COMMITS_BEFORE_FAULT_MAX);
	if (desk->role == FEEDER) {
		feed(&self);
		return;
	}
	open_step(&self);
	for (;;)
		step(&self);
}
