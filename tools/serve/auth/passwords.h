/* SPDX-License-Identifier: MIT */
/*
 * The file of passwords, which holds only their verifiers. It is text, with bytes in base64:
 *
 *   SCRAM ITERATIONS DECOY-KEY
 *   NAME SALT STORED-KEY-256 SERVER-KEY-256 STORED-KEY-512 SERVER-KEY-512
 *   ...
 */
#ifndef WEIR_SERVE_PASSWORDS_H
#define WEIR_SERVE_PASSWORDS_H

#include <stdio.h>

#include "crypto.h"

#define SASL_NAME_MAX 128
#define PASSWORD_MAX 1024

struct credential {
	char name[SASL_NAME_MAX + 1];
	uint8_t salt[SALT_SIZE];
	struct verifier verifiers[SCRAM_HASHES];
};

struct passwords {
	/* One count for all, since a client is told it, and a rare one would mark a real user. */
	unsigned int iterations;
	/* Gives each unknown name a salt that, like a real one, is the same after a restart. */
	uint8_t decoy_key[32];
	struct credential *all;
	size_t count;
};

bool is_sasl_name(const char *name);

/* Make an empty set. */
void passwords_init(struct passwords *passwords);
/* False, after a message, on failure. */
bool passwords_read(struct passwords *passwords, const char *path);
void passwords_print(const struct passwords *passwords, FILE *file);
void passwords_set(struct passwords *passwords, const char *name, const char *password);
/* For an unknown @name this gives false, and a decoy that no password matches. */
bool passwords_find(const struct passwords *passwords, const char *name, struct credential *found);

#endif /* WEIR_SERVE_PASSWORDS_H */
