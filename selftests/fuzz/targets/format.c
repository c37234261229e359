// SPDX-License-Identifier: GPL-2.0
/* A template for consume --format, and the same bytes as text that is bound for a terminal. */
#include "../../../tools/weir/record/format.h"
#include "../../../tools/common/text.h"
#include "fuzz/poll_batch.h"

static void check_escaping(const uint8_t *data, size_t size)
{
	struct weir_span escaped;

	capture_begin();
	put_escaped(stdout, data, size);
	escaped = capture_end();
	check_harmless(escaped);
	CHECK(!memchr(escaped.at, '\n', escaped.left));
	CHECK(escaped.left > size || same_bytes(escaped.at, escaped.left, data, size));
}

static void check_and_print(void *format)
{
	static const struct weir_header headers[] = { { "a", 1, "b", 1 }, { "c", 1, NULL, 0 } };
	const struct weir_message message = WEIR_INIT(weir_message, .value = "value",
						      .value_length = 5, .headers = headers,
						      .header_count = ARRAY_SIZE(headers));
	const struct weir_record *record;
	struct weir_span printed;
	struct poll_batch polled;

	check_format(format);
	record = poll_batch_message(&polled, &message, "/init.scope");
	capture_begin();
	print_formatted(format,
			&(struct record_view){ .record = record,
					       .sender = weir_record_sender(record) },
			"topic");
	printed = capture_end();
	/* Whatever comes before the first token or escape is printed as it is. */
	CHECK(printed.left >= strcspn(format, "%\\"));
	CHECK(!memcmp(printed.at, format, strcspn(format, "%\\")));
	poll_batch_end(&polled);
}

bool fuzz_one(const uint8_t *data, size_t size)
{
	char *format = must(strndup((const char *)data, size));
	bool understood = is_understood(check_and_print, format);

	check_escaping(data, size);
	free(format);
	return understood;
}
