// SPDX-License-Identifier: GPL-2.0
/* A line for produce --json. Its message survives being stored, printed and read again. */
#include "../../../tools/weir/record/json.h"
#include "fuzz/loan.h"

bool fuzz_one(const uint8_t *data, size_t size)
{
	struct parsed_message parsed;
	bool accepted = message_from_json(&parsed, (const char *)data, size);
	struct loan loan;

	if (accepted) {
		check_printing(loan_message(&loan, &parsed.message, "/init.scope"));
		loan_end(&loan);
	} else {
		CHECK(*parsed.problem);
	}
	release_parsed(&parsed);
	return accepted;
}
