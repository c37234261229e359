// SPDX-License-Identifier: GPL-2.0
/* How each row of the table in <weir/settings.h> is read and shown. */
#include <ctype.h>
#include <sys/param.h>

#include "../../common/group.h"
#include "../../common/parse.h"
#include "../../common/system.h"
#include "../../common/usage.h"
#include "settings.h"

#define RETAIN_MAX_MS (36500ULL * 86400000)

static const char *const presets[] = { "log", "ipc", "queue", NULL };

static uint64_t parse_retain(const char *option, const char *text)
{
	uint64_t ms;

	if (!strcmp(text, "forever") || !strcmp(text, "infinity"))
		return 0;
	/* To Kafka, 0 keeps nothing and -1 everything. To the module, 0 keeps everything. */
	ms = strcmp(text, "-1") ? parse_duration(option, text, RETAIN_MAX_MS) : 0;
	if (!ms)
		usage_error("%s takes a duration above 0, or 'forever' for no age limit, not '%s'",
			    option, text);
	return ms;
}

static uint64_t parse_mode(const char *option, const char *text)
{
	unsigned long mode = strtoul(text, NULL, 8);

	if (!*text || text[strspn(text, "01234567")] || mode > 0777)
		usage_error("%s takes octal permissions up to 0777, such as 0640, not '%s'", option,
			    text);
	return mode;
}

static uint64_t parse_rate(const char *option, const char *text)
{
	uint64_t rate = strtoull(text, NULL, 10);

	if (!strcmp(text, "none"))
		return 0;
	if (strcmp(text + strspn(text, "0123456789"), "/s") != 0 || !rate || rate > WEIR_RATE_MAX)
		usage_error("%s takes none, or records a second from 1/s to %u/s, not '%s'", option,
			    WEIR_RATE_MAX, text);
	return rate;
}

static uint64_t parse_value(const struct weir_number *number, const char *option, const char *text)
{
	switch (number->unit) {
	case WEIR_UNIT_BYTES:
		return parse_size(option, text, number->max);
	case WEIR_UNIT_MS:
		/* Whatever fits is left to the range check, whose refusal names both ends. */
		return parse_duration(option, text, MAX(number->max, UINT32_MAX));
	case WEIR_UNIT_AGE:
		return parse_retain(option, text);
	case WEIR_UNIT_RATE:
		return parse_rate(option, text);
	case WEIR_UNIT_MODE:
		return parse_mode(option, text);
	case WEIR_UNIT_POLICY:
		return parse_choice(option, text, when_full_names);
	default:
		return parse_number(option, text, number->min, number->max);
	}
}

static struct words show_number(uint64_t number)
{
	return format_words("%" PRIu64, number);
}

/* Unlike size_words(), it never rounds. */
static struct words show_size(uint64_t bytes)
{
	const struct unit *unit = size_units;

	while (unit->name && (!bytes || bytes % unit->scale))
		unit++;
	if (!unit->name)
		return show_number(bytes);
	return format_words("%" PRIu64 "%s", bytes / unit->scale, unit->name);
}

static struct words show_value(const struct weir_number *number, uint64_t value)
{
	switch (number->unit) {
	case WEIR_UNIT_BYTES:
		return show_size(value);
	case WEIR_UNIT_MS:
		return duration_words(value);
	case WEIR_UNIT_AGE:
		return value ? duration_words(value) : format_words("forever");
	case WEIR_UNIT_RATE:
		return value ? format_words("%" PRIu64 "/s", value) : format_words("none");
	case WEIR_UNIT_MODE:
		return format_words("%04" PRIo64, value);
	case WEIR_UNIT_POLICY:
		return format_words("%s", when_full_names[value]);
	default:
		return show_number(value);
	}
}

static void take_preset(struct desired *desired, const char *option, char *text)
{
	desired->preset = presets[parse_choice(option, text, presets)];
}

static void take_owner(struct desired *desired, const char *option, char *text)
{
	const char *user = strsep(&text, ":"), *group = text ?: "";

	if (!*user && !*group)
		usage_error("%s takes USER:GROUP, USER or :GROUP", option);
	if (*user) {
		desired->settings.uid = parse_user(option, user);
		desired->settings.set |= WEIR_SET_UID;
	}
	if (*group) {
		desired->settings.gid = parse_gid(option, group);
		desired->settings.set |= WEIR_SET_GID;
	}
}

static void print_owner(FILE *out, const struct weir_settings *settings)
{
	char *owner = owner_name(settings->uid, settings->gid);

	fputs(owner, out);
	free(owner);
}

static bool add_group(struct group_list *list, uint32_t *count, const char *group, uint32_t uid)
{
	for (uint32_t i = 0; i < *count; i++)
		if (list->groups[i].uid == uid && !strcmp(list->names[i], group))
			return true;
	if (*count == WEIR_HOLDS_MAX)
		return false;
	snprintf(list->names[*count], sizeof(list->names[*count]), "%s", group);
	list->groups[*count] = (struct weir_hold){ list->names[*count], uid };
	++*count;
	return true;
}

bool desired_add_hold(struct desired *desired, const char *group, uint32_t uid)
{
	desired->settings.set |= WEIR_SET_HOLDS;
	return add_group(&desired->holds, &desired->settings.hold_count, group, uid);
}

bool desired_add_follower(struct desired *desired, const char *group, uint32_t uid)
{
	desired->settings.set |= WEIR_SET_FOLLOWERS;
	return add_group(&desired->followers, &desired->settings.follower_count, group, uid);
}

static void take_group(struct desired *desired, const char *option, char *text,
		       bool (*add)(struct desired *desired, const char *group, uint32_t uid))
{
	const char *user = strchr(text, ':') ? strsep(&text, ":") : NULL;
	uint32_t uid = user ? parse_user(option, user) : WEIR_TOPIC_OWNER;

	if (!add(desired, parse_group(option, text), uid))
		usage_error("%s can name %u groups at most", option, WEIR_HOLDS_MAX);
}

static void take_hold(struct desired *desired, const char *option, char *text)
{
	take_group(desired, option, text, desired_add_hold);
}

static void take_follower(struct desired *desired, const char *option, char *text)
{
	take_group(desired, option, text, desired_add_follower);
}

static int by_hold(const void *left, const void *right)
{
	const struct weir_hold *a = left, *b = right;

	return strcmp(a->group, b->group) ?: COMPARE(a->uid, b->uid);
}

static void print_groups(FILE *out, const struct weir_hold *groups, uint32_t count)
{
	struct weir_hold holds[WEIR_HOLDS_MAX];

	memcpy(holds, groups, count * sizeof(*holds));
	qsort(holds, count, sizeof(*holds), by_hold);
	for (uint32_t i = 0; i < count; i++)
		if (!i || by_hold(&holds[i - 1], &holds[i]))
			fprintf(out, "%s%s:%s", i ? " " : "", user_name(holds[i].uid),
				holds[i].group);
}

static void print_holds(FILE *out, const struct weir_settings *settings)
{
	print_groups(out, settings->holds, settings->hold_count);
}

static void print_followers(FILE *out, const struct weir_settings *settings)
{
	print_groups(out, settings->followers, settings->follower_count);
}

static void take_grant(struct desired *desired, const char *option, char *text)
{
	char *name = strchr(text, ':'), *access = strrchr(text, ':');
	struct weir_grant grant = { .is_group = !strncasecmp(text, "group:", 6) };

	for (uint32_t i = 1; name != access && i <= WEIR_ACCESS_NONE; i++)
		if (!strcasecmp(access + 1, access_name(i)))
			grant.access = i;
	if (name != access && !strcasecmp(access + 1, "unset"))
		grant.access = WEIR_ACCESS_UNSET;
	if (!grant.access || (!grant.is_group && strncasecmp(text, "user:", 5) != 0))
		usage_error(
			"%s takes user:NAME or group:NAME, then :r, :w, :rw, :none or :unset, not '%s'",
			option, text);
	if (desired->settings.grant_count == WEIR_GRANTS_MAX)
		usage_error("%s can name %u users and groups at most", option, WEIR_GRANTS_MAX);
	*access = '\0';
	grant.id = (grant.is_group ? parse_gid : parse_user)(option, name + 1);
	desired->grants[desired->settings.grant_count++] = grant;
	desired->settings.set |= WEIR_SET_GRANTS;
}

static void print_grant(FILE *out, const struct weir_grant *grant)
{
	if (grant->is_group)
		fprintf(out, "group:%s", unix_group_name(grant->id));
	else
		fprintf(out, "user:%s", user_name(grant->id));
	fprintf(out, ":%s", access_name(grant->access));
}

static int by_grant(const void *left, const void *right)
{
	const struct weir_grant *a = left, *b = right;

	return COMPARE(a->is_group, b->is_group) ?: COMPARE(a->id, b->id);
}

static void print_grants(FILE *out, const struct weir_settings *settings)
{
	struct weir_grant grants[WEIR_GRANTS_MAX];

	memcpy(grants, settings->grants, settings->grant_count * sizeof(*grants));
	qsort(grants, settings->grant_count, sizeof(*grants), by_grant);
	for (uint32_t i = 0; i < settings->grant_count; i++) {
		fputs(i ? " " : "", out);
		print_grant(out, &grants[i]);
	}
}

#define MEMBER(member)                                    \
	.offset = offsetof(struct weir_settings, member), \
	.size = sizeof(((struct weir_settings *)0)->member)

/* The kinds that the table's OPT rows name. */
#define SWITCH(flag) SETTING_SWITCH, .bit = (flag)
#define SWITCH_OFF(flag) SETTING_SWITCH, .bit = (flag), .inverted = true
#define CHOICE(flag, off, on) SETTING_CHOICE, .bit = (flag), .choices = { off, on, NULL }
#define NAMES(bits, taker, printer) \
	SETTING_NAMES, .bit = (bits), .take = (taker), .print = (printer)
#define LIST(set, count, taker, printer) \
	SETTING_LIST, .bit = (set), MEMBER(count), .take = (taker), .print = (printer)

#define OPT(option, kind, help) { option, kind },
#define NUM(type, field, attribute, bit, member, option, help, ...) \
	{ option, SETTING_NUMBER, bit, MEMBER(member), .number = { __VA_ARGS__ } },

/* clang-format off */
const struct setting all_settings[] = {
	{ "preset", SETTING_CHOICE, .take = take_preset },
	WEIR_SETTINGS(NUM, OPT)
	WEIR_FIXED_SETTINGS(OPT)
	{ 0 },
};
/* clang-format on */

_Static_assert(ARRAY_SIZE(all_settings) <= SETTINGS_MAX, "raise SETTINGS_MAX");

const struct setting *setting_find(const char *name)
{
	for (const struct setting *setting = all_settings; setting->name; setting++)
		if (!strcmp(setting->name, name))
			return setting;
	return NULL;
}

uint64_t setting_value(const struct setting *setting, const struct weir_settings *settings)
{
	const void *field = (const char *)settings + setting->offset;

	if (setting->size == sizeof(uint64_t))
		return *(const uint64_t *)field;
	return *(const uint32_t *)field;
}

static void set_field(const struct setting *setting, struct weir_settings *settings, uint64_t value)
{
	void *field = (char *)settings + setting->offset;

	if (setting->size == sizeof(uint64_t))
		*(uint64_t *)field = value;
	else
		*(uint32_t *)field = value;
	settings->set |= setting->bit;
}

void setting_switch(const struct setting *setting, struct desired *desired, bool on)
{
	struct weir_settings *settings = &desired->settings;
	uint32_t flag = setting->bit;

	if (setting->kind == SETTING_LIST) {
		set_field(setting, settings, 0);
		return;
	}
	on ^= setting->inverted;
	settings->flags = (settings->flags & ~flag) | (on ? flag : 0);
	settings->clear_flags = (settings->clear_flags & ~flag) | (on ? 0 : flag);
}

void setting_take(const struct setting *setting, struct desired *desired, const char *option,
		  char *text)
{
	if (setting->take)
		setting->take(desired, option, text);
	else if (setting->kind == SETTING_NUMBER)
		set_field(setting, &desired->settings, parse_value(&setting->number, option, text));
	else if (setting->kind == SETTING_CHOICE)
		setting_switch(setting, desired, parse_choice(option, text, setting->choices));
	else
		setting_switch(setting, desired, parse_yes(option, text));
}

void setting_default(const struct setting *setting, struct desired *desired)
{
	struct weir_settings *settings = &desired->settings;

	if (setting->kind == SETTING_SWITCH || setting->kind == SETTING_CHOICE)
		settings->clear_flags |= setting->bit & ~settings->flags;
	else if (setting->kind == SETTING_NUMBER && !(settings->set & setting->bit))
		set_field(setting, settings, setting->number.initial);
	else
		settings->set |= setting->bit;
}

static void print_value(FILE *out, const struct setting *setting,
			const struct weir_settings *settings)
{
	bool on = settings->flags & setting->bit;

	if (setting->print)
		setting->print(out, settings);
	else if (setting->kind == SETTING_NUMBER)
		fputs(show_value(&setting->number, setting_value(setting, settings)).text, out);
	else if (setting->kind == SETTING_SWITCH)
		fputs(on != setting->inverted ? "yes" : "no", out);
	else if (setting->choices[on])
		fputs(setting->choices[on], out);
}

char *setting_text(const struct setting *setting, const struct weir_settings *settings)
{
	char *text = NULL;
	size_t length;
	FILE *out = must(open_memstream(&text, &length));

	print_value(out, setting, settings);
	fclose(out);
	return must(text);
}

struct words setting_key(const char *name)
{
	struct words key = { "" };
	size_t length = 0;

	for (size_t i = 0; name[i] && length < sizeof(key.text) - 1; i++)
		if (name[i] != '-')
			key.text[length++] = i && name[i - 1] != '-' ? name[i] : toupper(name[i]);
	return key;
}
