// SPDX-License-Identifier: MIT
/*
 * Time zone conversions. mktime() will not do: it silently picks one meaning of an hour that the
 * clocks showed twice.
 */
#include <fcntl.h>
#include <limits.h>

#include "local_time.h"
#include "report.h"

#define DAY 86400L
#define ZONE_MAGIC "TZif"

bool utc_seconds(const struct tm *parts, time_t *seconds)
{
	struct tm copy = *parts;

	/* A changed day reveals a date such as 30 February, so keep a leap second out of it. */
	copy.tm_sec = 0;
	*seconds = timegm(&copy) + parts->tm_sec;
	return copy.tm_mday == parts->tm_mday;
}

static long offset_at(time_t seconds)
{
	struct tm parts = { 0 };

	localtime_r(&seconds, &parts);
	return parts.tm_gmtoff;
}

/*
 * The offset of a @zone such as UTC, +01:00 or CET. An abbreviation must be one that the local zone
 * uses within half a year of @near.
 */
static bool fixed_offset(const char *zone, time_t near, long *east)
{
	static const long days[] = { 0, -1, 1, -183, 183 };
	struct tm parts = { 0 };
	/* glibc's %z reads Z, +hh, +hhmm and +hh:mm. */
	const char *rest = strptime(strcasecmp(zone, "z") && strcasecmp(zone, "UTC") ? zone : "Z",
				    "%z", &parts);

	*east = parts.tm_gmtoff;
	if (rest && !*rest)
		return true;
	tzset();
	for (size_t i = 0; i < ARRAY_SIZE(days); i++) {
		time_t seconds = near + days[i] * DAY;

		if (localtime_r(&seconds, &parts) && !strcasecmp(parts.tm_zone, zone)) {
			*east = parts.tm_gmtoff;
			return true;
		}
	}
	return false;
}

/* The C library takes any unknown name for UTC. */
static bool is_zone_name(const char *zone)
{
	char path[PATH_MAX], magic[sizeof(ZONE_MAGIC)] = "";
	bool known;
	int fd;

	if (*zone == '/' || strchr(zone, '.'))
		return false;
	snprintf(path, sizeof(path), "%s/%s", getenv("TZDIR") ?: "/usr/share/zoneinfo", zone);
	fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return false;
	known = read(fd, magic, strlen(ZONE_MAGIC)) > 0 && !strcmp(magic, ZONE_MAGIC);
	close(fd);
	return known;
}

/* Make @zone the local one, until leave_zone() is given *@usual. */
static bool enter_zone(const char *zone, char **usual)
{
	const char *now = getenv("TZ");

	if (zone && !is_zone_name(zone))
		return false;
	*usual = now ? must(strdup(now)) : NULL;
	if (zone)
		setenv("TZ", zone, 1);
	tzset();
	return true;
}

static void leave_zone(char *usual)
{
	if (usual)
		setenv("TZ", usual, 1);
	else
		unsetenv("TZ");
	tzset();
	free(usual);
}

bool zone_calendar(const char *zone, time_t seconds, struct tm *parts)
{
	char *usual;
	long east;

	if (!zone || !fixed_offset(zone, seconds, &east)) {
		if (!enter_zone(zone, &usual))
			return false;
		east = offset_at(seconds);
		leave_zone(usual);
	}
	seconds += east;
	return gmtime_r(&seconds, parts);
}

/* The first second after @before with another offset, which @after has. */
static time_t find_change(time_t before, time_t after)
{
	long east = offset_at(before);

	while (after - before > 1) {
		time_t middle = before + (after - before) / 2;

		if (offset_at(middle) == east)
			before = middle;
		else
			after = middle;
	}
	return after;
}

/*
 * No zone is a whole day from UTC, so the offsets of a day earlier and a day later are the only
 * candidates.
 */
static struct moments local_moments(time_t shown)
{
	time_t by_old = shown - offset_at(shown - DAY), by_new = shown - offset_at(shown + DAY);
	bool old_holds = by_old + offset_at(by_old) == shown;
	bool new_holds = by_new + offset_at(by_new) == shown;
	time_t change;

	if (old_holds || new_holds)
		return (struct moments){ .first = old_holds ? by_old : by_new,
					 .last = new_holds ? by_new : by_old };
	change = find_change(by_new, by_old);
	return (struct moments){ change, change, true };
}

bool zone_moments(const char *zone, time_t shown, struct moments *moments)
{
	char *usual;
	long east;

	if (zone && fixed_offset(zone, shown, &east)) {
		*moments = (struct moments){ .first = shown - east, .last = shown - east };
		return true;
	}
	if (!enter_zone(zone, &usual))
		return false;
	*moments = local_moments(shown);
	leave_zone(usual);
	return true;
}
