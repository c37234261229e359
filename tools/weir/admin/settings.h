/* SPDX-License-Identifier: GPL-2.0 */
/* A topic's settings as they are typed: options of create and alter, and keys for apply. */
#ifndef WEIR_ADMIN_SETTINGS_H
#define WEIR_ADMIN_SETTINGS_H

#include <weir/settings.h>

#include "status.h"

/* Enough for a row for each WEIR_SET_* bit that is still free. */
#define SETTINGS_MAX 48

/* The table's lines of --help, each as one string literal. */
#define NUM_HELP(type, field, attribute, bit, member, option, help, ...) help
#define OPT_HELP(option, kind, help) help
#define SETTINGS_HELP WEIR_SETTINGS(NUM_HELP, OPT_HELP)
#define FIXED_SETTINGS_HELP WEIR_FIXED_SETTINGS(OPT_HELP)

struct group_list {
	struct weir_hold groups[WEIR_HOLDS_MAX];
	char names[WEIR_HOLDS_MAX][WEIR_NAME_MAX + 1];
};

/*
 * The settings that a user asks for, with room for their lists. It points into itself, so it must
 * not move.
 */
struct desired {
	struct weir_settings settings;
	const char *preset;
	struct group_list holds;
	struct group_list followers;
	struct weir_grant grants[WEIR_GRANTS_MAX];
	bool at_end_unnamed; /* so desired_add_defaults() chose it */
};

enum setting_kind {
	SETTING_NUMBER, /* a field of struct weir_settings */
	SETTING_SWITCH, /* a flag: --NAME and --no-NAME, or yes and no */
	SETTING_CHOICE, /* a flag, with a word for off and a word for on */
	SETTING_NAMES, /* taken as typed, in its letter case */
	SETTING_LIST, /* likewise, and each use adds to it; --no-NAME empties it */
};

struct setting {
	const char *name;
	enum setting_kind kind;
	/* WEIR_SET_*, or for a switch or a choice WEIR_TOPIC_*. */
	uint32_t bit;
	/* A number's field, or a list's count. */
	size_t offset;
	size_t size;
	/* A number's unit, default, range, JSON key and label. */
	struct weir_number number;
	/* A switch that is on by default has a flag that turns it off. */
	bool inverted;
	/* A choice's word for off, its word for on, and NULL. */
	const char *choices[3];
	void (*take)(struct desired *desired, const char *option, char *text);
	void (*print)(FILE *out, const struct weir_settings *settings);
};

/* Ends with an empty row. */
extern const struct setting all_settings[];
/* By its option's name, or NULL. */
const struct setting *setting_find(const char *name);

void desired_init(struct desired *desired);
void desired_copy(struct desired *desired, const struct topic *topic);
/* False if the list is full. */
bool desired_add_hold(struct desired *desired, const char *group, uint32_t uid);
bool desired_add_follower(struct desired *desired, const char *group, uint32_t uid);
/* Apply the preset to the settings that were not given, unless the given ones rule that out. */
void desired_add_preset(struct desired *desired);
/* Give each setting that is still unset the value that a new topic would get. */
void desired_add_defaults(struct desired *desired);
/* After that, for a topic that exists: its readers rely on --at-end, so it changes only if named. */
void desired_keep_unnamed(struct desired *desired, const struct topic *topic);
/* Check complete settings by the module's own rules. False leaves the reason in @why. */
bool desired_is_valid(const struct desired *desired, char *why, size_t size);

/* A bad value is a usage_error() that names @option. @text may be changed. */
void setting_take(const struct setting *setting, struct desired *desired, const char *option,
		  char *text);
/* Turns a switch on or off; empties a list. */
void setting_switch(const struct setting *setting, struct desired *desired, bool on);
/* Give the setting its default, unless it is set already. */
void setting_default(const struct setting *setting, struct desired *desired);
/* Of a SETTING_NUMBER. */
uint64_t setting_value(const struct setting *setting, const struct weir_settings *settings);
/* As it would be typed, and equal for equal values. The caller frees it. */
char *setting_text(const struct setting *setting, const struct weir_settings *settings);
/* max-record gives MaxRecord. */
struct words setting_key(const char *name);

#endif /* WEIR_ADMIN_SETTINGS_H */
