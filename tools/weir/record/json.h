/* SPDX-License-Identifier: GPL-2.0 */
/* Records as JSON objects and back, with no byte lost either way. */
#ifndef WEIR_RECORD_JSON_H
#define WEIR_RECORD_JSON_H

#include "../../common/util.h"
#include "../cli/json.h"
#include "view.h"

json_t *record_json(const struct record_view *view, const char *topic);

struct parsed_message {
	/* Points into the next two. It has WEIR_TO_PARTITION if the object names one. */
	struct weir_message message;
	json_t *object;
	struct weir_header *headers;
	/* The object has no "event_time", and its "timestamp" could not be parsed. */
	bool unread_timestamp;
	/* The event time was taken from "timestamp", for want of an "event_time". */
	bool kept_timestamp;
	char problem[256];
};

/* False leaves the reason in @parsed->problem. Release @parsed either way. */
bool message_from_json(struct parsed_message *parsed, const char *text, size_t length);
void add_parsed_header(struct parsed_message *parsed, const struct weir_header *header);
void release_parsed(struct parsed_message *parsed);

#endif /* WEIR_RECORD_JSON_H */
