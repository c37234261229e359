// SPDX-License-Identifier: GPL-2.0
/*
 * bank-run members|workers transactions|plain SEED KILLS >>HISTORY: run a new bank under so many
 * kills, close it, and delete it. The first word is what the tellers are. See crash/bank.h.
 */
#include <stdlib.h>
#include <string.h>

#include "common/check.h"
#include "common/system.h"
#include "common/topic.h"
#include "crash/bank_steps.h"

int main(int argc, char **argv)
{
	struct bank_plan plan;

	require_guest();
	CHECK(argc == 5);
	plan.tellers_queue = !strcmp(argv[1], "workers");
	plan.plain = !strcmp(argv[2], "plain");
	plan.seed = strtoull(argv[3], NULL, 10);
	CHECK(plan.tellers_queue || !strcmp(argv[1], "members"));
	CHECK(plan.plain || !strcmp(argv[2], "transactions"));

	bank_open();
	bank_run(&plan, strtoul(argv[4], NULL, 10));
	bank_close(&plan);
	MUST(weir_producer_forget(bank_feeder()));
	for (int topic = 0; topic < BANK_TOPICS; topic++)
		MUST(weir_admin_delete(admin(), bank_topics[topic]));
	return 0;
}
