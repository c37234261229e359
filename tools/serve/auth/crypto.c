// SPDX-License-Identifier: MIT
/* The arithmetic of SCRAM, and base64. */
#include <openssl/err.h>
#include <openssl/hmac.h>
#include <openssl/rand.h>

#include "../../common/report.h"
#include "crypto.h"

/* To go on after a failure would compare, or send, bytes that were never computed. */
static void require(bool succeeded)
{
	if (!succeeded)
		exit(fail("OpenSSL failed: %s", ERR_error_string(ERR_get_error(), NULL)));
}

static const EVP_MD *algorithm(enum scram_hash hash)
{
	return hash == SCRAM_SHA_256 ? EVP_sha256() : EVP_sha512();
}

size_t digest_size(enum scram_hash hash)
{
	return EVP_MD_get_size(algorithm(hash));
}

void digest(enum scram_hash hash, const uint8_t *key, uint8_t *out)
{
	require(EVP_Digest(key, digest_size(hash), out, NULL, algorithm(hash), NULL));
}

void sign(enum scram_hash hash, const uint8_t *key, const char *text, uint8_t *out)
{
	require(HMAC(algorithm(hash), key, digest_size(hash), (const uint8_t *)text, strlen(text),
		     out, NULL));
}

struct verifier derive_verifier(enum scram_hash hash, const char *password, const uint8_t *salt,
				unsigned int iterations)
{
	uint8_t salted[DIGEST_MAX], client_key[DIGEST_MAX];
	struct verifier verifier = {};

	require(PKCS5_PBKDF2_HMAC(password, strlen(password), salt, SALT_SIZE, iterations,
				  algorithm(hash), digest_size(hash), salted));
	sign(hash, salted, "Client Key", client_key);
	digest(hash, client_key, verifier.stored_key);
	sign(hash, salted, "Server Key", verifier.server_key);
	explicit_bzero(salted, sizeof(salted));
	explicit_bzero(client_key, sizeof(client_key));
	return verifier;
}

void random_bytes(void *out, size_t size)
{
	require(RAND_bytes(out, size) == 1);
}

struct base64 base64_encode(const void *bytes, size_t size)
{
	struct base64 encoded;

	EVP_EncodeBlock((uint8_t *)encoded.text, bytes, size);
	return encoded;
}

bool base64_decode(const char *text, void *out, size_t size)
{
	uint8_t decoded[sizeof(struct base64)] = {};
	size_t length = strlen(text);

	if (length != (size + 2) / 3 * 4 ||
	    EVP_DecodeBlock(decoded, (const uint8_t *)text, length) < 0)
		return false;
	memcpy(out, decoded, size);
	/* OpenSSL passes over blanks and misplaced padding. */
	return !strcmp(base64_encode(out, size).text, text);
}
