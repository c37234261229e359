// SPDX-License-Identifier: GPL-2.0
/* weir events */
#include <fnmatch.h>

#include "../../common/explain.h"
#include "../../common/parse.h"
#include "../../common/signals.h"
#include "../cli/json.h"
#include "commands.h"

static bool has_offset(const struct weir_event *event)
{
	return event->partition != WEIR_ALL_PARTITIONS || event->offset;
}

/* A rebalance shows its count even at 0, which means that the last member left. */
static bool has_count(const struct weir_event *event)
{
	return event->count || event->type == WEIR_EVENT_REBALANCED;
}

static void print_line(const struct weir_event *event)
{
	printf("%s %s", time_words(event->time).text, weir_event_name(event->type));
	if (event->topic) {
		putchar(' ');
		print_bytes(event->topic, strlen(event->topic));
	}
	if (event->group)
		printf(" group=%s uid=%u", event->group, event->uid);
	if (event->partition != WEIR_ALL_PARTITIONS)
		printf(" partition=%u", event->partition);
	if (has_offset(event))
		printf(" offset=%" PRIu64, event->offset);
	if (has_count(event))
		printf(" count=%" PRIu64, event->count);
	if (event->pid)
		printf(" pid=%u", event->pid);
	if (event->error)
		printf(" error=\"%s\"", strerror((int)event->error));
	putchar('\n');
}

static void print_object(const struct weir_event *event)
{
	json_t *object = must(json_object());

	json_put(object, "timestamp", json_string(time_words(event->time).text));
	json_put(object, "type", json_string(weir_event_name(event->type)));
	json_put(object, "topic", json_bytes(event->topic, strlen(event->topic ?: "")));
	if (event->group) {
		json_put(object, "group", json_string(event->group));
		json_put_number(object, "uid", event->uid);
	}
	if (event->partition != WEIR_ALL_PARTITIONS)
		json_put_number(object, "partition", event->partition);
	if (has_offset(event))
		json_put_number(object, "offset", event->offset);
	if (has_count(event))
		json_put_number(object, "count", event->count);
	if (event->pid)
		json_put_number(object, "pid", event->pid);
	if (event->error)
		json_put(object, "error", json_string(strerror((int)event->error)));
	print_json(object);
}

/* Events of the store or of a group name no topic, and pass every pattern. */
static bool is_wanted(const struct weir_event *event, char **patterns)
{
	if (!*patterns || !event->topic)
		return true;
	for (; *patterns; patterns++)
		if (!fnmatch(*patterns, event->topic, 0))
			return true;
	return false;
}

static int print_events(struct weir_admin *admin, char **patterns, uint64_t left, bool json)
{
	int fd = weir_admin_subscribe(admin);

	if (fd < 0)
		return explain_admin(admin, NULL, fd, "watch events");
	while (left && !stop_signal()) {
		const struct weir_event *event;
		int error = weir_admin_next_event(admin, 0, &event);

		if (error == -EAGAIN) {
			if (!wait_for_input(fd, -1))
				break;
		} else if (error == -ENOBUFS) {
			note("some events were missed: they came faster than they were read");
		} else if (error) {
			return explain_admin(admin, NULL, error, "watch events");
		} else if (is_wanted(event, patterns)) {
			(json ? print_object : print_line)(event);
			left--;
		}
	}
	return EXIT_SUCCESS;
}

static int run_events(int argc, char **argv)
{
	static const struct option options[] = {
		{ "count", required_argument, NULL, 'c' },
		{ 0 },
	};
	uint64_t count = UINT64_MAX;
	struct weir_admin *admin;
	int option, status;
	bool json = false;

	while ((option = next_option(argc, argv, "c:", options)) != -1) {
		if (option == 'c')
			count = parse_number("-c", optarg, 0, INT64_MAX);
		else
			json = true;
	}
	catch_stop_signals();
	admin = connect_admin();
	status = print_events(admin, argv + optind, count, json);
	weir_admin_close(admin);
	return status;
}

const struct command events_command = {
	.name = "events",
	.operands = "[TOPIC...]",
	.summary = "Print changes, rebalances, losses and fenced writers as they happen",
	.help = "A TOPIC may be a glob. With none, every topic's events are shown.\n\n"
		"  -c, --count N   stop after N events\n"
		"  --json          print an object a line\n",
	.run = run_events,
};
