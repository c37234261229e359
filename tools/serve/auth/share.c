// SPDX-License-Identifier: MIT
/*
 * A handshake or a PLAIN password costs us milliseconds and a stranger nothing. So strangers' steps
 * wait in a queue for each address, the addresses take turns, and every slice of such work is
 * followed by as long a pause. Clients that have logged in thus keep half of the time, and never
 * wait for more than a slice and a step.
 */
#include <netinet/in.h>
#include <sys/param.h>

#include "../../common/system.h"
#include "../base/loop.h"
#include "share.h"

#define SLICE_NS (2 * NS_PER_MS)
/* A step only takes longer if the process was stopped in it. */
#define PAUSE_MAX_MS 1000
/* One IPv6 host usually has all the addresses that share this many bytes. */
#define IPV6_PREFIX_BYTES 8

/* The strangers of one address. */
struct source {
	struct in6_addr address;
	size_t count;

	TAILQ_HEAD(, share) by_age;
	TAILQ_HEAD(, share) queue;
	LIST_ENTRY(source) in_all;
	/* While its queue is not empty. */
	TAILQ_ENTRY(source) in_turns;
};

static LIST_HEAD(, source) sources;
static TAILQ_HEAD(, source) turns = TAILQ_HEAD_INITIALIZER(turns);
static struct event *next_slice;
static size_t capacity, total;

static void enqueue(struct share *share)
{
	struct source *source = share->source;

	if (TAILQ_EMPTY(&source->queue))
		TAILQ_INSERT_TAIL(&turns, source, in_turns);
	TAILQ_INSERT_TAIL(&source->queue, share, in_queue);
	share->queued = true;
}

/* This sends its address to the back. */
static void dequeue(struct share *share)
{
	struct source *source = share->source;

	share->queued = false;
	TAILQ_REMOVE(&source->queue, share, in_queue);
	TAILQ_REMOVE(&turns, source, in_turns);
	if (!TAILQ_EMPTY(&source->queue))
		TAILQ_INSERT_TAIL(&turns, source, in_turns);
}

static void on_slice(int fd, short what, void *context)
{
	static int64_t spent;

	while (spent < SLICE_NS && !TAILQ_EMPTY(&turns)) {
		struct share *share = TAILQ_FIRST(&TAILQ_FIRST(&turns)->queue);
		int64_t start = steady_time();

		dequeue(share);
		share->run(share);
		spent += steady_time() - start;
	}
	if (spent < SLICE_NS)
		return;
	/* libevent would count the pause from before the work. */
	event_base_update_cache_time(event_loop);
	timer_start(next_slice, MIN(spent / NS_PER_MS, PAUSE_MAX_MS));
	spent = 0;
}

void shares_init(size_t most)
{
	capacity = most;
	next_slice = must(evtimer_new(event_loop, on_slice, NULL));
}

static bool peer_address(int fd, struct in6_addr *address)
{
	union {
		struct sockaddr any;
		struct sockaddr_in v4;
		struct sockaddr_in6 v6;
	} peer = {};
	socklen_t length = sizeof(peer);

	if (getpeername(fd, &peer.any, &length))
		return false;
	*address = (struct in6_addr){};
	if (peer.any.sa_family == AF_INET) {
		address->s6_addr32[2] = htonl(0xffff);
		address->s6_addr32[3] = peer.v4.sin_addr.s_addr;
	} else {
		memcpy(address, &peer.v6.sin6_addr,
		       IN6_IS_ADDR_V4MAPPED(&peer.v6.sin6_addr) ? sizeof(*address) :
								  IPV6_PREFIX_BYTES);
	}
	return true;
}

int share_join(struct share *share, int fd)
{
	struct source *source, *own = NULL, *largest = NULL;
	struct in6_addr address;

	if (!peer_address(fd, &address))
		return -ENOTCONN;
	LIST_FOREACH(source, &sources, in_all) {
		if (IN6_ARE_ADDR_EQUAL(&source->address, &address))
			own = source;
		/* Of equals, this takes the one that came first. */
		if (!largest || source->count >= largest->count)
			largest = source;
	}
	if (total >= capacity) {
		if (!largest || (own && own->count == largest->count))
			return -EBUSY;
		TAILQ_FIRST(&largest->by_age)->evict(TAILQ_FIRST(&largest->by_age));
	}
	if (!own) {
		own = must(calloc(1, sizeof(*own)));
		own->address = address;
		TAILQ_INIT(&own->by_age);
		TAILQ_INIT(&own->queue);
		LIST_INSERT_HEAD(&sources, own, in_all);
	}
	share->source = own;
	TAILQ_INSERT_TAIL(&own->by_age, share, by_age);
	own->count++;
	total++;
	return 0;
}

void share_leave(struct share *share)
{
	struct source *source = share->source;

	if (share->queued)
		dequeue(share);
	TAILQ_REMOVE(&source->by_age, share, by_age);
	total--;
	if (--source->count)
		return;
	LIST_REMOVE(source, in_all);
	free(source);
}

void share_schedule(struct share *share)
{
	if (!share->queued)
		enqueue(share);
	if (!evtimer_pending(next_slice, NULL))
		timer_start(next_slice, 0);
}
