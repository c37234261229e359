// SPDX-License-Identifier: GPL-2.0
/* librdkafka's settings, and clients made from them. */
#include <ctype.h>
#include <unistd.h>

#include "../common/usage.h"
#include "mirror.h"

#define SETTINGS_FILE_MAX (1 << 20)
#define PROBLEM_MAX 512
/* More than any record with its headers, so that it is the cluster which sets the limit. */
#define MESSAGE_MAX_BYTES "100000000"

/* The mirror's guarantees depend on these settings, so each may only be @value or @synonym. */
static const struct {
	const char *name, *value, *synonym;
} fixed[] = {
	{ "acks", "all", "-1" },
	{ "request.required.acks", "all", "-1" },
	{ "enable.idempotence", "true", "1" },
	{ "isolation.level", "read_committed", "read_committed" },
};

/* The mirror sets these itself. A file that other clients share may well have them. */
static const char *const overruled[] = {
	"auto.offset.reset",
	"delivery.timeout.ms",
	"enable.auto.commit",
	"enable.partition.eof",
	"group.id",
	"enable.gapless.guarantee",
	"message.timeout.ms",
	"partitioner",
	"delivery.report.only.error",
	"transactional.id",
};

static rd_kafka_conf_t *settings;
static bool has_brokers, has_size_limit;

void settings_put(rd_kafka_conf_t *conf, const char *name, const char *value)
{
	char problem[PROBLEM_MAX];

	if (rd_kafka_conf_set(conf, name, value, problem, sizeof(problem)))
		exit(fail("cannot set %s: %s", name, problem));
}

static rd_kafka_conf_t *user_settings(void)
{
	if (!settings) {
		settings = must(rd_kafka_conf_new());
		settings_put(settings, "client.id", "weir-mirror");
		settings_put(settings, "socket.keepalive.enable", "true");
		settings_put(settings, "socket.nagle.disable", "true");
		settings_put(settings, "check.crcs", "true");
	}
	return settings;
}

/* A name that does not look like a setting may be part of a password, so it is never printed. */
static bool is_safe_to_show(const char *name)
{
	return strchr(name, '.') && !name[strspn(name, "abcdefghijklmnopqrstuvwxyz._")];
}

static void apply(const char *where, const char *name, const char *value)
{
	/* librdkafka takes a topic's settings with this before them, too. */
	const char *bare = strncmp(name, "topic.", strlen("topic.")) ? name : strchr(name, '.') + 1;
	char problem[PROBLEM_MAX];
	rd_kafka_conf_res_t result;

	for (size_t i = 0; i < ARRAY_SIZE(fixed); i++)
		if (!strcmp(bare, fixed[i].name) && strcmp(value, fixed[i].value) &&
		    strcmp(value, fixed[i].synonym))
			usage_error("%s: %s must be %s, or records could be lost or repeated",
				    where, name, fixed[i].value);
	for (size_t i = 0; i < ARRAY_SIZE(overruled); i++) {
		if (!strcmp(bare, overruled[i])) {
			note("%s: %s is ignored, since the mirror decides that", where, name);
			return;
		}
	}
	result = rd_kafka_conf_set(user_settings(), name, value, problem, sizeof(problem));
	if (result == RD_KAFKA_CONF_UNKNOWN && is_safe_to_show(name))
		usage_error("%s: librdkafka has no setting %s", where, name);
	if (result == RD_KAFKA_CONF_UNKNOWN)
		usage_error("%s: librdkafka has no such setting", where);
	if (result)
		usage_error("%s: librdkafka does not take that value for %s", where, name);
	if (!strcmp(name, "bootstrap.servers") || !strcmp(name, "metadata.broker.list"))
		has_brokers = *value;
	has_size_limit |= !strcmp(name, "message.max.bytes");
}

static char *trim(char *text)
{
	size_t length = strlen(text);

	while (length && isspace((unsigned char)text[length - 1]))
		text[--length] = '\0';
	return text + strspn(text, " \t");
}

static void apply_line(const char *where, char *line)
{
	char *name = strsep(&line, "=");

	if (!line)
		usage_error("%s: expected NAME=VALUE", where);
	apply(where, trim(name), trim(line));
}

void settings_add(const char *assignment)
{
	char *copy = must(strdup(assignment));

	apply_line("-X", copy);
	free(copy);
}

void settings_add_brokers(const char *brokers)
{
	apply("--brokers", "bootstrap.servers", brokers);
}

void settings_add_file(const char *path)
{
	char *text = must(calloc(1, SETTINGS_FILE_MAX + 2)), *rest = text;
	FILE *file = fopen(path, "re");
	size_t length = file ? fread(text, 1, SETTINGS_FILE_MAX + 1, file) : 0;

	if (!file || ferror(file))
		exit(fail("cannot read %s: %s", path, strerror(errno)));
	fclose(file);
	if (length > SETTINGS_FILE_MAX || strlen(text) != length)
		usage_error("%s is not a file of settings: it is binary, or over 1 MiB", path);
	for (unsigned int number = 1; rest; number++) {
		char *line = trim(strsep(&rest, "\n"));
		char *where = format_text("%s:%u", path, number);

		/* A comment would otherwise swallow the settings that follow it. */
		if (strchr(line + strspn(line, "\r"), '\r'))
			usage_error("%s: a line ends in CR alone; save the file with %s", where,
				    "LF or CRLF line ends");
		if (*line && *line != '#')
			apply_line(where, line);
		free(where);
	}
	free(text);
}

rd_kafka_conf_t *settings_copy(void)
{
	if (!has_brokers)
		usage_error("name the brokers with -b, or with bootstrap.servers in a file");
	return must(rd_kafka_conf_dup(settings));
}

uint64_t settings_number(const char *name)
{
	char text[32] = "";
	size_t size = sizeof(text);

	rd_kafka_conf_get(user_settings(), name, text, &size);
	return strtoull(text, NULL, 10);
}

static void on_log(const rd_kafka_t *client, int level, const char *facility, const char *text)
{
	const char *after_thread = strstr(text, "]: ");

	(void)client;
	(void)level;
	/* One file serves producers and consumers, and each would warn of the other's settings. */
	if (strcmp(facility, "CONFWARN"))
		note("kafka: %s", after_thread ? after_thread + strlen("]: ") : text);
}

/* on_log() has printed the error already. Only a failed login ends the run. */
static void on_error(rd_kafka_t *client, int error, const char *reason, void *context)
{
	(void)client;
	(void)context;
	if (error == RD_KAFKA_RESP_ERR__AUTHENTICATION && !options.follow)
		exit(fail("cannot log in to Kafka: %s", reason));
}

/* OpenSSL's exit handler would free its locks under librdkafka's threads, which still run. */
static void skip_exit_handlers(int status, void *unused)
{
	(void)unused;
	if (fflush(NULL) && !status)
		status = EXIT_FAILURE;
	_exit(status);
}

static rd_kafka_t *client_open(rd_kafka_type_t type, rd_kafka_conf_t *conf)
{
	char problem[PROBLEM_MAX];
	rd_kafka_t *client;

	/* Queued, so that only the main thread prints. */
	settings_put(conf, "log.queue", "true");
	rd_kafka_conf_set_log_cb(conf, on_log);
	rd_kafka_conf_set_error_cb(conf, on_error);
	client = rd_kafka_new(type, conf, problem, sizeof(problem));
	/* The last handler runs first, and OpenSSL has set its own by now. */
	on_exit(skip_exit_handlers, NULL);
	if (!client)
		exit(fail("the settings for Kafka do not work: %s", problem));
	rd_kafka_set_log_queue(client, NULL);
	return client;
}

rd_kafka_t *client_open_producer(rd_kafka_conf_t *conf)
{
	if (!has_size_limit)
		settings_put(conf, "message.max.bytes", MESSAGE_MAX_BYTES);
	return client_open(RD_KAFKA_PRODUCER, conf);
}

rd_kafka_t *client_open_consumer(rd_kafka_conf_t *conf)
{
	settings_put(conf, "isolation.level", "read_committed");
	settings_put(conf, "enable.auto.commit", "false");
	settings_put(conf, "enable.partition.eof", "true");
	settings_put(conf, "auto.offset.reset", "error");
	return client_open(RD_KAFKA_CONSUMER, conf);
}
