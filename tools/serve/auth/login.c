// SPDX-License-Identifier: MIT
/*
 * A client may ask for ApiVersions, then names a mechanism in SaslHandshake, and then exchanges
 * tokens: bare after version 0, and inside SaslAuthenticate after version 1. One whose user is
 * known without SASL is accepted at its first other request.
 */
#include "../wire/messages.h"
#include "login.h"

#define SIZE_BYTES 4
#define KEY_END (SIZE_BYTES + 2)

struct login *login_new(const struct identities *users, const struct passwords *passwords,
			uid_t uid)
{
	struct login *login = must(calloc(1, sizeof(*login)));

	login->users = users;
	login->sasl.passwords = passwords;
	login->uid = uid;
	login->reply = must(evbuffer_new());
	if (!passwords) {
		login->phase = uid ? LOGIN_ACCEPTED : LOGIN_REFUSED;
		login->failure = "its certificate's name is not under [Certificate-Users]";
	}
	return login;
}

void login_free(struct login *login)
{
	evbuffer_free(login->reply);
	sasl_free(&login->sasl);
	explicit_bzero(login->input, login->received);
	free(login);
}

static void refuse(struct login *login, const char *why)
{
	login->phase = LOGIN_REFUSED;
	login->failure = why;
	login->uid = 0;
}

static void add_reply(struct login *login, const void *bytes, size_t length)
{
	if (length && evbuffer_add(login->reply, bytes, length))
		must(NULL);
}

static void choose_mechanism(struct login *login, struct arena *arena, int16_t version,
			     const struct sasl_handshake_request *in,
			     struct sasl_handshake_response *out)
{
	enum mechanism chosen = MECHANISMS;

	ALLOC_ITEMS(arena, out->mechanisms, MECHANISMS);
	for (enum mechanism each = 0; each < MECHANISMS; each++) {
		out->mechanisms.items[each] = bytes_of(mechanism_names[each]);
		if (bytes_are(in->mechanism, mechanism_names[each]))
			chosen = each;
	}
	if (chosen == MECHANISMS) {
		out->error_code = KAFKA_UNSUPPORTED_SASL_MECHANISM;
		refuse(login, "its SASL mechanism is not SCRAM-SHA-256, SCRAM-SHA-512 or PLAIN");
		return;
	}
	login->sasl.mechanism = chosen;
	login->phase = version ? LOGIN_AUTHENTICATE : LOGIN_BARE_TOKENS;
	login->uid = 0;
}

/* Returns the token to answer with, or null if the client is refused. */
static struct bytes take_token(struct login *login, struct bytes token)
{
	enum sasl_result result = sasl_step(&login->sasl, token.data, token.length);

	if (result == SASL_FAILURE) {
		refuse(login, login->sasl.failure);
	} else if (result == SASL_SUCCESS) {
		login->phase = LOGIN_ACCEPTED;
		login->uid = identities_find(login->users, login->sasl.name);
		if (!login->uid)
			refuse(login, "that name is not under [SASL-Users]");
	}
	return bytes_of(login->phase == LOGIN_REFUSED ? NULL : login->sasl.reply ?: "");
}

static void take_bare_token(struct login *login, struct bytes token)
{
	struct bytes answer = take_token(login, token);
	uint32_t size = htobe32(answer.length);

	/* This form has no way to say no, except to close. */
	if (!answer.data)
		return;
	add_reply(login, &size, sizeof(size));
	add_reply(login, answer.data, answer.length);
}

static void authenticate(struct login *login, struct arena *arena,
			 const struct sasl_authenticate_request *in,
			 struct sasl_authenticate_response *out)
{
	out->auth_bytes = take_token(login, in->auth_bytes);
	if (out->auth_bytes.data)
		return;
	out->error_code = KAFKA_SASL_AUTHENTICATION_FAILED;
	out->error_message = arena_format(arena,
					  "Authentication failed: wrong user or password for %s",
					  mechanism_names[login->sasl.mechanism]);
}

static void take_request(struct login *login, struct arena *arena, struct bytes frame)
{
	union {
		struct api_versions_response versions;
		struct sasl_handshake_response handshake;
		struct sasl_authenticate_response authenticate;
	} *out = arena_alloc(arena, sizeof(*out));
	struct request_header header;
	struct wire_output output;
	void *in;

	if (decode_request(arena, frame, &header, &in)) {
		refuse(login, "its request is malformed");
		return;
	}
	if (header.api->key == API_api_versions) {
		answer_api_versions(arena, &header, in, &out->versions);
		login->has_versions = !out->versions.error_code;
	} else if (header.api->key == API_sasl_handshake) {
		choose_mechanism(login, arena, header.version, in, &out->handshake);
	} else {
		authenticate(login, arena, in, &out->authenticate);
	}
	output = encode_response(arena, &header, out);
	add_reply(login, output.pieces[0].iov_base, output.length);
}

static uint32_t frame_size(const struct login *login)
{
	uint32_t size;

	memcpy(&size, login->input, sizeof(size));
	return be32toh(size);
}

/* The decoder sees no other API's request from a stranger. */
static bool is_expected(const struct login *login)
{
	int key = (uint8_t)login->input[SIZE_BYTES] << 8 | (uint8_t)login->input[SIZE_BYTES + 1];

	if (login->phase == LOGIN_AUTHENTICATE)
		return key == API_sasl_authenticate;
	return key == API_sasl_handshake || (key == API_api_versions && !login->has_versions);
}

/* How much of a frame is read before any more is allowed. */
static size_t start_size(const struct login *login)
{
	return login->phase == LOGIN_BARE_TOKENS ? SIZE_BYTES : KEY_END;
}

static void judge_start(struct login *login)
{
	if (login->phase != LOGIN_BARE_TOKENS && !is_expected(login)) {
		if (login->uid)
			login->phase = LOGIN_ACCEPTED;
		else
			refuse(login, "it sent another request before it logged in with SASL");
	} else if (frame_size(login) > LOGIN_REQUEST_MAX) {
		refuse(login, "a request before the login is longer than 8 KiB");
	} else if (SIZE_BYTES + frame_size(login) < login->received) {
		refuse(login, "its request is malformed");
	}
}

size_t login_wants(const struct login *login)
{
	if (login->phase == LOGIN_ACCEPTED || login->phase == LOGIN_REFUSED)
		return 0;
	if (login->received < start_size(login))
		return start_size(login) - login->received;
	return SIZE_BYTES + frame_size(login) - login->received;
}

void login_received(struct login *login, size_t count)
{
	struct arena arena = {};
	struct bytes frame;

	login->received += count;
	if (login->received == start_size(login))
		judge_start(login);
	if (login_wants(login) || login->phase == LOGIN_ACCEPTED || login->phase == LOGIN_REFUSED)
		return;
	frame = (struct bytes){ login->input + SIZE_BYTES, frame_size(login) };
	if (login->phase == LOGIN_BARE_TOKENS)
		take_bare_token(login, frame);
	else
		take_request(login, &arena, frame);
	arena_free(&arena);
	explicit_bzero(login->input, login->received);
	login->received = 0;
}
