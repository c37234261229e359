/* SPDX-License-Identifier: MIT */
/* The supervisor's side of the authenticator's process. */
#ifndef WEIR_SERVE_AUTHENTICATOR_H
#define WEIR_SERVE_AUTHENTICATOR_H

#include "users.h"

struct authenticator {
	/* First, so that the backlog's callbacks can find the rest. Outside clients go here. */
	struct backlog backlog;
	const struct users *users;
	uid_t uid;
	struct event *readable;
	/* When the certificate that it loaded expires, in seconds since 1970. 0 if it has none. */
	int64_t certificate_end;
	uint64_t authenticated;
};

/* Returns an exit status, once the process has read its key and passwords. */
int authenticator_start(struct authenticator *authenticator, const struct users *users);
/* Start another, which reads the files again. The last one goes on relaying for its clients. */
void authenticator_reload(struct authenticator *authenticator);

#endif /* WEIR_SERVE_AUTHENTICATOR_H */
