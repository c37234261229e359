// SPDX-License-Identifier: GPL-2.0
/* What a stranger sends the gateway inside TLS, after a byte that says if it may skip SASL. */
#include <openssl/rand.h>
#include <sys/param.h>

#include "../../../tools/serve/auth/login.h"
#include "fuzz/fuzz.h"

#define MAPPED_UID 1001
#define ANONYMOUS_UID 1002

static struct identity user = { "a,b", MAPPED_UID };
static const struct identities users = { &user, 1 };
static struct passwords right, wrong, none;

struct outcome {
	uid_t uid;
	enum login_phase phase;
	size_t taken;
	size_t replied;
};

/* In place of OpenSSL's. With a known salt and nonce, a seed can finish SCRAM. */
int RAND_bytes(unsigned char *buf, int num)
{
	memset(buf, 0, num);
	return 1;
}

static struct outcome log_in(const struct passwords *passwords, uid_t uid, struct weir_span input,
			     size_t step)
{
	struct login *login = login_new(&users, passwords, uid);
	struct outcome outcome = {};
	size_t count;

	while ((count = MIN(MIN(login_wants(login), step), input.left))) {
		CHECK(login->received + login_wants(login) <= sizeof(login->input));
		memcpy(login->input + login->received, weir_take(&input, count), count);
		outcome.taken += count;
		login_received(login, count);
	}
	/* The worker gets just the start of the request that the login did not answer. */
	if (login->phase == LOGIN_ACCEPTED) {
		CHECK_EQ(login->uid == MAPPED_UID ? 0 : 6, login->received);
		CHECK(!memcmp(login->input, input.at - login->received, login->received));
	}
	CHECK(login->phase != LOGIN_REFUSED || (login->failure && !login->uid));
	outcome.uid = login->uid;
	outcome.phase = login->phase;
	outcome.replied = evbuffer_get_length(login->reply);
	login_free(login);
	return outcome;
}

static bool same_outcome(struct outcome a, struct outcome b)
{
	return a.uid == b.uid && a.phase == b.phase && a.taken == b.taken && a.replied == b.replied;
}

bool fuzz_one(const uint8_t *data, size_t size)
{
	struct outcome known, mistaken;
	struct weir_span input;
	uid_t uid;

	if (!size)
		return false;
	if (!right.count) {
		right.iterations = wrong.iterations = none.iterations = 1;
		passwords_set(&right, user.name, "secret");
		/* These verifiers match no password that the fuzzer could find. */
		passwords_set(&wrong, user.name, "");
		wrong.all->verifiers[SCRAM_SHA_256].stored_key[0] ^= 1;
		wrong.all->verifiers[SCRAM_SHA_512].stored_key[0] ^= 1;
	}
	uid = data[0] & 1 ? ANONYMOUS_UID : 0;
	input = (struct weir_span){ data + 1, size - 1 };
	known = log_in(&right, uid, input, SIZE_MAX);
	CHECK(same_outcome(known, log_in(&right, uid, input, 1 + data[0] / 2)));
	mistaken = log_in(&wrong, uid, input, SIZE_MAX);
	CHECK(mistaken.uid == uid || !mistaken.uid);
	CHECK(same_outcome(mistaken, log_in(&none, uid, input, SIZE_MAX)));
	return known.phase == LOGIN_ACCEPTED;
}
