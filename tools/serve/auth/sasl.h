/* SPDX-License-Identifier: MIT */
/* The server's side of PLAIN (RFC 4616) and SCRAM (RFC 5802 and 7677). */
#ifndef WEIR_SERVE_SASL_H
#define WEIR_SERVE_SASL_H

#include "passwords.h"

enum mechanism {
	MECHANISM_SCRAM_256,
	MECHANISM_SCRAM_512,
	MECHANISM_PLAIN,
	MECHANISMS
};
extern const char *const mechanism_names[MECHANISMS];

enum sasl_result {
	SASL_CONTINUE,
	SASL_SUCCESS,
	SASL_FAILURE
};

/* Set the first two and zero the rest. */
struct sasl {
	const struct passwords *passwords;
	enum mechanism mechanism;

	/* Who the client says that it is. */
	char name[SASL_NAME_MAX + 1];
	/* The answer to the last token, or NULL for an empty one. */
	char *reply;
	/* Why it failed. This is for the log alone, since it tells whether the user exists. */
	const char *failure;

	bool known;
	struct credential credential;
	/* What SCRAM keeps from its first round for its second. */
	char *header;
	char *first_round;
	char *client_nonce;
	char *nonce;
};

/* Do not call it again after a success or a failure. */
enum sasl_result sasl_step(struct sasl *sasl, const char *token, size_t length);
void sasl_free(struct sasl *sasl);

#endif /* WEIR_SERVE_SASL_H */
