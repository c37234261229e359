// SPDX-License-Identifier: GPL-2.0
/* What the sections and keys of weir.conf(5) mean. */
#include <ctype.h>
#include <dirent.h>
#include <fnmatch.h>
#include <stdarg.h>

#include <weir/format.h>

#include "../../common/explain.h"
#include "../../common/group.h"
#include "../../common/parse.h"
#include "../../common/usage.h"
#include "conf.h"

#define MISTAKES_MAX 100
#define SECTIONS_MAX 16384
#define SEPARATORS " \t,"
#define HEADINGS "[Topic NAME], [Group NAME] or [Quota USER]"

enum {
	KEY_TOPICS,
	KEY_USER,
	KEY_START,
	KEY_HOLD
};

static const char *const group_keys[] = { "topics", "user", "start", "hold", NULL };

struct reader {
	struct conf *conf;
	/* The open section is one of these, or none if its heading was a mistake. */
	struct conf_topic *topic;
	struct conf_group *group;
	struct conf_quota *quota;
	bool after_heading;
	/* The key being taken. */
	struct location location;
	int row;
	char *value;
};

void conf_mistake(struct conf *conf, struct section *section, struct location location,
		  const char *format, ...)
{
	va_list arguments;
	char *message;

	if (section)
		section->faulty = true;
	if (json_array_size(conf->mistakes) == MISTAKES_MAX)
		return;
	va_start(arguments, format);
	message = vformat_text(format, arguments);
	va_end(arguments);
	if (location.line)
		note("%s:%u: %s", location.file, location.line, message);
	else
		note("%s: %s", location.file, message);
	json_push(conf->mistakes,
		  json_pack("{sosIso}", "file", json_bytes(location.file, strlen(location.file)),
			    "line", (json_int_t)location.line, "message",
			    json_bytes(message, strlen(message))));
	if (json_array_size(conf->mistakes) == MISTAKES_MAX)
		note("that makes %d mistakes; any more go unnamed", MISTAKES_MAX);
	free(message);
}

static struct section *open_section(const struct reader *reader)
{
	if (reader->topic)
		return &reader->topic->section;
	if (reader->quota)
		return &reader->quota->section;
	return reader->group ? &reader->group->section : NULL;
}

static void on_mistake(void *context, struct location location, const char *message)
{
	struct reader *reader = context;

	conf_mistake(reader->conf, open_section(reader), location, "%s", message);
}

struct conf_topic *conf_find_topic(const struct conf *conf, const char *name)
{
	for (size_t i = 0; i < conf->topic_count; i++)
		if (!strcmp(conf->topics[i]->section.name, name))
			return conf->topics[i];
	return NULL;
}

char *conf_suggest_topic(const struct conf *conf, const char *typed)
{
	const char *likely = NULL;
	size_t best = 0;

	for (size_t i = 0; i < conf->topic_count; i++)
		if (is_closer(typed, conf->topics[i]->section.name, &best))
			likely = conf->topics[i]->section.name;
	return likely ? format_text("; did you mean '%s'?", likely) : must(strdup(""));
}

static void open_topic(struct reader *reader, const char *name, struct location location)
{
	struct section section = { .name = must(strdup(name)), .location = location };
	struct conf *conf = reader->conf;
	const struct conf_topic *first = conf_find_topic(conf, section.name);

	if (first)
		conf_mistake(conf, &section, section.location,
			     "topic '%s' is already set out at %s:%u", section.name,
			     first->section.location.file, first->section.location.line);
	reader->topic = must(malloc(sizeof(*reader->topic)));
	reader->topic->section = section;
	desired_init(&reader->topic->desired);
	*APPEND(conf->topics, conf->topic_count) = reader->topic;
}

static void open_group(struct reader *reader, const char *name, struct location location)
{
	struct section section = { .name = must(strdup(name)), .location = location };

	reader->group = must(malloc(sizeof(*reader->group)));
	*reader->group = (struct conf_group){ .section = section, .uid = WEIR_TOPIC_OWNER };
	*APPEND(reader->conf->groups, reader->conf->group_count) = reader->group;
}

struct conf_quota *conf_find_quota(const struct conf *conf, uint32_t uid)
{
	for (size_t i = 0; i < conf->quota_count; i++)
		if (conf->quotas[i]->uid == uid)
			return conf->quotas[i];
	return NULL;
}

static void take_quota_user(void *context)
{
	struct conf_quota *quota = context;

	quota->uid = parse_quota_user("[Quota USER]", quota->section.name);
}

static void open_quota(struct reader *reader, const char *user, struct location location)
{
	struct conf_quota *quota = must(calloc(1, sizeof(*quota)));
	struct conf *conf = reader->conf;
	const struct conf_quota *first;
	char *message;

	quota->section = (struct section){ .name = must(strdup(user)), .location = location };
	desired_quota_init(&quota->desired);
	message = catch_usage_error(take_quota_user, quota);
	first = conf_find_quota(conf, quota->uid);
	if (message)
		conf_mistake(conf, &quota->section, location, "%s", message);
	else if (first)
		conf_mistake(conf, &quota->section, location,
			     "the quota of '%s' is already set out at %s:%u", user,
			     first->section.location.file, first->section.location.line);
	free(message);
	*APPEND(conf->quotas, conf->quota_count) = reader->quota = quota;
}

/* A user's name has rules of its own. @rest is what follows it in the heading. */
static void on_quota_heading(struct reader *reader, struct location location, const char *user,
			     char *rest)
{
	if (!user || strtok_r(NULL, " \t", &rest))
		conf_mistake(reader->conf, NULL, location, "[Quota USER] needs one name or uid");
	else if (reader->conf->quota_count == SECTIONS_MAX)
		conf_mistake(reader->conf, NULL, location, "there are over %d such sections",
			     SECTIONS_MAX);
	else
		open_quota(reader, user, location);
}

static const char *suggest_kind(const char *kind)
{
	size_t best = 0;

	if (is_closer(kind, "topic", &best))
		return "did you mean [Topic NAME]?";
	if (is_closer(kind, "group", &best))
		return "did you mean [Group NAME]?";
	if (is_closer(kind, "quota", &best))
		return "did you mean [Quota USER]?";
	return "a heading is " HEADINGS;
}

static void on_section(void *context, struct location location, char *heading)
{
	struct reader *reader = context;
	struct conf *conf = reader->conf;
	const char *kind, *name;
	bool is_topic;
	char *rest;

	*reader = (struct reader){ .conf = conf, .after_heading = true };
	if (!heading)
		return;
	kind = strtok_r(heading, " \t", &rest) ?: "";
	name = *kind ? strtok_r(NULL, " \t", &rest) : NULL;
	is_topic = !strcasecmp(kind, "topic");
	if (!strcasecmp(kind, "quota"))
		on_quota_heading(reader, location, name, rest);
	else if (!is_topic && strcasecmp(kind, "group") != 0)
		conf_mistake(conf, NULL, location, "unknown section '%.64s'; %s", kind,
			     suggest_kind(kind));
	else if (!name || strtok_r(NULL, " \t", &rest) || !weir_name_valid(name, WEIR_NAME_MAX + 1))
		conf_mistake(conf, NULL, location, "[%s NAME] needs one name, of 1 to %u %s", kind,
			     WEIR_NAME_MAX, "letters, digits, dots, underscores and hyphens");
	else if ((is_topic ? conf->topic_count : conf->group_count) == SECTIONS_MAX)
		conf_mistake(conf, NULL, location, "there are over %d such sections", SECTIONS_MAX);
	else
		(is_topic ? open_topic : open_group)(reader, name, location);
}

/* NULL past the last. */
static const char *key_name(const struct reader *reader, int row)
{
	if (reader->quota)
		return quota_keys[row];
	return reader->topic ? all_settings[row].name : group_keys[row];
}

static const char *section_kind(const struct reader *reader)
{
	if (reader->quota)
		return "quota";
	return reader->topic ? "topic" : "group";
}

/* Returns its row, or -1. */
static int find_key(const struct reader *reader, const char *typed)
{
	struct words likely = { "" };
	size_t best = 0;

	for (int row = 0; key_name(reader, row); row++) {
		struct words key = setting_key(key_name(reader, row));

		if (is_same_key(typed, key_name(reader, row)))
			return row;
		if (is_closer(typed, key.text, &best))
			likely = key;
	}
	if (best)
		conf_mistake(reader->conf, open_section(reader), reader->location,
			     "unknown key %s=; did you mean %s=?", typed, likely.text);
	else
		conf_mistake(reader->conf, open_section(reader), reader->location,
			     "a %s has no key %s=; weir.conf(5) lists them", section_kind(reader),
			     typed);
	return -1;
}

/*
 * Lowers the letters and drops the spaces, but for what would change the meaning:
 * a space between digits, and the M of 1M, which systemd reads as a month.
 */
static char *fold(char *value)
{
	char *to = value;

	for (const char *from = value; *from; from++) {
		bool after_digit = to > value && isdigit((unsigned char)to[-1]);

		if (*from == 'M' && after_digit && tolower((unsigned char)from[1]) != 's')
			*to++ = *from;
		else if (!isblank((unsigned char)*from))
			*to++ = tolower((unsigned char)*from);
		else if (after_digit && isdigit((unsigned char)from[1]))
			*to++ = *from;
	}
	*to = '\0';
	return value;
}

static void take_topic_key(void *context)
{
	struct reader *reader = context;
	const struct setting *setting = &all_settings[reader->row];
	struct words key = format_words("%s=", setting_key(setting->name).text);
	struct desired *desired = &reader->topic->desired;
	char *rest = reader->value, *item;

	if (setting->kind != SETTING_LIST)
		setting_take(setting, desired, key.text,
			     setting->kind == SETTING_NAMES ? rest : fold(rest));
	else if (!*rest)
		setting_switch(setting, desired, false);
	else
		while ((item = strsep(&rest, SEPARATORS)))
			if (*item)
				setting_take(setting, desired, key.text, item);
}

static void take_topics(struct reader *reader)
{
	struct conf_group *group = reader->group;
	char *rest = reader->value, *name;

	while (!*rest && group->count)
		free(group->subscriptions[--group->count].topic);
	while ((name = strsep(&rest, SEPARATORS))) {
		if (!*name)
			continue;
		if (!weir_name_valid(name, WEIR_NAME_MAX + 1))
			usage_error("Topics= takes the names of topics, not '%s'", name);
		if (group->count == SECTIONS_MAX)
			usage_error("Topics= names over %d topics", SECTIONS_MAX);
		*APPEND(group->subscriptions, group->count) =
			(struct subscription){ must(strdup(name)), reader->location };
	}
}

static void take_group_key(void *context)
{
	static const char *const starts[] = { "earliest", "latest", NULL };
	struct reader *reader = context;
	struct conf_group *group = reader->group;

	if (reader->row == KEY_TOPICS)
		take_topics(reader);
	else if (reader->row == KEY_USER)
		group->uid = parse_user("User=", reader->value);
	else if (reader->row == KEY_START)
		group->start = starts[parse_choice("Start=", fold(reader->value), starts)];
	else
		group->hold = parse_yes("Hold=", fold(reader->value));
}

static void take_quota_key(void *context)
{
	struct reader *reader = context;
	struct words key = format_words("%s=", setting_key(quota_keys[reader->row]).text);

	quota_take(&reader->quota->desired, reader->row, key.text,
		   reader->row == QUOTA_PREFIX ? reader->value : fold(reader->value));
}

static bool is_list(const struct reader *reader)
{
	if (reader->topic)
		return all_settings[reader->row].kind == SETTING_LIST;
	return reader->group && reader->row == KEY_TOPICS;
}

static void on_key(void *context, struct location location, const char *key, char *value)
{
	struct reader *reader = context;
	struct section *section = open_section(reader);
	char *message;

	if (!reader->after_heading)
		conf_mistake(reader->conf, NULL, location, "%s= comes before any %s", key,
			     HEADINGS);
	if (!section)
		return;
	reader->location = location;
	reader->value = value;
	reader->row = find_key(reader, key);
	if (reader->row < 0)
		return;
	if (section->lines[reader->row] && !is_list(reader)) {
		conf_mistake(reader->conf, section, location, "%s= is already set on line %u", key,
			     section->lines[reader->row]);
		return;
	}
	section->lines[reader->row] = location.line;
	if (reader->quota)
		message = catch_usage_error(take_quota_key, reader);
	else
		message = catch_usage_error(reader->topic ? take_topic_key : take_group_key,
					    reader);
	if (message)
		on_mistake(reader, location, message);
	free(message);
}

/* Takes over @path. */
static void read_file(struct conf *conf, char *path)
{
	static const struct ini_listener listener = { on_section, on_key, on_mistake,
						      "[Topic NAME]" };
	struct reader reader = { .conf = conf };

	*APPEND(conf->files, conf->file_count) = path;
	ini_file_read(path, &listener, &reader);
}

static int is_conf(const struct dirent *entry)
{
	return !fnmatch("*.conf", entry->d_name, FNM_PERIOD);
}

void conf_read(struct conf *conf, const char *path)
{
	struct dirent **entries;
	int count = scandir(path, &entries, is_conf, alphasort);

	if (count < 0) {
		read_file(conf, must(strdup(path)));
		return;
	}
	if (!count)
		note("%s has no file whose name ends in .conf", path);
	for (int i = 0; i < count; i++) {
		read_file(conf,
			  format_text("%s%s%s", path, strrchr(path, '\0')[-1] == '/' ? "" : "/",
				      entries[i]->d_name));
		free(entries[i]);
	}
	free(entries);
}

uint32_t conf_group_uid(const struct conf_group *group, const struct weir_settings *topic)
{
	return group->uid == WEIR_TOPIC_OWNER ? topic->uid : group->uid;
}

static void add_hold(struct conf *conf, struct conf_group *group, const struct subscription *to)
{
	struct conf_topic *topic = conf_find_topic(conf, to->topic);
	char *hint;

	if (!topic) {
		hint = conf_suggest_topic(conf, to->topic);
		conf_mistake(conf, &group->section, to->location,
			     "Hold=yes needs a section [Topic %s] in these files%s", to->topic,
			     hint);
		free(hint);
	} else if (!desired_add_hold(&topic->desired, group->section.name,
				     conf_group_uid(group, &topic->desired.settings))) {
		conf_mistake(conf, &group->section, to->location, "over %u groups would hold '%s'",
			     WEIR_HOLDS_MAX, to->topic);
	}
}

static void finish_group(struct conf *conf, size_t index)
{
	struct conf_group *group = conf->groups[index];
	struct section *section = &group->section;

	for (size_t i = 0; i < index && !section->faulty; i++) {
		const struct section *first = &conf->groups[i]->section;

		if (conf->groups[i]->uid == group->uid && !strcmp(first->name, section->name))
			conf_mistake(conf, section, section->location,
				     "group '%s' is already set out at %s:%u", section->name,
				     first->location.file, first->location.line);
	}
	if (section->faulty)
		return;
	if (!group->count)
		conf_mistake(conf, section, section->location,
			     "group '%s' needs Topics=", section->name);
	for (size_t i = 0; group->hold && i < group->count; i++)
		add_hold(conf, group, &group->subscriptions[i]);
}

static void finish_quota(struct conf *conf, struct conf_quota *quota)
{
	struct weir_quota_settings *settings = &quota->desired.settings;

	if (!quota->section.faulty && !(settings->set & WEIR_QUOTA_SET_BUDGET))
		conf_mistake(conf, &quota->section, quota->section.location,
			     "the quota of '%s' needs Size=", quota->section.name);
	settings->set |= WEIR_QUOTA_SET_PREFIX | WEIR_QUOTA_SET_TOPICS | WEIR_QUOTA_SET_PARTITIONS |
			 WEIR_QUOTA_SET_CREATIONS;
}

/* As weir_permit_defaults() does in the module. */
static void add_user_defaults(struct weir_settings *settings)
{
	if (!(settings->set & (WEIR_SET_GID | WEIR_SET_MODE))) {
		settings->mode = 0600;
		settings->set |= WEIR_SET_MODE;
	}
	if (!(settings->set & WEIR_SET_UID))
		settings->uid = geteuid();
	if (!(settings->set & WEIR_SET_GID))
		settings->gid = getegid();
	settings->set |= WEIR_SET_UID | WEIR_SET_GID;
}

void conf_finish(struct conf *conf)
{
	for (size_t i = 0; i < conf->topic_count; i++) {
		struct conf_topic *topic = conf->topics[i];
		char why[256];

		desired_add_preset(&topic->desired);
		if (conf->for_user)
			add_user_defaults(&topic->desired.settings);
		desired_add_defaults(&topic->desired);
		if (!topic->section.faulty && !desired_is_valid(&topic->desired, why, sizeof(why)))
			conf_mistake(conf, &topic->section, topic->section.location,
				     "topic '%s': %s", topic->section.name, why);
	}
	for (size_t i = 0; i < conf->group_count; i++)
		finish_group(conf, i);
	for (size_t i = 0; i < conf->quota_count; i++)
		finish_quota(conf, conf->quotas[i]);
}

void conf_init(struct conf *conf)
{
	*conf = (struct conf){ .mistakes = must(json_array()) };
}

void conf_free(struct conf *conf)
{
	for (size_t i = 0; i < conf->topic_count; i++) {
		free(conf->topics[i]->section.name);
		free(conf->topics[i]);
	}
	for (size_t i = 0; i < conf->group_count; i++) {
		struct conf_group *group = conf->groups[i];

		for (size_t j = 0; j < group->count; j++)
			free(group->subscriptions[j].topic);
		free(group->subscriptions);
		free(group->section.name);
		free(group);
	}
	for (size_t i = 0; i < conf->quota_count; i++) {
		free(conf->quotas[i]->section.name);
		free(conf->quotas[i]);
	}
	for (size_t i = 0; i < conf->file_count; i++)
		free(conf->files[i]);
	free(conf->topics);
	free(conf->groups);
	free(conf->quotas);
	free(conf->files);
	json_decref(conf->mistakes);
}
