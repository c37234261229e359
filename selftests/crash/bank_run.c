// SPDX-License-Identifier: GPL-2.0
/* Runs the bank's processes, kills them at random, and starts replacements. */
#include <signal.h>
#include <string.h>
#include <sys/wait.h>

#include "common/check.h"
#include "common/process.h"
#include "common/topic.h"
#include "bank_steps.h"
#include "history.h"

#define DESKS 7
#define STALL_MS (2 * HASTY_MS)
/* Kills go by progress, so that a slow guest tests as much as a fast one. */
#define COMMITS_BETWEEN_KILLS 10
/* The most kills to wait for every ring to retire a segment; far more than it takes. */
#define KILLS_TO_MOVE_RINGS 300

struct place {
	pid_t pid;
	pid_t stopped; /* the same process, or a feeder's predecessor */
	uint64_t wake_at;
};

struct bank {
	const struct bank_plan *plan;
	struct bank_desk *desks;
	struct place places[DESKS];
	uint64_t dice;
	uint32_t kills;
	bool faults;
};

static const struct bank_desk initial_desks[DESKS] = {
	{ .role = FEEDER },
	{ .role = TELLER },
	{ .role = TELLER },
	{ .role = TELLER, .hasty = true },
	{ .role = CLERK },
	{ .role = CLERK },
	{ .role = CLERK, .hasty = true },
};

static struct bank new_bank(const struct bank_plan *plan, bool faults)
{
	struct bank bank = { .plan = plan,
			     .desks = shared_memory(sizeof(initial_desks)),
			     .faults = faults };
	uint64_t seed = plan->seed;

	memcpy(bank.desks, initial_desks, sizeof(initial_desks));
	bank.dice = random_next(&seed);
	return bank;
}

static void start_process(struct bank *bank, int desk)
{
	uint64_t seed = random_next(&bank->dice);

	bank->desks[desk].committing = false;
	CHILD(bank->places[desk].pid)
		bank_work(bank->plan, &bank->desks[desk], seed, bank->faults);
}

static void wake(struct place *place)
{
	if (place->stopped)
		MUST(kill(place->stopped, SIGCONT));
	place->stopped = 0;
}

static void note_change(struct bank *bank, int desk, int status)
{
	struct place *place = &bank->places[desk];

	if (WIFSTOPPED(status)) {
		history_say("stalled");
		wake(place);
		place->stopped = place->pid;
		place->wake_at = deadline_in(STALL_MS);
		if (initial_desks[desk].role == FEEDER)
			start_process(bank, desk);
		return;
	}
	if (!WIFSIGNALED(status) || WTERMSIG(status) != SIGKILL)
		FAIL("the process at desk %d ended with wait status %#x", desk, status);
	history_say("killed %d", bank->desks[desk].committing);
	bank->kills++;
	if (place->stopped == place->pid)
		place->stopped = 0;
	start_process(bank, desk);
}

/* A feeder that was replaced leaves by itself, unless a kill was on its way as it stopped. */
static void note_departure(struct bank *bank, pid_t pid, int status)
{
	if (status && status != SIGKILL)
		FAIL("a former feeder ended with wait status %#x", status);
	for (int desk = 0; desk < DESKS; desk++)
		if (bank->places[desk].stopped == pid)
			bank->places[desk].stopped = 0;
}

/*
 * Restart dead processes, and continue those that have been stopped long enough. Returns how many
 * commits there have been.
 */
static uint32_t supervise(struct bank *bank)
{
	uint32_t commits = 0;
	int status, desk;
	pid_t pid;

	while ((pid = MUST(waitpid(-1, &status, WNOHANG | WUNTRACED)))) {
		for (desk = 0; desk < DESKS && bank->places[desk].pid != pid; desk++)
			;
		if (desk < DESKS)
			note_change(bank, desk, status);
		else
			note_departure(bank, pid, status);
	}
	for (desk = 0; desk < DESKS; desk++) {
		if (bank->places[desk].stopped && now_ns() >= bank->places[desk].wake_at)
			wake(&bank->places[desk]);
		commits += bank->desks[desk].commits;
	}
	return commits;
}

static void stop_all(struct bank *bank)
{
	int status;

	for (int desk = 0; desk < DESKS; desk++) {
		if (bank->places[desk].pid)
			MUST(kill(bank->places[desk].pid, SIGKILL));
		wake(&bank->places[desk]);
	}
	while (wait(&status) > 0)
		if (status && status != SIGKILL)
			FAIL("a process ended with wait status %#x", status);
}

static struct topic topic_of(enum bank_topic number)
{
	struct topic topic = {};

	stpcpy(topic.name, bank_topics[number]);
	return topic;
}

static bool rings_have_moved(void)
{
	for (int number = 0; number < BOOK; number++) {
		struct topic topic = topic_of(number);

		for (uint32_t partition = 0; partition < BANK_PARTITIONS; partition++)
			if (!partition_status(&topic, partition).start)
				return false;
	}
	return true;
}

static void kill_one(struct bank *bank)
{
	uint32_t due = supervise(bank) + 1 + random_below(&bank->dice, COMMITS_BETWEEN_KILLS);

	WAIT_UNTIL(supervise(bank) >= due);
	usleep(random_below(&bank->dice, 5000));
	MUST(kill(bank->places[random_below(&bank->dice, DESKS)].pid, SIGKILL));
}

void bank_run(const struct bank_plan *plan, uint32_t kills)
{
	struct bank bank = new_bank(plan, true);

	for (int desk = 0; desk < DESKS; desk++)
		start_process(&bank, desk);
	while (bank.kills < kills)
		kill_one(&bank);
	while (!rings_have_moved()) {
		CHECK(bank.kills < kills + KILLS_TO_MOVE_RINGS);
		kill_one(&bank);
	}
	stop_all(&bank);
}

static int add_lag(const struct weir_group_status *status, void *lag)
{
	*(uint64_t *)lag += status->lag;
	return 0;
}

/* A lag of zero is not enough: a dead process's commit may have yet to append its records. */
static bool is_finished(uint64_t transfers)
{
	struct topic book = topic_of(BOOK);
	uint64_t lag = 0;

	MUST(weir_admin_groups(admin(), add_lag, &lag));
	return !lag && topic_status(&book).records >= 2 * transfers;
}

void bank_close(const struct bank_plan *plan)
{
	struct weir_producer *feeder = bank_feeder();
	uint64_t transfers = weir_producer_progress(feeder)->sequence;
	uint64_t deadline = deadline_in(TIMEOUT_MS);
	struct bank bank = new_bank(plan, false);
	uint32_t commits = 0;

	MUST(weir_producer_close(feeder));
	for (int desk = 0; desk < DESKS; desk++)
		if (initial_desks[desk].role != FEEDER && !initial_desks[desk].hasty)
			start_process(&bank, desk);
	/* If the steps fail to finish, bank-judge will say what is missing. */
	while (!is_finished(transfers) && now_ns() < deadline) {
		uint32_t before = commits;

		sleep_ms(100);
		commits = supervise(&bank);
		if (commits != before)
			deadline = deadline_in(TIMEOUT_MS);
	}
	stop_all(&bank);
	bank_survey();
	history_say("closed");
}
