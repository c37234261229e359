/* SPDX-License-Identifier: MIT */
/* Sharing connections and processor time fairly among the clients that have not logged in. */
#ifndef WEIR_SERVE_SHARE_H
#define WEIR_SERVE_SHARE_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/queue.h>

/* A stranger's claim on both. Set the two functions, and zero the rest. */
struct share {
	/* Does one step of the login, which may take some milliseconds. */
	void (*run)(struct share *share);
	/* Must call share_leave(). */
	void (*evict)(struct share *share);

	struct source *source;
	bool queued;

	TAILQ_ENTRY(share) by_age;
	TAILQ_ENTRY(share) in_queue;
};

/* @most is how many strangers there is room for. */
void shares_init(size_t most);

/*
 * When there is no room, the address with the most strangers loses its oldest. -EBUSY: that is the
 * address of @fd's peer. -ENOTCONN: the peer has gone.
 */
int share_join(struct share *share, int fd);
void share_leave(struct share *share);
/* Have run() called when its turn comes. */
void share_schedule(struct share *share);

#endif /* WEIR_SERVE_SHARE_H */
