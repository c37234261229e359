// SPDX-License-Identifier: MIT
/* The layouts of Kafka's messages, the headers around them, and which versions are served. */
#include <ctype.h>

#include "messages.h"

#include "layouts.def"

#define API(id, title, number, ...)                                                    \
	[number] = &(const struct api){ .name = title,                                 \
					.key = number,                                 \
					.request_layout = id##_request_layout,         \
					.response_layout = id##_response_layout,       \
					.request_size = sizeof(struct id##_request),   \
					.response_size = sizeof(struct id##_response), \
					__VA_ARGS__ },
static const struct api *const apis[API_KEY_LIMIT] = {
#include "expand.def"
};

const struct api *api_find(int key)
{
	return key >= 0 && key < API_KEY_LIMIT ? apis[key] : NULL;
}

static bool is_served(const struct request_header *header)
{
	return header->version >= header->api->oldest && header->version <= header->api->newest;
}

/* A client that asked for too new an ApiVersions can still read version 0. */
static struct wire_version body_version(const struct request_header *header)
{
	if (!is_served(header))
		return (struct wire_version){};
	return (struct wire_version){ header->version,
				      header->version >= header->api->flexible_since };
}

const char *decode_request(struct arena *arena, struct bytes frame, struct request_header *header,
			   void **body)
{
	static const struct wire_field only_tagged_fields[1];
	struct common_header common;
	const char *fault;

	/* Its client id has a long length even in flexible versions, so the tags are read apart. */
	fault = wire_decode(arena, &frame, common_header_layout(), (struct wire_version){},
			    &common);
	if (fault)
		return fault;
	*header = (struct request_header){ .api = api_find(common.request_api_key),
					   .version = common.request_api_version,
					   .correlation_id = common.correlation_id,
					   .client_id = common.client_id };
	if (!header->api)
		return "its API is not supported";
	if (!is_served(header) && header->api->key != API_api_versions)
		return "its version is not supported";
	*body = arena_alloc(arena, header->api->request_size);
	return wire_decode(arena, &frame, only_tagged_fields, body_version(header), *body) ?:
		       wire_decode(arena, &frame, header->api->request_layout(),
				   body_version(header), *body);
}

struct wire_output encode_response(struct arena *arena, const struct request_header *header,
				   const void *body)
{
	struct wire_version version = body_version(header);
	/* ApiVersions keeps the old header, since it is read before any version is agreed. */
	bool has_tags = version.flexible && header->api->key != API_api_versions;
	struct wire_output output;
	uint32_t start[2];

	output = wire_encode(arena, sizeof(start) + has_tags, header->api->response_layout(),
			     version, body);
	start[0] = htobe32(output.length - sizeof(start[0]));
	start[1] = htobe32(header->correlation_id);
	memcpy(output.pieces[0].iov_base, start, sizeof(start));
	return output;
}

/* Letters and digits, with dots and hyphens between them. */
static bool is_software_name(struct bytes name)
{
	for (size_t i = 0; i < name.length; i++) {
		bool is_inside = i && i + 1 < name.length;
		unsigned char c = name.data[i];

		if (!(isascii(c) && isalnum(c)) && !(is_inside && (c == '.' || c == '-')))
			return false;
	}
	return name.length;
}

void answer_api_versions(struct arena *arena, const struct request_header *header,
			 const struct api_versions_request *in, struct api_versions_response *out)
{
	if (!is_served(header)) {
		out->error_code = KAFKA_UNSUPPORTED_VERSION;
	} else if (header->version >= 3 && !(is_software_name(in->client_software_name) &&
					     is_software_name(in->client_software_version))) {
		out->error_code = KAFKA_INVALID_REQUEST;
		return;
	}
	out->api_keys.items = arena_alloc(arena, API_KEY_LIMIT * sizeof(struct api_version));
	for (int key = 0; key < API_KEY_LIMIT; key++) {
		if (apis[key] && (!out->error_code || key == API_api_versions))
			out->api_keys.items[out->api_keys.count++] =
				(struct api_version){ key, apis[key]->oldest, apis[key]->newest };
	}
}
