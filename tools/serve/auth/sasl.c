// SPDX-License-Identifier: MIT
/*
 * PLAIN and SCRAM. An unknown user goes through every step with a decoy, and fails where a wrong
 * password would. Names and passwords are compared as bytes: Kafka's clients apply no SASLprep.
 */
#include <openssl/crypto.h>
#include <openssl/evp.h>

#include "../../common/report.h"
#include "sasl.h"

#define NONCE_SIZE 24
#define MALFORMED "its message is malformed"
#define IMPERSONATES "it asks to act as another user"

const char *const mechanism_names[MECHANISMS] = {
	[MECHANISM_SCRAM_256] = "SCRAM-SHA-256",
	[MECHANISM_SCRAM_512] = "SCRAM-SHA-512",
	[MECHANISM_PLAIN] = "PLAIN",
};

static enum sasl_result refuse(struct sasl *sasl, const char *why)
{
	sasl->failure = why;
	return SASL_FAILURE;
}

static void look_up(struct sasl *sasl, const char *name)
{
	snprintf(sasl->name, sizeof(sasl->name), "%s", name);
	sasl->known = passwords_find(sasl->passwords, name, &sasl->credential);
}

static enum sasl_result compare(struct sasl *sasl, enum scram_hash hash, const uint8_t *stored_key)
{
	bool differs = CRYPTO_memcmp(stored_key, sasl->credential.verifiers[hash].stored_key,
				     digest_size(hash));

	if (!sasl->known)
		return refuse(sasl, "that name has no password");
	return differs ? refuse(sasl, "the password is wrong") : SASL_SUCCESS;
}

/* The token is: [user to act as] NUL user NUL password. */
static enum sasl_result plain(struct sasl *sasl, const char *token, size_t length)
{
	const char *end = token + length, *name = token + strlen(token) + 1, *password;
	struct verifier verifier;

	if (name >= end || !*name)
		return refuse(sasl, MALFORMED);
	password = name + strlen(name) + 1;
	if (password >= end || password + strlen(password) != end)
		return refuse(sasl, MALFORMED);
	look_up(sasl, name);
	if (*token && strcmp(token, name))
		return refuse(sasl, IMPERSONATES);
	verifier = derive_verifier(SCRAM_SHA_256, password, sasl->credential.salt,
				   sasl->passwords->iterations);
	return compare(sasl, SCRAM_SHA_256, verifier.stored_key);
}

/* The value of the next attribute in *@rest, or NULL if that is empty or is not @letter. */
static char *take_attribute(char **rest, char letter)
{
	char *attribute = strsep(rest, ",");

	if (!attribute || attribute[0] != letter || attribute[1] != '=' || !attribute[2])
		return NULL;
	return attribute + 2;
}

/* In SCRAM, a name has =2C for a comma and =3D for an equals sign. */
static bool unescape_name(char *name)
{
	char *out = name;

	while (*name) {
		if (*name != '=') {
			*out++ = *name++;
		} else if (!strncmp(name, "=2C", 3) || !strncmp(name, "=3D", 3)) {
			*out++ = name[1] == '2' ? ',' : '=';
			name += 3;
		} else {
			return false;
		}
	}
	*out = '\0';
	return true;
}

/*
 * The token is: n,[a=user to act as],n=user,r=nonce[,extensions]. A y for the first n says that
 * the client could have used channel binding, which is not offered here.
 */
static enum sasl_result scram_first(struct sasl *sasl, char *token)
{
	char *rest, *bare, *acting, *name, *nonce;
	uint8_t random[NONCE_SIZE];

	if ((token[0] != 'n' && token[0] != 'y') || token[1] != ',' || !strchr(token + 2, ','))
		return refuse(sasl, MALFORMED);
	rest = strchr(token + 2, ',') + 1;
	sasl->header = must(strndup(token, rest - token));
	sasl->first_round = bare = must(strdup(rest));

	rest = token + 2;
	acting = take_attribute(&rest, 'a');
	name = take_attribute(&rest, 'n');
	nonce = take_attribute(&rest, 'r');
	if ((token[2] && (!acting || !unescape_name(acting))) || !name || !unescape_name(name) ||
	    !nonce)
		return refuse(sasl, MALFORMED);
	look_up(sasl, name);
	if (acting && strcmp(acting, name))
		return refuse(sasl, IMPERSONATES);

	random_bytes(random, sizeof(random));
	sasl->client_nonce = must(strdup(nonce));
	sasl->nonce = format_text("%s%s", nonce, base64_encode(random, sizeof(random)).text);
	sasl->reply = format_text("r=%s,s=%s,i=%u", sasl->nonce,
				  base64_encode(sasl->credential.salt, SALT_SIZE).text,
				  sasl->passwords->iterations);
	sasl->first_round = format_text("%s,%s", bare, sasl->reply);
	free(bare);
	return SASL_CONTINUE;
}

static bool repeats_header(const struct sasl *sasl, const char *binding)
{
	size_t length = strlen(sasl->header);
	char *expected = must(malloc((length + 2) / 3 * 4 + 1));
	bool same;

	EVP_EncodeBlock((uint8_t *)expected, (const uint8_t *)sasl->header, length);
	same = !strcmp(binding, expected);
	free(expected);
	return same;
}

/* librdkafka 2.0 puts its own nonce in front once more, and Kafka accepts that. */
static bool repeats_nonce(const struct sasl *sasl, const char *nonce)
{
	size_t own = strlen(sasl->client_nonce);

	return !strcmp(nonce, sasl->nonce) ||
	       (!strncmp(nonce, sasl->client_nonce, own) && !strcmp(nonce + own, sasl->nonce));
}

static enum sasl_result check_proof(struct sasl *sasl, enum scram_hash hash, const char *exchange,
				    const uint8_t *proof)
{
	const struct verifier *verifier = &sasl->credential.verifiers[hash];
	uint8_t signature[DIGEST_MAX], client_key[DIGEST_MAX], stored_key[DIGEST_MAX];
	size_t size = digest_size(hash);

	sign(hash, verifier->stored_key, exchange, signature);
	for (size_t i = 0; i < size; i++)
		client_key[i] = proof[i] ^ signature[i];
	digest(hash, client_key, stored_key);
	explicit_bzero(client_key, sizeof(client_key));
	if (compare(sasl, hash, stored_key) == SASL_FAILURE)
		return SASL_FAILURE;
	sign(hash, verifier->server_key, exchange, signature);
	sasl->reply = format_text("v=%s", base64_encode(signature, size).text);
	return SASL_SUCCESS;
}

/* The token is: c=the first token's header,r=nonce[,extensions],p=proof. */
static enum sasl_result scram_final(struct sasl *sasl, char *token)
{
	enum scram_hash hash = sasl->mechanism == MECHANISM_SCRAM_256 ? SCRAM_SHA_256 :
									SCRAM_SHA_512;
	char *last = strrchr(token, ','), *exchange, *binding, *nonce;
	uint8_t proof[DIGEST_MAX];
	enum sasl_result result;

	if (!last || strncmp(last, ",p=", 3) || !base64_decode(last + 3, proof, digest_size(hash)))
		return refuse(sasl, MALFORMED);
	*last = '\0';
	exchange = format_text("%s,%s", sasl->first_round, token);
	binding = take_attribute(&token, 'c');
	nonce = take_attribute(&token, 'r');
	if (binding && repeats_header(sasl, binding) && nonce && repeats_nonce(sasl, nonce))
		result = check_proof(sasl, hash, exchange, proof);
	else
		result = refuse(sasl, "its proof is for another exchange");
	free(exchange);
	return result;
}

enum sasl_result sasl_step(struct sasl *sasl, const char *token, size_t length)
{
	char *text = must(calloc(1, length + 1));
	enum sasl_result result;

	if (length)
		memcpy(text, token, length);
	free(sasl->reply);
	sasl->reply = NULL;
	if (sasl->mechanism == MECHANISM_PLAIN)
		result = plain(sasl, text, length);
	else if (strlen(text) != length)
		result = refuse(sasl, MALFORMED);
	else
		result = sasl->nonce ? scram_final(sasl, text) : scram_first(sasl, text);
	explicit_bzero(text, length);
	free(text);
	return result;
}

void sasl_free(struct sasl *sasl)
{
	free(sasl->reply);
	free(sasl->header);
	free(sasl->first_round);
	free(sasl->client_nonce);
	free(sasl->nonce);
}
