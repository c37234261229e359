// SPDX-License-Identifier: GPL-2.0
/* What happens to the clients: they are stopped and killed, and lose the store and the module. */
#include <netlink/genl/ctrl.h>
#include <netlink/genl/genl.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "common/disk.h"
#include "common/process.h"
#include "common/system.h"
#include "common/topic.h"
#include "actor.h"
#include "faults.h"

/* Low enough to be met, and to keep hostile users from taking the guest's memory. */
#define LIMITS                                                                        \
	"user_memory=16777216 user_topic_memory=16777216 user_topics=8 user_lines=8 " \
	"user_handles=64 user_cursors=96 user_groups=64"
#define CLIENTS 4
#define STEP_MS 200
#define CALM_MS 5000

static const uid_t users[CLIENTS] = { ALICE, ALICE, BOB, PRIVILEGED_USER };
static pid_t clients[CLIENTS];
static unsigned long checked_at_outage[FLOWS];
static uint64_t chance;

static void start_client(unsigned int which)
{
	uint64_t seed = random_next(&chance);

	CHILD(clients[which])
		hostile_run(users[which], seed);
}

static void kill_client(unsigned int which)
{
	kill_child(clients[which]);
	tally(OP_KILL, 0);
	board->steps++;
}

static void replace_clients(void)
{
	for (unsigned int i = 0; i < CLIENTS; i++) {
		kill_client(i);
		start_client(i);
	}
}

static void check_store_is_whole(void)
{
	const struct weir_store_status *status;

	MUST(weir_admin_store(admin(), &status));
	CHECK(status->attached);
	CHECK_EQ(0, status->broken_topics);
}

static void load_module(void)
{
	struct nl_sock *socket = nl_socket_alloc();

	CHECK_EQ(0, module_load(path_of("dir=%s " LIMITS, plan.store).text));
	CHECK(socket);
	MUST(genl_connect(socket));
	board->family = MUST(genl_ctrl_resolve(socket, WEIR_FAMILY_NAME));
	nl_socket_free(socket);
	MUST(weir_admin_subscribe(admin()));
	check_store_is_whole();
}

static void unload_module(void)
{
	mailbox_empty();
	/* Its handles hold the module, and it cannot start again until there is a store. */
	if (plan.gateway) {
		MUST(weir_admin_detach(admin()));
		CHECK(system("pkill -KILL -x weir-serve") >= 0);
	}
	module_unload();
	/* A node that cannot have its own name gets the device's. */
	CHECK_EQ(0, count_files(path_of("/dev"), "topic*"));
	CHECK_EQ(0, count_files(path_of("/dev/weir"), "*"));
	board->steps++;
}

/* Hostile clients go on sending netlink requests, which hold the module only for a moment. */
static void reload_module(void)
{
	board->vacate = true;
	replace_clients();
	unload_module();
	faults_in_workers(false);
	load_module();
	board->vacate = false;
	tally(OP_RELOAD, 0);
}

/* The director's own allocations never fail, so an ENOMEM is the control worker's. */
static bool note_change(enum operation operation, int result)
{
	if (tally(operation, result) < 0 && !plan.faults)
		FAIL("%s (%d)", weir_admin_error(admin()), result);
	if (result == -ENOMEM)
		tally(OP_WORKER_FAULT, 0);
	board->steps++;
	return !result;
}

static int grant_quota(uid_t user, uint64_t budget)
{
	struct path prefix = path_of(USER_PREFIX, user);

	return weir_admin_set_quota(
		admin(), user,
		&WEIR_INIT(weir_quota_settings, .budget = budget, .prefix = prefix.text,
			   .topics = USER_TOPICS, .partitions = 16, .creations = 8,
			   .set = WEIR_QUOTA_SET_BUDGET | WEIR_QUOTA_SET_PREFIX |
				  WEIR_QUOTA_SET_TOPICS | WEIR_QUOTA_SET_PARTITIONS |
				  WEIR_QUOTA_SET_CREATIONS | WEIR_QUOTA_RENEW));
}

static int check_quota(const struct weir_quota_status *quota, void *unused)
{
	(void)unused;
	if (quota->uid != ALICE && quota->uid != BOB)
		return 0;
	if (quota->used_topics > USER_TOPICS || quota->used_creations > quota->creations)
		FAIL("user %u has %u topics after %u creations", quota->uid, quota->used_topics,
		     quota->used_creations);
	return 0;
}

/* Quotas shrink, grow and go under their users' requests. */
static void change_quota(void)
{
	uid_t user = ALICE + random_below(&chance, 2);

	MUST(weir_admin_quotas(admin(), check_quota, NULL));
	if (one_in(&chance, 4))
		tally(OP_QUOTA_DEL, weir_admin_remove_quota(admin(), user));
	note_change(OP_QUOTA_SET, grant_quota(user, (1 + random_below(&chance, 4)) * 512 * KIB));
}

static void attach_store(void)
{
	if (tally(OP_STORE_ATTACH, weir_admin_attach(admin(), plan.store)))
		FAIL("the store does not attach: %s", weir_admin_error(admin()));
	board->steps++;
	check_store_is_whole();
}

static void restart_store(void)
{
	bool clean = note_change(OP_STORE_DETACH, weir_admin_detach(admin()));

	sleep_ms(random_below(&chance, STEP_MS));
	/* Whether or not this succeeds, it must do nothing that the next attach cannot fix. */
	if (plan.faults && note_change(OP_STORE_ATTACH, weir_admin_attach(admin(), plan.store)))
		note_change(OP_STORE_DETACH, weir_admin_detach(admin()));
	faults_in_workers(false);
	attach_store();
	/* A detach allocates so often that a short run might see none succeed. */
	if (!clean) {
		note_change(OP_STORE_DETACH, weir_admin_detach(admin()));
		attach_store();
	}
}

/*
 * The next outage waits until every flow has made progress. Otherwise a slow guest would spend all
 * its time in outages, which would excuse a flow that is stuck.
 */
static bool flows_have_recovered(void)
{
	for (int i = 0; i < FLOWS; i++)
		if (board->checked[i] == checked_at_outage[i])
			return false;
	return true;
}

static void cause_outage(void)
{
	bool reload = board->outages / 2 % 2;

	board->outages++;
	faults_in_workers(true);
	if (reload)
		reload_module();
	else
		restart_store();
	board->outages++;
	for (int i = 0; i < FLOWS; i++)
		checked_at_outage[i] = board->checked[i];
}

static void take_events(void)
{
	const struct weir_event *event;
	int result;

	for (int i = 0; i < 64; i++) {
		result = weir_admin_next_event(admin(), 0, &event);
		if (result == -EAGAIN)
			break;
		tally(OP_EVENT, result);
	}
}

static void take_step(void)
{
	unsigned int which = random_below(&chance, CLIENTS);
	unsigned int move = random_below(&chance, 16);

	if (move < 4) {
		kill_client(which);
		start_client(which);
	} else if (move < 6) {
		MUST(tally(OP_STOP, kill(clients[which], SIGSTOP)));
	} else if (move < 8) {
		note_change(OP_HONEST_ALTER, honest_alter(&chance));
	} else {
		if (move < 11)
			change_quota();
		MUST(kill(clients[which], SIGCONT));
	}
	take_events();
	/* Fail allocations only part of the time, or what needs many would never succeed. */
	if (one_in(&chance, 4)) {
		faults_follow_workers();
		faults_in_workers(one_in(&chance, 2));
	}
	board->steps++;
	sleep_ms(random_below(&chance, 2 * STEP_MS));
}

static void make_store(void)
{
	MUST(mkdir(plan.store, 0700));
	if (!access("/sys/module/weir", F_OK))
		module_unload();
	load_module();
	honest_create();
	MUST(grant_quota(ALICE, 2 * MIB));
	MUST(grant_quota(BOB, 2 * MIB));
	for (unsigned int i = 0; i < WILD_TOPICS; i++)
		MUST(weir_admin_create(admin(), path_of(WILD_NAME, i).text,
				       SETTINGS(.flags = i ? wild_kind(i) : WEIR_TOPIC_COMPACT,
						.partitions = 2, .budget = 256 * KIB,
						.max_record = 4 * KIB, .mode = 0666,
						.transaction_ms = wild_kind(i) ? 0 : 1000)));
}

/* A slow guest gets more time, so that only an operation which cannot succeed fails the run. */
static bool is_over(uint64_t end)
{
	return now_ns() >= end + (tally_missing() ? MS * 1000 * plan.overtime : 0);
}

void director_run(void)
{
	uint64_t end, calm_until, began, seed;
	pid_t honest;

	/* Run at a higher priority than the clients, or a slow guest would see few kills. */
	MUST(sched_setscheduler(0, SCHED_FIFO | SCHED_RESET_ON_FORK, &(struct sched_param){ 1 }));
	chance = plan.seed << 32;
	make_store();
	mailbox_create();
	faults_begin();
	seed = random_next(&chance);
	CHILD(honest)
		honest_run(seed);
	for (unsigned int i = 0; i < CLIENTS; i++)
		start_client(i);

	end = now_ns() + MS * 1000 * plan.seconds;
	calm_until = deadline_in(CALM_MS);
	while (!is_over(end)) {
		take_step();
		if (now_ns() < calm_until || !flows_have_recovered())
			continue;
		began = now_ns();
		cause_outage();
		calm_until = deadline_in(CALM_MS / 2 + random_below(&chance, 2 * CALM_MS));
		/* Or a slow guest would spend most of its run with no store, where most moves fail. */
		calm_until += 2 * (now_ns() - began);
	}

	faults_in_workers(false);
	for (unsigned int i = 0; i < CLIENTS; i++)
		kill_client(i);
	board->finish = true;
	join_child(honest);
	unload_module();
}
