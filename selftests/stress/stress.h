/* SPDX-License-Identifier: GPL-2.0 */
/* What the processes of a stress run share. docs/internals/stress.md says what each does. */
#ifndef STRESS_STRESS_H
#define STRESS_STRESS_H

#include <stdatomic.h>
#include <sys/types.h>

#include "common/check.h"
#include "tally.h"

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

#define HONEST_USER 4000
/* A hostile user with CAP_SYS_ADMIN, and nothing that would open an honest topic. */
#define PRIVILEGED_USER 4003

#define HONEST_PREFIX "honest-"
#define FLOWS 5
#define WILD_NAME "wild-%u"
#define WILD_TOPICS 6
/* ALICE and BOB each have a quota for this prefix, and try more names than it has room for. */
#define USER_PREFIX "user-%u-"
#define USER_NAME USER_PREFIX "%u"
#define USER_NAMES 3
#define USER_TOPICS 2

struct plan {
	uint64_t seed;
	unsigned int seconds;
	unsigned int overtime; /* further seconds, while some operation has yet to succeed */
	atomic_uint hang_timeout; /* seconds without progress that make a hang */
	const char *store;
	bool on_tmpfs;
	bool faults;
	bool gateway; /* one runs beside this, and is started again whenever it is killed */
};

/* The state of the run, in memory that all its processes share. */
struct board {
	atomic_ulong steps; /* steps that the director has made */
	atomic_ulong checked[FLOWS]; /* records that each reader has checked */
	atomic_ulong excused[FLOWS]; /* errors that an outage explained */
	atomic_uint outages; /* odd while the store may be away */
	atomic_int family; /* netlink's number for it */
	atomic_bool vacate; /* the module is about to be unloaded */
	atomic_bool finish;
	atomic_bool failed;
};

extern struct plan plan;
extern struct board *board;

static inline bool one_in(uint64_t *random, uint32_t times)
{
	return !random_below(random, times);
}

void director_run(void);
/* Returns whether the run ended by itself, with nothing wrong. */
bool watch_run(pid_t director);

const char *honest_topic(unsigned int flow);
void honest_create(void);
/* Change a setting that must cost no record. Returns 0 or a negative errno. */
int honest_alter(uint64_t *random);
/* Returns once the board says to finish, and every record is accounted for. */
void honest_run(uint64_t seed);

/* The WEIR_TOPIC_* that a wild topic has for life. */
uint32_t wild_kind(unsigned int topic);
/* Ends only by being killed. */
void hostile_run(uid_t user, uint64_t seed);

#endif /* STRESS_STRESS_H */
