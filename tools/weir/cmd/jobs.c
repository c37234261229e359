// SPDX-License-Identifier: GPL-2.0
/* weir jobs */
#include <limits.h>
#include <sys/param.h>

#include "../../common/explain.h"
#include "../../common/group.h"
#include "../../common/parse.h"
#include "../../common/system.h"
#include "../cli/json.h"
#include "../cli/table.h"
#include "commands.h"

/* How much of a job's value a table shows. */
#define PREVIEW_BYTES 40
/* A table is printed in pieces, so that a million jobs need no more memory than this many. */
#define TABLE_ROWS 10000
#define COLUMNS 7
#define READ_TIMEOUT_MS 10000

enum action {
	LIST,
	RETRY,
	DISCARD
};

struct jobs {
	char *topic;
	char **operands; /* each names one job */
	struct weir_job_selection selection;
	enum action action;
	bool all;
	bool json;

	/* These are used only when listing. */
	struct weir_consumer *reader;
	struct table table;
	uint64_t listed;
	int status;
};

static void parse_options(struct jobs *jobs, int argc, char **argv)
{
	enum {
		OPTION_STATE = OPTION_OWN,
		OPTION_RETRY,
		OPTION_DISCARD,
		OPTION_ALL,
		OPTION_USER
	};
	static const struct option options[] = {
		{ "group", required_argument, NULL, 'g' },
		{ "partition", required_argument, NULL, 'p' },
		{ "state", required_argument, NULL, OPTION_STATE },
		{ "retry", no_argument, NULL, OPTION_RETRY },
		{ "discard", no_argument, NULL, OPTION_DISCARD },
		{ "all", no_argument, NULL, OPTION_ALL },
		{ "user", required_argument, NULL, OPTION_USER },
		{ 0 },
	};
	/* In the order of their WEIR_JOB_* bits. */
	static const char *const states[] = { "waiting", "running", "failed", "delayed", NULL };
	struct weir_job_selection *selection = &jobs->selection;
	int option;

	while ((option = next_option(argc, argv, "g:p:", options)) != -1) {
		if (option == 'g') {
			selection->group = parse_group("-g", optarg);
		} else if (option == 'p') {
			selection->flags |= WEIR_JOBS_IN_PARTITION;
			selection->partition = parse_number("-p", optarg, 0,
							    WEIR_PARTITIONS_MAX - 1);
		} else if (option == OPTION_STATE) {
			selection->states |= 1U << parse_choice("--state", optarg, states);
		} else if (option == OPTION_RETRY || option == OPTION_DISCARD) {
			if (jobs->action)
				usage_error("give either --retry or --discard");
			jobs->action = option == OPTION_RETRY ? RETRY : DISCARD;
		} else if (option == OPTION_ALL) {
			jobs->all = true;
		} else if (option == OPTION_USER) {
			selection->flags |= WEIR_JOBS_OF_USER;
			selection->uid = parse_user("--user", optarg);
		} else {
			jobs->json = true;
		}
	}
	expect_operands(argc, argv, 1, INT_MAX);
	jobs->topic = argv[optind];
	jobs->operands = argv + optind + 1;
	if (jobs->all && *jobs->operands)
		usage_error("give either --all or the jobs that are meant");
	if (jobs->action == DISCARD && !jobs->all && !*jobs->operands)
		usage_error("--discard needs the jobs that are meant, or --all");
	if (jobs->action && (selection->states & WEIR_JOB_RUNNING))
		usage_error("a running job cannot be retried or discarded");
	if (!selection->states && !jobs->action && (jobs->all || *jobs->operands))
		selection->states = WEIR_JOB_WAITING | WEIR_JOB_RUNNING | WEIR_JOB_FAILED |
				    WEIR_JOB_DELAYED;
}

/* The queue groups of the topic that the options could mean. */
struct search {
	const struct jobs *jobs;
	const char *topic;
	char group[WEIR_NAME_MAX + 1];
	uint32_t uid;
	bool several;
	uint64_t lost;
};

static int note_group(const struct weir_group_status *status, void *context)
{
	struct search *search = context;
	const struct weir_job_selection *wanted = &search->jobs->selection;
	uint32_t uid = wanted->flags & WEIR_JOBS_OF_USER ? wanted->uid : geteuid();
	bool any_user = !geteuid() && !(wanted->flags & WEIR_JOBS_OF_USER);

	if (status->sharing != WEIR_SHARE_QUEUE || strcmp(status->topic, search->topic) != 0 ||
	    (wanted->group && strcmp(status->name, wanted->group) != 0) ||
	    (!any_user && status->uid != uid))
		return 0;
	search->several |= search->group[0] &&
			   (search->uid != status->uid || strcmp(search->group, status->name) != 0);
	snprintf(search->group, sizeof(search->group), "%s", status->name);
	search->uid = status->uid;
	search->lost += status->lost;
	return 0;
}

/* Fill in the group and its user where only one fits. @search must outlast the selection. */
static int find_group(struct jobs *jobs, struct search *search)
{
	struct weir_job_selection *selection = &jobs->selection;
	struct weir_admin *admin;

	search->topic = weir_consumer_topic(jobs->reader, 0)->name;
	if (weir_admin_open(&admin)) {
		if (!selection->group)
			usage_error("jobs needs -g GROUP here, where the groups cannot be listed");
		return EXIT_SUCCESS;
	}
	weir_admin_groups(admin, note_group, search);
	weir_admin_close(admin);
	if (search->several)
		return fail(
			"'%s' has several such queue groups; name one with %s: see 'weir groups'",
			jobs->topic, selection->group ? "--user" : "-g");
	if (search->group[0]) {
		selection->group = search->group;
		selection->flags |= WEIR_JOBS_OF_USER;
		selection->uid = search->uid;
	}
	if (!selection->group)
		return fail("'%s' has no queue group yet; 'weir work' begins one", jobs->topic);
	return EXIT_SUCCESS;
}

/* NULL if it cannot be read. It lasts until the next call. */
static const struct weir_record *read_job(struct weir_consumer *reader, const struct weir_job *job)
{
	const struct weir_record *record;

	if (weir_consumer_pause(reader, 0, WEIR_ALL_PARTITIONS) ||
	    weir_consumer_seek(reader, 0, job->partition, WEIR_SEEK_OFFSET, job->offset) ||
	    weir_consumer_resume(reader, 0, job->partition) ||
	    weir_consumer_poll(reader, 1, READ_TIMEOUT_MS) < 1)
		return NULL;
	record = weir_consumer_record(reader, 0);
	return record->offset == job->offset ? record : NULL;
}

static const char *state_name(uint32_t state)
{
	if (state == WEIR_JOB_FAILED)
		return "failed";
	if (state == WEIR_JOB_DELAYED)
		return "delayed";
	return state == WEIR_JOB_RUNNING ? "running" : "waiting";
}

static void print_object(struct jobs *jobs, const struct weir_job *job,
			 const struct weir_record *record)
{
	json_t *object = must(json_object());

	json_put(object, "group", json_string(jobs->selection.group));
	json_put_number(object, "partition", job->partition);
	json_put_number(object, "offset", job->offset);
	json_put(object, "state", json_string(state_name(job->state)));
	json_put_number(object, "attempts", job->attempts);
	json_put(object, "due", job->due ? json_string(time_words(job->due).text) : json_null());
	json_put(object, "reason",
		 json_bytes(*job->reason ? job->reason : NULL, strlen(job->reason)));
	json_put(object, "key", record ? json_bytes(record->key, record->key_length) : json_null());
	json_put(object, "value",
		 record ? json_bytes(record->value, record->value_length) : json_null());
	print_json(object);
}

static void add_row(struct jobs *jobs, const struct weir_job *job, const struct weir_record *record)
{
	size_t length = record ? record->value_length : 0, shown = MIN(length, PREVIEW_BYTES);
	const char *bytes = length ? record->value : "";
	char *value, *reason = escape_text(job->reason, strlen(job->reason));
	int64_t wait_ms = MAX(job->due - wall_time(), 0) / NS_PER_MS;
	struct table *table = &jobs->table;

	while (shown && shown < length && (bytes[shown] & 0xc0) == 0x80)
		shown--;
	value = escape_text(bytes, shown);
	if (!table->count)
		table_add_headings(table, "JOB STATE ATTEMPTS DUE BYTES VALUE REASON");
	table_add(table, "%u:%" PRIu64, job->partition, job->offset);
	table_add(table, "%s", state_name(job->state));
	table_add(table, "%u", job->attempts);
	if (job->state != WEIR_JOB_WAITING && job->state != WEIR_JOB_DELAYED)
		table_add(table, "-");
	else
		table_add(table, "%s",
			  wait_ms ? duration_words(roundup(wait_ms, 1000)).text : "now");
	table_add(table, "%zu", length);
	table_add(table, "%s%s", record ? value : "(unreadable)", shown < length ? "..." : "");
	table_add(table, "%s", *reason ? reason : "-");
	free(value);
	free(reason);
}

static void print_rows(struct jobs *jobs)
{
	if (jobs->table.count)
		table_print(&jobs->table);
	jobs->table = (struct table){ .alignment = "llrrrll" };
}

static int on_job(const struct weir_job *job, void *context)
{
	struct jobs *jobs = context;

	jobs->listed++;
	if (job->unreadable)
		jobs->status = fail(
			"partition %u: the disk does not give back the states of %u %s %" PRIu64
			" on; --discard --all gives them up",
			job->partition, job->unreadable, "jobs from offset", job->offset);
	else
		(jobs->json ? print_object : add_row)(jobs, job, read_job(jobs->reader, job));
	if (jobs->table.count >= TABLE_ROWS * COLUMNS)
		print_rows(jobs);
	return !output_ok();
}

/* Adds to *@total how many jobs it came to. Returns 0 or a negative errno. */
static int act(struct jobs *jobs, const struct weir_job_selection *selection, uint64_t *total)
{
	uint64_t count = 0;
	int error;

	jobs->listed = 0;
	if (jobs->action == LIST)
		error = MIN(weir_jobs_list(jobs->topic, selection, on_job, jobs), 0);
	else if (jobs->action == RETRY)
		error = weir_jobs_retry(jobs->topic, selection, &count);
	else
		error = weir_jobs_discard(jobs->topic, selection, &count);
	*total += count + jobs->listed;
	return error;
}

/* PARTITION:OFFSET, or an offset alone where the partition is clear. */
static struct weir_job_selection parse_job(const struct jobs *jobs, const char *text)
{
	struct weir_job_selection one = jobs->selection;
	const char *colon = strchr(text, ':');

	if (!strcmp(text, "retry") || !strcmp(text, "discard"))
		usage_error("'%s' is no job; did you mean --%s?", text, text);
	if (colon) {
		char *partition = must(strndup(text, colon - text));

		one.partition = parse_number("a job's partition", partition, 0,
					     WEIR_PARTITIONS_MAX - 1);
		free(partition);
	} else if (!(one.flags & WEIR_JOBS_IN_PARTITION) &&
		   weir_consumer_topic(jobs->reader, 0)->partitions > 1) {
		usage_error(
			"'%s' has several partitions, so name a job as PARTITION:OFFSET, not '%s'",
			jobs->topic, text);
	}
	one.offset = parse_number("a job's offset", colon ? colon + 1 : text, 0, INT64_MAX);
	one.flags |= WEIR_JOBS_IN_PARTITION | WEIR_JOBS_AT_OFFSET;
	one.states = one.states ?: WEIR_JOB_FAILED | WEIR_JOB_DELAYED;
	return one;
}

static int explain_jobs(const struct jobs *jobs, int error)
{
	if (error == -ESRCH)
		return fail("'%s' has no queue group '%s'; see 'weir groups'", jobs->topic,
			    jobs->selection.group);
	if (error == -EPERM)
		return fail("permission denied: only root may deal with another user's jobs");
	if (error == -ENXIO)
		return fail("'%s' has no such partition", jobs->topic);
	if (error == -EIO)
		return fail(
			"the disk does not give back the states of some jobs; see 'weir jobs %s'",
			jobs->topic);
	return explain_node(jobs->topic, error, "deal with the jobs of");
}

static uint64_t act_on_all(struct jobs *jobs)
{
	uint64_t total = 0;
	int error = 0;

	/* Parse every operand first, so that a mistake in one leaves all jobs unchanged. */
	for (char **operand = jobs->operands; *operand; operand++)
		parse_job(jobs, *operand);
	if (!*jobs->operands)
		error = act(jobs, &jobs->selection, &total);
	for (char **operand = jobs->operands; *operand && !error; operand++) {
		struct weir_job_selection one = parse_job(jobs, *operand);
		uint64_t before = total;

		error = act(jobs, &one, &total);
		if (!error && total == before)
			jobs->status = fail("'%s' has no %s job %s", jobs->selection.group,
					    jobs->selection.states ? "such" : "failed", *operand);
	}
	if (error)
		jobs->status = explain_jobs(jobs, error);
	return total;
}

static void print_change(const struct jobs *jobs, uint64_t count)
{
	const char *verb = jobs->action == RETRY ? "retried" : "discarded";

	if (jobs->json)
		print_json(json_pack("{sssI}", "group", jobs->selection.group, verb,
				     (json_int_t)count));
	else
		printf("%" PRIu64 " job%s %s\n", count, count == 1 ? "" : "s",
		       jobs->action == RETRY ? "will be tried again" : verb);
}

static int run_jobs(int argc, char **argv)
{
	struct jobs jobs = { .selection = WEIR_INIT(weir_job_selection) };
	struct search search = { .jobs = &jobs };
	uint64_t count;
	int error;

	parse_options(&jobs, argc, argv);
	error = weir_consumer_open(&jobs.reader, jobs.topic,
				   &WEIR_INIT(weir_consumer_options, .max_records = 1));
	if (error)
		return explain_node(jobs.topic, error, "read");
	jobs.status = find_group(&jobs, &search);
	if (!jobs.status) {
		print_rows(&jobs);
		count = act_on_all(&jobs);
		print_rows(&jobs);
		if (jobs.action && (count || !jobs.status))
			print_change(&jobs, count);
		else if (!count && !jobs.status && !jobs.json)
			note("'%s' has no %s", jobs.selection.group,
			     jobs.selection.states ?
				     "such jobs among those that are tried or delayed" :
				     "failed jobs");
		if (!jobs.action && search.lost)
			note("'%s' has lost %" PRIu64 " jobs, which cannot be listed",
			     jobs.selection.group, search.lost);
	}
	weir_consumer_close(jobs.reader);
	return jobs.status;
}

const struct command jobs_command = {
	.name = "jobs",
	.operands = "TOPIC [JOB...]",
	.summary = "List a queue's failed jobs, try them again or discard them",
	.help = "A JOB is PARTITION:OFFSET, as the list shows it. Without any, all are meant.\n\n"
		"  -g, --group GROUP   needed only if the topic has several queue groups\n"
		"  --retry             offer them again now, with all their attempts\n"
		"  --discard           give them up; needs JOBs or --all\n"
		"  --state STATE       those that are failed (the default), running, delayed, or\n"
		"                      waiting to be tried again; may be repeated\n"
		"  --all               in a list, all four states\n"
		"  -p, --partition N   this partition alone\n"
		"  --user USER         that user's group; needs root\n"
		"  --json              print an object for each job, with its whole value\n",
	.run = run_jobs,
};
