/* SPDX-License-Identifier: MIT */
/* The arithmetic of SCRAM (RFC 5802, section 3), and the base64 in which it travels. */
#ifndef WEIR_SERVE_CRYPTO_H
#define WEIR_SERVE_CRYPTO_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define DIGEST_MAX 64
#define SALT_SIZE 24

enum scram_hash {
	SCRAM_SHA_256,
	SCRAM_SHA_512,
	SCRAM_HASHES
};

/* What a server keeps in place of a password. Only the first digest_size() bytes of each count. */
struct verifier {
	uint8_t stored_key[DIGEST_MAX];
	uint8_t server_key[DIGEST_MAX];
};

/* Returned by value, so that several can be arguments of one call. */
struct base64 {
	char text[(DIGEST_MAX + 2) / 3 * 4 + 1];
};

size_t digest_size(enum scram_hash hash);
void digest(enum scram_hash hash, const uint8_t *key, uint8_t *out);
/* @key has digest_size() bytes, as has @out. */
void sign(enum scram_hash hash, const uint8_t *key, const char *text, uint8_t *out);
/* This takes milliseconds, on purpose. */
struct verifier derive_verifier(enum scram_hash hash, const char *password, const uint8_t *salt,
				unsigned int iterations);
void random_bytes(void *out, size_t size);

/* @size is at most DIGEST_MAX. */
struct base64 base64_encode(const void *bytes, size_t size);
/* False unless @text is what base64_encode() gives for exactly @size bytes. */
bool base64_decode(const char *text, void *out, size_t size);

#endif /* WEIR_SERVE_CRYPTO_H */
