// SPDX-License-Identifier: GPL-2.0
/* A hostile client: actors that make random moves until the process is killed. */
#include <linux/capability.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "actor.h"
#include "common/process.h"
#include "faults.h"

/* Above every descriptor that a move opens for a moment. */
#define FIRST_KIT_FD 200
#define NUDGE_MS 50
#define NEEDS(role) (1U << (role))

static const struct move {
	void (*make)(struct actor *actor);
	unsigned int weight;
	unsigned int needs;
} moves[] = {
	{ move_open, 3, 0 },
	{ move_open_honest, 1, 0 },
	{ move_anonymous, 1, 0 },
	{ move_dup, 2, 0 },
	{ move_close, 2, 0 },
	{ move_send_fd, 2, NEEDS(NODE) },
	{ move_receive_fd, 2, 0 },
	{ move_fork, 1, NEEDS(PRODUCER) },
	{ move_poll, 4, NEEDS(CONSUMER) },
	{ move_epoll, 3, NEEDS(PRODUCER) },
	{ move_read, 6, NEEDS(NODE) },
	{ move_write, 10, NEEDS(NODE) },
	{ move_writev, 4, NEEDS(NODE) },
	{ move_splice, 2, NEEDS(NODE) },
	{ move_fsync, 2, NEEDS(NODE) },
	{ move_stream, 3, NEEDS(NODE) },
	{ move_relay, 4, NEEDS(NODE) },
	{ move_seek_node, 4, NEEDS(NODE) },
	{ move_reset, 3, NEEDS(NODE) },
	{ move_jobs, 4, NEEDS(NODE) },
	{ move_by_key, 5, NEEDS(NODE) },
	{ move_info, 2, 0 },
	{ move_join, 4, NEEDS(NODE) },
	{ move_detach, 3, NEEDS(CONSUMER) },
	{ move_stray_ioctl, 4, 0 },
	{ move_rewrite, 12, 0 },
	{ move_remap, 10, 0 },
	{ move_new_producer, 3, NEEDS(NODE) },
	{ move_stage, 12, NEEDS(PRODUCER) },
	{ move_direct, 14, NEEDS(PRODUCER) },
	{ move_sync, 3, NEEDS(PRODUCER) },
	{ move_append, 10, NEEDS(PRODUCER) },
	{ move_transact, 10, NEEDS(PRODUCER) | NEEDS(CONSUMER) },
	{ move_open_transaction, 12, NEEDS(PRODUCER) | NEEDS(CONSUMER) },
	{ move_new_consumer, 4, NEEDS(NODE) },
	{ move_fetch, 12, NEEDS(CONSUMER) },
	{ move_commit, 6, NEEDS(CONSUMER) },
	{ move_work, 10, NEEDS(CONSUMER) },
	{ move_ask, 6, 0 },
	{ move_change, 6, 0 },
	{ move_change_under_quota, 6, 0 },
};

struct kit kits[KITS];
static __thread sigjmp_buf end_of_move;
static __thread bool moving;

static const struct move *pick_move(struct actor *actor)
{
	const struct move *move = moves;
	unsigned int total = 0, ticket;

	for (size_t i = 0; i < COUNT_OF(moves); i++)
		total += moves[i].weight;
	for (ticket = below(actor, total); ticket >= move->weight; move++)
		ticket -= move->weight;
	return move;
}

static void make_move(struct actor *actor)
{
	const struct move *move = pick_move(actor);
	struct kit *kit = &kits[below(actor, KITS)];
	bool lacks_producer = (move->needs & NEEDS(PRODUCER)) && !kit->usable[PRODUCER];
	bool lacks_consumer = (move->needs & NEEDS(CONSUMER)) && !kit->usable[CONSUMER];

	actor->kit = kit;
	if (move->needs && !kit->usable[NODE])
		move_open(actor);
	if (lacks_producer)
		move_new_producer(actor);
	if (lacks_consumer)
		move_new_consumer(actor);
	move->make(actor);
}

/*
 * Mappings vanish and shrink under an actor; any other fault is this program's own. A kernel short
 * of memory may fail to build a signal's frame, or lose its address: a real fault comes again.
 */
static void on_fault(int signal, siginfo_t *info, void *context)
{
	char *address = info->si_addr;
	bool in_arena = address >= ARENA && address < ARENA + ARENA_SIZE;

	(void)context;
	if (plan.faults && (info->si_code == SI_KERNEL || info->si_code == SI_USER))
		return;
	if (!moving || !in_arena)
		FAIL("a hostile client got signal %d at %p", signal, address);
	siglongjmp(end_of_move, 1);
}

static void on_nudge(int signal)
{
	(void)signal;
}

static void guarded_move(struct actor *actor)
{
	if (!sigsetjmp(end_of_move, 0)) {
		moving = true;
		if (!board->vacate)
			make_move(actor);
		else if (rarely(actor, 4))
			move_change(actor);
		else if (rarely(actor, 4))
			move_change_under_quota(actor);
		else
			move_ask(actor);
	}
	moving = false;
}

void act_briefly(struct actor *actor)
{
	for (int left = below(actor, 8); left; left--)
		guarded_move(actor);
}

static void *act(void *argument)
{
	struct actor *actor = argument;
	int fault_switch = fault_switch_open();
	unsigned int longest_pause = 0;

	for (;; actor->moves++) {
		bool failing = plan.faults && rarely(actor, 3);

		if (failing)
			fault_arm(fault_switch, 1 + below(actor, 1 + below(actor, 32)));
		guarded_move(actor);
		if (failing)
			fault_disarm(fault_switch);
		/* An unload needs a moment with no request, and an attach its share of the CPU. */
		longest_pause = board->outages % 2 ? longest_pause + 4 * NUDGE_MS : 0;
		if (longest_pause)
			sleep_ms(below(actor, longest_pause));
	}
	return NULL;
}

static char *make_buffer(unsigned int which)
{
	char *at = ARENA + (KITS * REGIONS + which) * WINDOW;

	CHECK(mmap(at, BUFFER_SIZE, PROT_READ | PROT_WRITE,
		   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) == at);
	return at;
}

static void take_identity(uid_t user)
{
	MUST(prctl(PR_SET_KEEPCAPS, 1));
	become(user);
	keep_capabilities(user == PRIVILEGED_USER ? 1ULL << CAP_SYS_ADMIN : 0);
}

static void catch_signals(void)
{
	struct sigaction fault = { .sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_NODEFER };
	struct sigaction nudge = { .sa_handler = on_nudge };

	MUST(sigaction(SIGSEGV, &fault, NULL));
	MUST(sigaction(SIGBUS, &fault, NULL));
	MUST(sigaction(SIGUSR1, &nudge, NULL));
	signal(SIGCHLD, SIG_IGN);
	signal(SIGPIPE, SIG_IGN);
}

void hostile_run(uid_t user, uint64_t seed)
{
	static struct actor actors[ACTORS];
	unsigned int seen[ACTORS] = {};
	pthread_t threads[ACTORS];

	take_identity(user);
	catch_signals();
	for (int i = 0; i < KITS; i++) {
		kits[i].windows = ARENA + i * REGIONS * WINDOW;
		for (int role = 0; role < ROLES; role++)
			kits[i].fds[role] = FIRST_KIT_FD + i * ROLES + role;
	}
	for (int i = 0; i < ACTORS; i++) {
		actors[i].random = random_next(&seed);
		actors[i].kit = kits;
		actors[i].buffer = make_buffer(2 * i);
		actors[i].arguments = make_buffer(2 * i + 1);
		actors[i].privileged = user == PRIVILEGED_USER;
		CHECK_EQ(0, pthread_create(&threads[i], NULL, act, &actors[i]));
	}
	/* A signal ends most waits. The others last until the kill, which must end them. */
	for (;;) {
		sleep_ms(NUDGE_MS);
		for (int i = 0; i < ACTORS; i++) {
			if (seen[i] == actors[i].moves)
				pthread_kill(threads[i], SIGUSR1);
			seen[i] = actors[i].moves;
		}
	}
}
