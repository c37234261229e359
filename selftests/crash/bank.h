/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A bank, to test exactly-once. A feeder numbers transfers from 1, tellers post a debit and a credit
 * for each, and clerks copy both into the book, which is the only topic that keeps its records.
 *
 * It writes these lines to standard output, and bank-judge reads them:
 *
 *	fed NUMBER		a commit returned, of the transfers up to this one
 *	posted NUMBER...	a teller's did
 *	booked NUMBER...	a clerk's did; a debit's number is negative
 *	killed COMMITTING	a process died of SIGKILL, inside its commit or not
 *	stalled			one was stopped, with its commit still to make
 *	refused			a commit failed for a lost partition, lease or name
 *	recovering, recovered	around the attach
 *	cut			the power went; the host writes this
 *	survey SEQUENCE		all is still, the feeder's name has come this far,
 *	found TOPIC PARTITION NUMBER ACCOUNT PAYEE AMOUNT	a topic holds this,
 *	retired COUNT		a partition no longer holds so many,
 *	surveyed		and there was nothing more
 *	closed			the steps had been left to finish before that survey
 */
#ifndef CRASH_BANK_H
#define CRASH_BANK_H

#include <stdbool.h>
#include <stdint.h>

#define BANK_ACCOUNTS 50
#define BANK_PARTITIONS 3

enum bank_topic {
	TRANSFERS,
	DEBITS,
	CREDITS,
	BOOK,
	BANK_TOPICS
};

/* A transfer, or a posting, which has no payee and is a debit if its amount is negative. */
struct bank_entry {
	uint32_t number;
	uint32_t account;
	uint32_t payee;
	int32_t amount;
};

struct bank_plan {
	uint64_t seed;
	bool tellers_queue; /* tellers are workers and clerks members, or the other way round */
	bool plain; /* the control: the steps send, and then commit their input */
};

/* The transfer that has this number, which is the same in every run. */
struct bank_entry bank_transfer(uint32_t number);

/* Make the topics that the attached store lacks. */
void bank_open(void);
/* Run the pipeline under faults, until so many processes have died and every ring has moved on. */
void bank_run(const struct bank_plan *plan, uint32_t kills);
/* Report all that the topics hold. */
void bank_survey(void);
/* Let the steps finish what has been fed, and survey. */
void bank_close(const struct bank_plan *plan);

#endif /* CRASH_BANK_H */
