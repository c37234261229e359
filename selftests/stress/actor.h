/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A hostile client's threads are its actors. They share a few kits of descriptors and mappings, with
 * no lock, so that each may close, unmap or rewrite what another is using.
 */
#ifndef STRESS_ACTOR_H
#define STRESS_ACTOR_H

#include <stddef.h>

#include <linux/weir.h>

#include "stress.h"

#define KITS 3
#define ACTORS 3
#define BUFFER_SIZE (64 * KIB)
#define RECORD_ROOM 1024

/*
 * Mappings live far from where the kernel puts any by itself, each in a window of its own with a
 * hole behind it. So no stray pointer or length reaches the client's own memory.
 */
#define ARENA ((char *)(1UL << (sizeof(long) == 8 ? 36 : 29)))
#define WINDOW (4 * MIB)
#define MAPPING_MAX (WINDOW / 2)
#define ARENA_SIZE ((KITS * REGIONS + 2 * ACTORS) * WINDOW)

enum role {
	NODE,
	PRODUCER,
	CONSUMER,
	ROLES
};

enum region {
	PRODUCER_CONTROL,
	PRODUCER_STAGING,
	PRODUCER_TAIL,
	PRODUCER_SEGMENT,
	CONSUMER_CONTROL,
	CONSUMER_POSITIONS,
	CONSUMER_TAIL,
	CONSUMER_SEGMENT,
	REGIONS
};

/*
 * A set of descriptors and mappings that actors share. The numbers and addresses never change, but
 * what is behind them does. The other fields are hints, and may be stale.
 */
struct kit {
	int fds[ROLES];
	char *windows;
	atomic_bool usable[ROLES];
	atomic_uint cursors[ROLES];
	atomic_uint mapped[REGIONS]; /* bytes */
	atomic_uint sharing;
	atomic_bool named;
};

struct actor {
	uint64_t random;
	struct kit *kit; /* for this move */
	char *buffer; /* BUFFER_SIZE bytes, and then a hole */
	char *arguments; /* the same */
	bool privileged;
	atomic_uint moves;
};

extern struct kit kits[KITS];

static inline uint32_t below(struct actor *actor, uint32_t limit)
{
	return random_below(&actor->random, limit);
}

static inline bool rarely(struct actor *actor, uint32_t times)
{
	return one_in(&actor->random, times);
}

static inline void *window(const struct kit *kit, enum region region)
{
	return kit->windows + region * WINDOW;
}

/* hostile.c */
void act_briefly(struct actor *actor);

/* arguments.c: mostly what is valid, and now and then what is not. */
uint32_t odd_number(struct actor *actor, uint32_t old);
void garble(struct actor *actor, void *bytes, size_t size);
void *some_pointer(struct actor *actor, void *valid);
uint64_t some_address(struct actor *actor, void *valid);
uint64_t some_deadline(struct actor *actor);
uint32_t some_partition(struct actor *actor);
uint32_t some_cursor(struct actor *actor, enum role role);
int some_descriptor(struct actor *actor);
void some_group(struct actor *actor, char *name, enum weir_sharing sharing);
/* Takes at most RECORD_ROOM bytes, and returns how many. */
uint32_t some_record(struct actor *actor, void *start);

/* ioctl.c: both return what ioctl() does, and may corrupt the arguments first. */
int call_on(struct actor *actor, int fd, enum operation operation, void *args);
int call(struct actor *actor, enum role role, enum operation operation, void *args);
void move_stray_ioctl(struct actor *actor);

/* descriptors.c */
void mailbox_create(void);
/* Drop the descriptors that are in transit, since each keeps the module loaded. */
void mailbox_empty(void);
/* Put @fd, unless it is negative, in the place of one of the kit's. */
bool adopt(struct kit *kit, enum role role, int fd);
void move_open(struct actor *actor);
void move_open_honest(struct actor *actor);
void move_anonymous(struct actor *actor);
void move_dup(struct actor *actor);
void move_close(struct actor *actor);
void move_send_fd(struct actor *actor);
void move_receive_fd(struct actor *actor);
void move_fork(struct actor *actor);
void move_poll(struct actor *actor);
void move_epoll(struct actor *actor);

/* node.c */
void move_read(struct actor *actor);
void move_write(struct actor *actor);
void move_writev(struct actor *actor);
void move_splice(struct actor *actor);
void move_fsync(struct actor *actor);
void move_stream(struct actor *actor);
void move_relay(struct actor *actor);
void move_seek_node(struct actor *actor);
void move_reset(struct actor *actor);
void move_jobs(struct actor *actor);
void move_by_key(struct actor *actor);

/* handles.c */
void move_info(struct actor *actor);
void move_join(struct actor *actor);
void move_detach(struct actor *actor);
bool attach_cursor(struct actor *actor, enum role role);

/* memory.c */
bool map_region(struct actor *actor, enum region region, uint32_t cursor, size_t size);
void move_rewrite(struct actor *actor);
void move_remap(struct actor *actor);

/* producer.c */
void move_new_producer(struct actor *actor);
void move_stage(struct actor *actor);
void move_direct(struct actor *actor);
void move_sync(struct actor *actor);
void move_transact(struct actor *actor);
void move_append(struct actor *actor);
void move_open_transaction(struct actor *actor);

/* consumer.c */
void move_new_consumer(struct actor *actor);
void move_fetch(struct actor *actor);
void move_commit(struct actor *actor);
void move_work(struct actor *actor);
/* Input that the kit's consumer could finish. False if there is none. */
bool find_input(struct actor *actor, struct weir_claim *claim);

/* netlink.c */
void move_ask(struct actor *actor);
void move_change(struct actor *actor);
void move_change_under_quota(struct actor *actor);

#endif /* STRESS_ACTOR_H */
