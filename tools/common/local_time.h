/* SPDX-License-Identifier: MIT */
/* From a calendar's date and time in some zone to seconds since 1970. */
#ifndef WEIR_COMMON_LOCAL_TIME_H
#define WEIR_COMMON_LOCAL_TIME_H

#include <stdbool.h>
#include <time.h>

/* When a zone's clocks showed a time. The two differ if they were set back over it. */
struct moments {
	time_t first;
	time_t last;
	bool skipped; /* they were set forward over it, at @first */
};

/* As timegm(), but false for a day that the month lacks. */
bool utc_seconds(const struct tm *parts, time_t *seconds);

/*
 * For the next two, @zone is NULL for the local one, or else Z, UTC, an offset such as +01:00, an
 * abbreviation of the local zone, or a name such as Europe/Berlin. They give false for any other.
 */
bool zone_calendar(const char *zone, time_t seconds, struct tm *parts);
/* @shown is the date and time, as utc_seconds() gives them. */
bool zone_moments(const char *zone, time_t shown, struct moments *moments);

#endif /* WEIR_COMMON_LOCAL_TIME_H */
