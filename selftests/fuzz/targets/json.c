// SPDX-License-Identifier: GPL-2.0
/* A line for produce --json. Its message survives being stored, printed and read again. */
#include "../../../tools/weir/record/json.h"
#include "fuzz/poll_batch.h"

bool fuzz_one(const uint8_t *data, size_t size)
{
	struct parsed_message parsed;
	bool accepted = message_from_json(&parsed, (const char *)data, size);
	struct poll_batch polled;

	if (!accepted) {
		CHECK(*parsed.problem);
	} else if (!has_bad_delay(&parsed.message)) {
		check_printing(poll_batch_message(&polled, &parsed.message, "/init.scope"));
		poll_batch_end(&polled);
	}
	release_parsed(&parsed);
	return accepted;
}
