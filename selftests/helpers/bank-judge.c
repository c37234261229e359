// SPDX-License-Identifier: GPL-2.0
/* bank-judge <HISTORY: audit the bank at each survey, and at its close. See crash/bank.h. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <weir.h>

#include "common/check.h"
#include "crash/bank.h"

#define TRANSFERS_MAX (1L << 22)
#define NUMBERS_MAX 16

enum side {
	DEBIT,
	CREDIT,
	SIDES
};

enum fault {
	REPEATED,
	HALVED,
	LOST,
	FORGOTTEN,
	WRONG,
	UNBALANCED,
	FAULTS
};

static const char *const fault_names[FAULTS] = {
	[REPEATED] = "applied more than once", [HALVED] = "half a transfer",
	[LOST] = "fed and never applied",      [FORGOTTEN] = "acknowledged and then gone",
	[WRONG] = "not what was fed",	       [UNBALANCED] = "a wrong balance",
};

/* How often a transfer has got to each stage. */
struct trail {
	unsigned int fed, posted[SIDES], booked[SIDES];
};

/* What commits have acknowledged, and what the last survey found. */
static struct trail *promised, *found;
static long balances[BANK_ACCOUNTS];
static long promised_sequence, sequence, highest;
static unsigned long faults[FAULTS], first_line[FAULTS], first_subject[FAULTS];
static unsigned long line_count, commits, kills, kills_in_commit, stalls, refusals, retired;
static bool closed;

static void require(bool condition, enum fault fault, long subject)
{
	if (condition || faults[fault]++)
		return;
	first_line[fault] = line_count;
	first_subject[fault] = subject;
}

static long known(long number)
{
	CHECK(number > 0 && number < TRANSFERS_MAX);
	if (number > highest)
		highest = number;
	return number;
}

static void note_posted(long number)
{
	struct trail *trail = &promised[known(number)];

	require(!trail->posted[DEBIT], REPEATED, number);
	trail->posted[DEBIT] = trail->posted[CREDIT] = 1;
}

static void note_booked(long posting)
{
	long number = known(labs(posting));

	require(!promised[number].booked[posting < 0 ? DEBIT : CREDIT]++, REPEATED, number);
}

static void begin_survey(long reached)
{
	sequence = reached ? known(reached) : 0;
	require(sequence >= promised_sequence, FORGOTTEN, promised_sequence);
	memset(found, 0, (highest + 1) * sizeof(*found));
	memset(balances, 0, sizeof(balances));
	retired = 0;
}

static void note_found(long topic, long partition, struct bank_entry entry)
{
	struct bank_entry due = bank_transfer(known(entry.number));
	enum side side = entry.amount < 0 ? DEBIT : CREDIT;
	struct trail *trail = &found[entry.number];
	unsigned int *count = &trail->fed;

	if (topic != TRANSFERS) {
		count = topic == BOOK ? &trail->booked[side] : &trail->posted[side];
		due.account = side == DEBIT ? due.account : due.payee;
		due.amount = side == DEBIT ? -due.amount : due.amount;
		due.payee = 0;
	}
	require(!(*count)++, REPEATED, entry.number);
	require((long)entry.number <= sequence && !memcmp(&entry, &due, sizeof(due)) &&
			topic != (side == DEBIT ? CREDITS : DEBITS) &&
			partition == (long)weir_key_partition(&due.account, sizeof(due.account),
							      BANK_PARTITIONS),
		WRONG, entry.number);
	if (topic == BOOK && entry.account < BANK_ACCOUNTS)
		balances[entry.account] += entry.amount;
}

/* A ring frees what the next step has finished, so a later stage vouches for an earlier one. */
static void end_survey(void)
{
	for (long number = 1; number <= highest; number++) {
		const struct trail *is = &found[number], *was = &promised[number];
		bool posted[SIDES];

		for (int side = 0; side < SIDES; side++) {
			posted[side] = is->posted[side] || is->booked[side];
			require(posted[side] || !was->posted[side], FORGOTTEN, number);
			require(is->booked[side] || !was->booked[side], FORGOTTEN, number);
		}
		require(posted[DEBIT] == posted[CREDIT], HALVED, number);
		require(number > sequence || is->fed || posted[DEBIT] || posted[CREDIT], LOST,
			number);
	}
}

static void check_final_state(void)
{
	long due[BANK_ACCOUNTS] = {};

	for (long number = 1; number <= sequence; number++) {
		struct bank_entry transfer = bank_transfer(number);
		const unsigned int *booked = found[number].booked;

		require(booked[DEBIT] || booked[CREDIT], LOST, number);
		require(!booked[DEBIT] == !booked[CREDIT], HALVED, number);
		due[transfer.account] -= transfer.amount;
		due[transfer.payee] += transfer.amount;
	}
	for (int account = 0; account < BANK_ACCOUNTS; account++)
		require(balances[account] == due[account], UNBALANCED, account);
	closed = true;
}

static void note_commit(void (*note)(long), const long *numbers, int count)
{
	for (int i = 0; i < count; i++)
		note(numbers[i]);
	commits++;
}

static void note_fed(long number)
{
	if (known(number) > promised_sequence)
		promised_sequence = number;
}

static void take_line(const char *word, const long *n, int count)
{
	if (!strcmp(word, "found") && count == 6) {
		note_found(n[0], n[1], (struct bank_entry){ n[2], n[3], n[4], n[5] });
	} else if (!strcmp(word, "fed")) {
		note_commit(note_fed, n, count);
	} else if (!strcmp(word, "posted")) {
		note_commit(note_posted, n, count);
	} else if (!strcmp(word, "booked")) {
		note_commit(note_booked, n, count);
	} else if (!strcmp(word, "killed") && count == 1) {
		kills++;
		kills_in_commit += n[0];
	} else if (!strcmp(word, "stalled")) {
		stalls++;
	} else if (!strcmp(word, "refused")) {
		refusals++;
	} else if (!strcmp(word, "survey") && count == 1) {
		begin_survey(n[0]);
	} else if (!strcmp(word, "retired") && count == 1) {
		retired += n[0];
	} else if (!strcmp(word, "surveyed")) {
		end_survey();
	} else if (!strcmp(word, "closed")) {
		check_final_state();
	} else if (strcmp(word, "cut") && strcmp(word, "recovering") && strcmp(word, "recovered")) {
		FAIL("history line %lu makes no sense", line_count);
	}
}

static int give_verdict(void)
{
	int status = 0;

	for (int fault = 0; fault < FAULTS; fault++) {
		if (!faults[fault])
			continue;
		printf("%s: %lu times, first %s %lu at history line %lu\n", fault_names[fault],
		       faults[fault], fault == UNBALANCED ? "account" : "transfer",
		       first_subject[fault], first_line[fault]);
		status = 1;
	}
	if (!closed || !sequence) {
		puts(closed ? "nothing was fed" : "the bank was never closed");
		status = 1;
	}
	printf("%ld transfers, %lu commits, %lu kills (%lu in a commit), ", sequence, commits,
	       kills, kills_in_commit);
	printf("%lu stalls, %lu commits refused, %lu records retired\n", stalls, refusals, retired);
	return status;
}

int main(void)
{
	char line[256];

	promised = calloc(TRANSFERS_MAX, sizeof(*promised));
	found = calloc(TRANSFERS_MAX, sizeof(*found));
	CHECK(promised && found);
	while (fgets(line, sizeof(line), stdin)) {
		char *rest = line, *word = strsep(&rest, "\n ");
		long numbers[NUMBERS_MAX];
		int count = 0;

		line_count++;
		while (rest && *rest && count < NUMBERS_MAX)
			numbers[count++] = strtol(strsep(&rest, "\n "), NULL, 10);
		take_line(word, numbers, count);
	}
	return give_verdict();
}
