// SPDX-License-Identifier: GPL-2.0
/* journalctl's -u, -p, -t and -g. Options of one kind are alternatives, and all kinds must hold. */
#include <fnmatch.h>
#include <sys/param.h>

#include <weir/sender.h>

#include "../../common/usage.h"
#include "query.h"

#define UNIT_NAME_MAX 255

unsigned int parse_severities(const char *option, const char *text)
{
	const char *dots = strstr(text, ".."), *second = dots ? dots + 2 : text;
	int from = dots ? severity_of_text(text, dots - text) : 0;
	int to = severity_of_text(second, strlen(second));

	if (from < 0 || to < 0)
		usage_error("%s takes 0 to 7, or %s, or a range such as err..notice; not '%s'",
			    option, "emerg, alert, crit, err, warning, notice, info or debug",
			    text);
	return (2U << MAX(from, to)) - (1U << MIN(from, to));
}

void query_add_unit(struct query *query, const char *text)
{
	static const char *const types[] = { ".service", ".scope",  ".socket",	 ".mount",
					     ".swap",	 ".slice",  ".timer",	 ".target",
					     ".path",	 ".device", ".automount" };
	bool complete = strpbrk(text, "*?[");

	if (!*text)
		usage_error("-u needs a unit's name");
	for (size_t i = 0; i < ARRAY_SIZE(types); i++)
		complete |= weir_unit_has_type(text, strlen(text), types[i]);
	*APPEND(query->units, query->unit_count) = format_text("%s%s", text,
							       complete ? "" : ".service");
}

static bool is_wanted_unit(const struct query *query, struct text unit)
{
	char name[UNIT_NAME_MAX + 1];

	if (!unit.bytes || unit.length > UNIT_NAME_MAX)
		return false;
	*(char *)mempcpy(name, unit.bytes, unit.length) = '\0';
	for (size_t i = 0; i < query->unit_count; i++)
		if (!fnmatch(query->units[i], name, FNM_NOESCAPE))
			return true;
	return false;
}

/* A slice stands for all the units in it. */
static bool is_in_wanted_unit(const struct query *query, const struct weir_sender *sender)
{
	const char *at = sender->cgroup, *end = at + sender->cgroup_length, *slash;
	struct text unit;

	unit.bytes = weir_sender_unit(sender, &unit.length);
	if (is_wanted_unit(query, unit))
		return true;
	for (; at < end && (slash = memchr(at + 1, '/', end - at - 1)); at = slash) {
		struct text slice = { at + 1, slash - at - 1 };

		if (!weir_unit_has_type(slice.bytes, slice.length, ".slice"))
			break;
		if (is_wanted_unit(query, slice))
			return true;
	}
	return false;
}

static bool concerns_wanted_unit(struct query *query, const struct record_view *view,
				 const struct weir_sender *sender)
{
	size_t length = MIN(sender->cgroup_length, sizeof(query->cgroup));

	if (length && (length != query->cgroup_length ||
		       memcmp(sender->cgroup, query->cgroup, length) != 0)) {
		memcpy(query->cgroup, sender->cgroup, length);
		query->cgroup_length = length;
		query->cgroup_matches = is_in_wanted_unit(query, sender);
	}
	if (length && query->cgroup_matches)
		return true;
	/* What systemd says about a unit, as the journal has it. Only root is believed. */
	if (sender->uid || !sender->relayed || !view->record->header_count)
		return false;
	if (sender->pid == 1)
		return is_wanted_unit(query, view_header(view, "UNIT"));
	return is_wanted_unit(query, view_header(view, "OBJECT_SYSTEMD_UNIT")) ||
	       is_wanted_unit(query, view_header(view, "COREDUMP_UNIT"));
}

static bool is_wanted_program(const struct query *query, struct text program)
{
	for (size_t i = 0; i < query->program_count; i++)
		if (text_is(program, query->programs[i]))
			return true;
	return false;
}

static const struct weir_sender *sender_of(const struct record_view *view)
{
	return view->sender ?: weir_record_sender(view->record);
}

static bool fields_match(const struct query *query, const struct record_view *view)
{
	struct log_fields fields = log_fields_of(view);

	if (!(query->severities & 1U << (fields.severity < 0 ? USUAL_SEVERITY : fields.severity)))
		return false;
	if (query->program_count &&
	    !is_wanted_program(query, log_program(&fields, sender_of(view))))
		return false;
	return !query->grep ||
	       regex_matches(query->grep, fields.message.bytes, fields.message.length);
}

bool query_matches(struct query *query, const struct record_view *view)
{
	const struct weir_record *record = view->record;
	int64_t time = log_time(record);

	if (time < query->since || time > query->until)
		return false;
	if (query->unit_count && !concerns_wanted_unit(query, view, sender_of(view)))
		return false;
	if ((query->severities != ALL_SEVERITIES || query->program_count || query->grep) &&
	    !fields_match(query, view))
		return false;
	return !query->filter || view_passes(view, query->filter);
}

void query_free(struct query *query)
{
	while (query->unit_count)
		free(query->units[--query->unit_count]);
	free(query->units);
	free(query->programs);
	regex_free(query->grep);
	weir_filter_free(query->filter);
}
