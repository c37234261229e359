/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* The validator's rules for the headers that say when a job is due. */
#ifndef WEIR_DELAY_FORMAT_H
#define WEIR_DELAY_FORMAT_H

#include <weir/format.h>

struct weir_delay {
	__u64 ms;
	bool is_time; /* @ms counts from 1970, and not from the append */
};

static inline __u64 weir_delay_limit(bool is_time)
{
	return is_time ? WEIR_AT_MS_MAX : WEIR_DELAY_MS_MAX;
}

/* Read a header for which weir_names_delay() holds. False if its value is not valid. */
static inline bool weir_delay_parse(const struct weir_header_view *header, struct weir_delay *delay)
{
	delay->is_time = header->name_length == strlen(WEIR_HEADER_AT);
	delay->ms = 0;
	for (__u32 i = 0; i < header->value_length; i++) {
		__u8 digit = weir_once(header->value[i]) - '0';

		delay->ms = 10 * delay->ms + digit;
		if (digit > 9 || delay->ms > weir_delay_limit(delay->is_time))
			return false;
	}
	return header->value_length;
}

/* Find the delay among a record's @headers: 1, 0 if it has none, or -EDOM. */
static inline int weir_delay_find(struct weir_span headers, struct weir_delay *delay)
{
	struct weir_header_view header;
	int found = 0;

	while (headers.left && weir_header_next(&headers, &header))
		if (weir_names_delay(header.name, header.name_length))
			found = weir_delay_parse(&header, delay) ? 1 : -EDOM;
	return found;
}

#endif /* WEIR_DELAY_FORMAT_H */
