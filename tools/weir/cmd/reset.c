// SPDX-License-Identifier: GPL-2.0
/* weir reset */
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/param.h>

#include "../../common/explain.h"
#include "../../common/group.h"
#include "../../common/parse.h"
#include "../../common/system.h"
#include "../cli/json.h"
#include "commands.h"

struct reset {
	const char *group;
	const char *topic;
	const char *to;
	uint32_t uid;
	uint32_t partition;
	uint32_t whence;
	uint64_t value;
	bool discard;
	bool json;
};

/* What the kernel reports of the group, and of the others on its topic. */
struct group_state {
	const struct reset *reset;
	struct weir_topic_info topic;
	uint32_t uid;
	/* By partition, without the strings. */
	struct weir_group_status *partitions;
	bool is_queue;
	bool holds;
	bool others_hold;
};

/* Counts a partition's jobs below @end. */
struct tally {
	uint64_t end;
	uint64_t count;
};

static void parse_options(struct reset *reset, int argc, char **argv)
{
	enum {
		OPTION_TO = OPTION_OWN,
		OPTION_USER,
		OPTION_DISCARD
	};
	static const struct option options[] = {
		{ "to", required_argument, NULL, OPTION_TO },
		{ "partition", required_argument, NULL, 'p' },
		{ "user", required_argument, NULL, OPTION_USER },
		{ "discard", no_argument, NULL, OPTION_DISCARD },
		{ 0 },
	};
	int option;

	while ((option = next_option(argc, argv, "p:", options)) != -1) {
		if (option == OPTION_TO)
			reset->to = optarg;
		else if (option == 'p')
			reset->partition = parse_number("-p", optarg, 0, WEIR_PARTITIONS_MAX - 1);
		else if (option == OPTION_USER)
			reset->uid = parse_user("--user", optarg);
		else if (option == OPTION_DISCARD)
			reset->discard = true;
		else
			reset->json = true;
	}
	expect_operands(argc, argv, 2, 2);
	reset->group = parse_group("reset", argv[optind]);
	reset->topic = argv[optind + 1];
	if (!reset->to)
		usage_error("reset needs --to earliest, latest, an offset or a time");
	if (!parse_position("--to", reset->to, &reset->whence, &reset->value)) {
		int64_t time = parse_time("--to, if not earliest, latest or an offset,", reset->to);

		reset->whence = WEIR_SEEK_TIME;
		reset->value = MAX(time, 0);
	}
}

static int explain_reset(const struct reset *reset, int error)
{
	if (error == -EBUSY)
		return fail("cannot reset '%s': it has members on '%s'; stop them first",
			    reset->group, reset->topic);
	if (error == -EPERM)
		return fail("permission denied: only root may reset another user's group");
	if (error == -ERANGE)
		return fail("offset %s is past the end of a partition of '%s'; %s", reset->to,
			    reset->topic, "'weir describe' shows them, and -p picks one");
	if (error == -ENXIO && reset->partition != WEIR_ALL_PARTITIONS)
		return fail("'%s' has no partition %u", reset->topic, reset->partition);
	return explain_node(reset->topic, error, "reset a group in");
}

static int note_partition(const struct weir_group_status *status, void *context)
{
	struct group_state *state = context;

	if (strcmp(status->topic, state->topic.name) != 0 ||
	    status->partition >= state->topic.partitions)
		return 0;
	if (status->uid != state->uid || strcmp(status->name, state->reset->group) != 0) {
		state->others_hold |= status->holds && !status->follower;
		return 0;
	}
	state->partitions[status->partition] = *status;
	state->is_queue |= status->sharing == WEIR_SHARE_QUEUE;
	state->holds |= status->holds;
	return 0;
}

/* A queue that has no group yet keeps its jobs for whichever comes first. */
static bool has_jobs(const struct group_state *state)
{
	return state->is_queue || (state->topic.flags & WEIR_TOPIC_FREE_FINISHED &&
				   (state->holds || !state->others_hold));
}

static int count_job(const struct weir_job *job, void *context)
{
	struct tally *tally = context;

	if (job->offset >= tally->end)
		return 1;
	tally->count += job->unreadable ?: 1;
	return 0;
}

/* The unfinished jobs before the new offset. The reset itself reports one that is not valid. */
static uint64_t count_skipped(const struct group_state *state, int node, uint32_t partition)
{
	const struct weir_group_status *part = &state->partitions[partition];
	const struct reset *reset = state->reset;
	const struct weir_job_selection given_out = WEIR_INIT(
		weir_job_selection, .group = reset->group,
		.flags = WEIR_JOBS_IN_PARTITION | WEIR_JOBS_OF_USER,
		.states = WEIR_JOB_WAITING | WEIR_JOB_RUNNING | WEIR_JOB_FAILED | WEIR_JOB_DELAYED,
		.uid = state->uid, .partition = partition);
	struct weir_seek seek = { .cursor = partition,
				  .whence = reset->whence,
				  .flags = WEIR_SEEK_QUERY,
				  .value = reset->value };
	struct tally tally = { 0 };
	uint64_t first_new;

	if (ioctl(node, WEIR_IOC_SEEK, &seek))
		return 0;
	tally.end = seek.offset;
	weir_jobs_list(reset->topic, &given_out, count_job, &tally);
	first_new = seek.start;
	if (part->end && part->offset != WEIR_NO_OFFSET)
		first_new = part->end - part->lag + part->retrying + part->delayed + part->leased;
	return tally.count + tally.end - MIN(MAX(first_new, seek.start), tally.end);
}

static int check_skipped(const struct reset *reset)
{
	struct group_state state = { .reset = reset };
	char *path = node_path(reset->topic);
	int node = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
	struct weir_admin *admin;
	uint64_t count = 0;
	bool known = false;

	free(path);
	state.uid = reset->uid == UNNAMED_USER ? geteuid() : reset->uid;
	if (node >= 0 && !ioctl(node, WEIR_IOC_INFO, &state.topic)) {
		state.partitions = must(calloc(state.topic.partitions, sizeof(*state.partitions)));
		/* In a container netlink is out of reach, so all of a queue's records count. */
		if (!weir_admin_open(&admin)) {
			known = !weir_admin_groups(admin, note_partition, &state);
			weir_admin_close(admin);
		}
		for (uint32_t i = 0; has_jobs(&state) && i < state.topic.partitions; i++)
			if (reset->partition == WEIR_ALL_PARTITIONS || reset->partition == i)
				count += count_skipped(&state, node, i);
		free(state.partitions);
	}
	if (node >= 0)
		close(node);
	if (!count)
		return EXIT_SUCCESS;
	return fail("cannot reset '%s': that would give up %s%" PRIu64
		    " waiting or failed job%s; %s",
		    reset->group, known ? "" : "at most ", count, count == 1 ? "" : "s",
		    "--discard allows that");
}

static int run_reset(int argc, char **argv)
{
	struct reset reset = { .uid = UNNAMED_USER, .partition = WEIR_ALL_PARTITIONS };
	int error;

	parse_options(&reset, argc, argv);
	if (reset.uid == UNNAMED_USER &&
	    check_whose_group(reset.group, argv + optind + 1, "move it"))
		return EXIT_FAILURE;
	if (!reset.discard && check_skipped(&reset))
		return EXIT_FAILURE;
	error = weir_group_reset(reset.topic, reset.group, reset.uid, reset.partition, reset.whence,
				 reset.value);
	if (error)
		return explain_reset(&reset, error);
	if (reset.json)
		print_json(json_pack("{sssosb}", "name", reset.group, "topic",
				     json_bytes(reset.topic, strlen(reset.topic)), "reset", true));
	return EXIT_SUCCESS;
}

const struct command reset_command = {
	.name = "reset",
	.operands = "GROUP TOPIC",
	.summary = "Move a group's offsets in a topic, while it has no members there",
	.help = "  --to WHERE          earliest, latest, an offset, -N for N before the end, or a\n"
		"                      time: 2025-03-01T14:00:00Z, '2025-03-01 15:00', @SECONDS, -10m\n"
		"  -p, --partition N   this partition alone\n"
		"  --discard           even if it passes a queue's waiting or failed jobs\n"
		"  --user USER         that user's group, not your own; needs root\n"
		"  --json              print an object once it is done\n",
	.run = run_reset,
};
