// SPDX-License-Identifier: MIT
/* The settings' values, and the sections and keys of the file. */
#include <ctype.h>
#include <netdb.h>

#include <weir/settings.h>

#include "../../common/explain.h"
#include "../../common/group.h"
#include "../../common/ini_file.h"
#include "../../common/parse.h"
#include "../../common/text.h"
#include "../../common/usage.h"
#include "../base/config.h"
#include "settings.h"

#define SEPARATORS " \t,"
#define HOST_NAME_LENGTH_MAX 253
#define HOST_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_:"

struct settings settings;

static void add_listen(const union address *address, const char *name, bool companion)
{
	for (size_t i = 0; i < settings.listen_count; i++)
		if (address_port(address) && address_equal(address, &settings.listen[i].address))
			return;
	*APPEND(settings.listen, settings.listen_count) = (struct listen_setting){
		.address = *address,
		.name = name ? must(strdup(name)) : NULL,
		.companion = companion,
	};
}

/* A client's resolver may give either address, whatever this host's says. */
static void add_localhost(uint16_t port)
{
	union address v4 = { .v4 = { AF_INET, htons(port), { htonl(INADDR_LOOPBACK) }, { 0 } } };
	union address v6 = { .v6 = { AF_INET6, htons(port), 0, IN6ADDR_LOOPBACK_INIT, 0 } };

	add_listen(&v4, NULL, false);
	add_listen(&v6, NULL, true);
}

static int add_resolved(const char *host, uint16_t port, int flags)
{
	struct addrinfo hints = { .ai_flags = flags, .ai_socktype = SOCK_STREAM }, *found;
	int error = getaddrinfo(host, NULL, &hints, &found);

	if (error)
		return error;
	for (const struct addrinfo *each = found; each; each = each->ai_next) {
		union address address = { 0 };

		memcpy(&address, each->ai_addr, each->ai_addrlen);
		address_set_port(&address, port);
		add_listen(&address, flags & AI_NUMERICHOST ? NULL : host, false);
	}
	freeaddrinfo(found);
	return 0;
}

static void take_listen(const char *shown, const char *value)
{
	uint16_t port;
	char *host = parse_host_and_port(shown, value, 0, &port);
	int error = 0;

	if (!strcasecmp(host, "localhost"))
		add_localhost(port);
	else if (add_resolved(host, port, AI_NUMERICHOST))
		error = add_resolved(host, port, 0);
	free(host);
	if (error)
		usage_error("%s: cannot find the address of '%s': %s", shown, value,
			    gai_strerror(error));
}

static void take_advertise(const char *shown, const char *value)
{
	char *host = parse_host_and_port(shown, value, 1, &settings.advertised_port);

	free(settings.advertised_host);
	settings.advertised_host = host;
	if (strlen(host) > HOST_NAME_LENGTH_MAX || host[strspn(host, HOST_CHARACTERS)])
		usage_error("%s: '%s' is neither a host's name nor an address", shown, host);
	if (!strcmp(host, "0.0.0.0") || !strcmp(host, "::"))
		usage_error("%s takes an address that clients can connect to, not %s", shown, host);
}

static void take_allow(const char *shown, const char *value)
{
	uid_t uid = parse_user(shown, value);

	*APPEND(settings.allowed, settings.allowed_count) = uid;
}

static void take_partitions(const char *shown, const char *value)
{
	config.partitions = parse_number(shown, value, 1, WEIR_PARTITIONS_MAX);
}

static void take_topic_size(const char *shown, const char *value)
{
	config.topic_size = parse_size(shown, value, INT64_MAX);
	if (config.topic_size < WEIR_BUDGET_MIN)
		usage_error("%s %s is too small: the least is %s", shown, value,
			    size_words(WEIR_BUDGET_MIN).text);
}

static void take_offsets_retention(const char *shown, const char *value)
{
	config.offsets_retention_ms = parse_duration(shown, value, INT64_MAX / NS_PER_MS);
	if (!config.offsets_retention_ms)
		usage_error("%s cannot be 0", shown);
}

static void fold_case(char *text)
{
	for (; *text; text++)
		*text = tolower((unsigned char)*text);
}

static void take_auto_create(const char *shown, const char *value)
{
	struct words answer = format_words("%s", value);

	fold_case(answer.text);
	config.auto_create = parse_yes(shown, answer.text);
}

static void take_anonymous(const char *shown, const char *value)
{
	auth_settings_set_anonymous(&settings.auth, shown, value);
}

static void take_authenticator_user(const char *shown, const char *value)
{
	settings.authenticator_user = parse_user(shown, value);
	if (!settings.authenticator_user)
		usage_error("%s cannot be root, since that process reads strangers' bytes", shown);
}

static const struct setting {
	const char *name;
	const char *key;
	void (*take)(const char *shown, const char *value);
	bool is_list;
} all_settings[] = {
	{ "listen", "Listen=", take_listen, true },
	{ "advertise", "Advertise=", take_advertise, false },
	{ "allow", "Allow=", take_allow, true },
	{ "partitions", "Partitions=", take_partitions, false },
	{ "topic-size", "TopicSize=", take_topic_size, false },
	{ "auto-create", "AutoCreate=", take_auto_create, false },
	{ "offsets-retention", "OffsetsRetention=", take_offsets_retention, false },
	{ "anonymous", "Anonymous=", take_anonymous, false },
	{ "authenticator-user", "AuthenticatorUser=", take_authenticator_user, false },
};

static const struct setting *find_setting(const char *typed)
{
	const char *likely = NULL;
	size_t best = 0;

	for (size_t i = 0; i < ARRAY_SIZE(all_settings); i++) {
		if (is_same_key(typed, all_settings[i].name))
			return &all_settings[i];
		if (is_closer(typed, all_settings[i].name, &best))
			likely = all_settings[i].key;
	}
	if (likely)
		usage_error("unknown key %s=; did you mean %s?", typed, likely);
	usage_error("[Serve] has no key %s=; weir-serve(1) lists them", typed);
}

static void take_value(const struct setting *setting, const char *shown, const char *value)
{
	char *rest, *item;

	if (!setting->is_list) {
		setting->take(shown, value);
		return;
	}
	/* Elsewhere this empties a list, so ignoring it could leave a user allowed. */
	if (!value[strspn(value, SEPARATORS)])
		usage_error("%s needs a value", shown);
	rest = strdupa(value);
	while ((item = strsep(&rest, SEPARATORS)))
		if (*item)
			setting->take(shown, item);
}

void settings_set(const char *name, const char *shown, const char *value)
{
	take_value(find_setting(name), shown, value);
}

/* All but the first are the authenticator's. */
static const char *const sections[] = { "serve", "tls", "sasl", "sasl-users", "certificate-users" };

struct reader {
	/* NULL below a heading that is wrong. */
	const char *section;
	struct location location;
	const char *key;
	char *value;
	unsigned int lines[ARRAY_SIZE(all_settings)];
	bool failed;
};

static void on_mistake(void *context, struct location location, const char *message)
{
	struct reader *reader = context;

	if (location.line)
		note("%s:%u: %s", location.file, location.line, message);
	else
		note("%s: %s", location.file, message);
	reader->failed = true;
}

static void on_section(void *context, struct location location, char *heading)
{
	struct reader *reader = context;
	char *message;

	reader->section = NULL;
	if (!heading)
		return;
	for (size_t i = 0; i < ARRAY_SIZE(sections); i++)
		if (is_same_key(heading, sections[i]))
			reader->section = sections[i];
	if (reader->section)
		return;
	message = format_text("unknown section [%s]; there are %s", heading,
			      "[Serve], [TLS], [SASL], [SASL-Users] and [Certificate-Users]");
	on_mistake(reader, location, message);
	free(message);
}

static void take_key(void *context)
{
	struct reader *reader = context;
	const struct setting *setting;
	unsigned int *line;

	if (reader->section != sections[0]) {
		auth_settings_set(&settings.auth, reader->section, reader->key, reader->value);
		return;
	}
	setting = find_setting(reader->key);
	line = &reader->lines[setting - all_settings];
	if (*line && !setting->is_list)
		usage_error("%s is already set on line %u", setting->key, *line);
	*line = reader->location.line;
	take_value(setting, setting->key, reader->value);
}

static void on_key(void *context, struct location location, const char *key, char *value)
{
	struct reader *reader = context;
	char *message;

	if (!reader->section)
		return;
	reader->location = location;
	reader->key = key;
	reader->value = value;
	message = catch_usage_error(take_key, reader);
	if (message)
		on_mistake(reader, location, message);
	free(message);
}

void settings_read_file(const char *path)
{
	static const struct ini_listener listener = { on_section, on_key, on_mistake, "[Serve]" };
	struct reader reader = { .section = sections[0] };

	ini_file_read(path, &listener, &reader);
	if (reader.failed)
		exit(EXIT_USAGE);
}
