// SPDX-License-Identifier: GPL-2.0
/* A weir.conf file, and so every setting. A sound topic, once printed, reads back the same. */
#include <grp.h>
#include <pwd.h>

#include "../../../tools/weir/apply/conf.h"
#include "fuzz/fuzz.h"

/* These stand in for the host's users and groups, so that a run is the same everywhere. */
static struct passwd users[] = { { .pw_name = "root" }, { .pw_name = "www-data", .pw_uid = 33 } };
static struct group groups[] = { { .gr_name = "root" }, { .gr_name = "adm", .gr_gid = 4 } };

struct passwd *getpwnam(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(users); i++)
		if (!strcmp(users[i].pw_name, name))
			return &users[i];
	return NULL;
}

struct passwd *getpwuid(uid_t uid)
{
	for (size_t i = 0; i < ARRAY_SIZE(users); i++)
		if (users[i].pw_uid == uid)
			return &users[i];
	return NULL;
}

struct group *getgrnam(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(groups); i++)
		if (!strcmp(groups[i].gr_name, name))
			return &groups[i];
	return NULL;
}

struct group *getgrgid(gid_t gid)
{
	for (size_t i = 0; i < ARRAY_SIZE(groups); i++)
		if (groups[i].gr_gid == gid)
			return &groups[i];
	return NULL;
}

static void read_conf(struct conf *conf, const void *bytes, size_t size)
{
	const char *path = scratch_file(bytes, size);

	capture_begin();
	conf_init(conf);
	conf_read(conf, path);
	conf_finish(conf);
	capture_end();
}

static void print_topic(const struct conf_topic *topic)
{
	printf("[Topic %s]\n", topic->section.name);
	for (const struct setting *setting = all_settings; setting->name; setting++) {
		char *text = setting_text(setting, &topic->desired.settings), *rest = text, *item;

		/* A whole list may be too long for one line. */
		while ((item = strsep(&rest, " ")))
			if (*item)
				printf("%s=%s\n", setting_key(setting->name).text, item);
		free(text);
	}
}

/* The caller frees it. */
static char *sound_topics(const struct conf *conf)
{
	capture_begin();
	for (size_t i = 0; i < conf->topic_count; i++)
		if (!conf->topics[i]->section.faulty)
			print_topic(conf->topics[i]);
	return must(strdup((const char *)capture_end().at));
}

static void check_round_trip(const struct conf *conf)
{
	char *printed = sound_topics(conf), *reprinted;
	struct conf again;

	read_conf(&again, printed, strlen(printed));
	reprinted = sound_topics(&again);
	if (strcmp(printed, reprinted) != 0)
		FAIL("%s: %s", json_dumps(again.mistakes, 0), printed);
	conf_free(&again);
	free(reprinted);
	free(printed);
}

static void check_mistakes(const json_t *mistakes, const uint8_t *data, size_t size)
{
	json_int_t lines = 1;

	for (size_t i = 0; i < size; i++)
		lines += data[i] == '\n';
	for (size_t i = 0; i < json_array_size(mistakes); i++)
		CHECK(json_integer_value(json_object_get(json_array_get(mistakes, i), "line")) <=
		      lines);
}

bool fuzz_one(const uint8_t *data, size_t size)
{
	struct conf conf;
	bool accepted;

	read_conf(&conf, data, size);
	check_mistakes(conf.mistakes, data, size);
	if (conf.topic_count)
		check_round_trip(&conf);
	accepted = conf.topic_count && !json_array_size(conf.mistakes);
	conf_free(&conf);
	return accepted;
}
