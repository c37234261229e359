/* SPDX-License-Identifier: MIT */
/* Kafka's messages as C structs, and the frames that carry them. messages.def has the fields. */
#ifndef WEIR_SERVE_MESSAGES_H
#define WEIR_SERVE_MESSAGES_H

#include "codec.h"
#include "errors.h"

#include "structs.def"

/* The gateway is a cluster's only broker. */
#define BROKER_ID 1

#define API(name, title, key, ...) API_##name = (key),
enum api_key {
#include "expand.def"
	API_KEY_LIMIT = 96
};

struct api {
	const char *name; /* as Kafka spells it */
	const struct wire_field *(*request_layout)(void);
	const struct wire_field *(*response_layout)(void);
	size_t request_size, response_size;
	int16_t key, oldest, newest, flexible_since;
};

/* NULL if the gateway does not know it. */
const struct api *api_find(int key);

struct request_header {
	const struct api *api;
	int16_t version;
	int32_t correlation_id;
	struct bytes client_id;
};

/*
 * Decode a request, which is @frame less its length. *@body becomes the API's request struct, in
 * @arena. Returns NULL, or what is wrong. ApiVersions is accepted in any version, and in one that
 * is not known it has an empty body.
 */
const char *decode_request(struct arena *arena, struct bytes frame, struct request_header *header,
			   void **body);
/* A whole frame, with its length. */
struct wire_output encode_response(struct arena *arena, const struct request_header *header,
				   const void *body);
void answer_api_versions(struct arena *arena, const struct request_header *header,
			 const struct api_versions_request *in, struct api_versions_response *out);

#endif /* WEIR_SERVE_MESSAGES_H */
