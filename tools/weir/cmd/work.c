// SPDX-License-Identifier: GPL-2.0
/* weir work */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/wait.h>
#include <sysexits.h>

#include "../../common/explain.h"
#include "../../common/group.h"
#include "../../common/parse.h"
#include "../../common/signals.h"
#include "../../common/system.h"
#include "../admin/new_group.h"
#include "../cli/json.h"
#include "../filter/hidden_drops.h"
#include "../filter/name_watch.h"
#include "../filter/selection.h"
#include "../work/job.h"
#include "../work/piece_watch.h"
#include "commands.h"

#define HOUR_MS 3600000
#define RENEWALS_IN_LEASE 3
/*
 * How often to check whether the queue is drained: nothing wakes us when another worker finishes
 * the last record.
 */
#define DRAIN_CHECK_MS 100
#define JOBS_MAX 512
/* The longest that the library waits to move one job to the dead-letter topic. */
#define DEAD_LETTER_WAIT_MS 60000

/* A job that is running. */
struct run {
	struct job job;
	struct weir_record record; /* a copy, whose key and value are no longer valid */
	int64_t renew_at;
};

struct worker {
	struct weir_consumer_options options;
	struct job_setup setup;
	char *topic;
	struct weir_filter *filter;
	uint32_t user;
	size_t parallel;
	bool follow;
	bool json;

	struct weir_consumer *consumer;
	char name[WEIR_NAME_MAX + 1];
	/* NULL where netlink is out of reach, as in a container. */
	struct weir_admin *admin;
	struct hidden_drops drops;
	struct name_watch names;
	/*
	 * How many jobs the filter passed and left out, and how many of the latter were reported.
	 */
	uint64_t matched, passed_over, reported;
	struct piece_watch pieces;
	struct run runs[JOBS_MAX];
	size_t running;
	/* Set by on_reject(). */
	bool rejected;
	bool checked_hold;
	/* The worker takes no more jobs. */
	bool finished;
	int status;
};

static void parse_options(struct worker *worker, int argc, char **argv)
{
	enum {
		OPTION_LEASE = OPTION_OWN,
		OPTION_ATTEMPTS,
		OPTION_BACKOFF,
		OPTION_DEAD_LETTER,
		OPTION_DROP_FAILED,
		OPTION_TIMEOUT,
		OPTION_USER,
		OPTION_CHANGE_GROUP,
		OPTION_TAG,
		OPTION_WHERE,
		OPTION_RATE
	};
	static const struct option options[] = {
		{ "group", required_argument, NULL, 'g' },
		{ "follow", no_argument, NULL, 'f' },
		{ "lease", required_argument, NULL, OPTION_LEASE },
		{ "attempts", required_argument, NULL, OPTION_ATTEMPTS },
		{ "backoff", required_argument, NULL, OPTION_BACKOFF },
		{ "dead-letter", required_argument, NULL, OPTION_DEAD_LETTER },
		{ "drop-failed", no_argument, NULL, OPTION_DROP_FAILED },
		{ "jobs", required_argument, NULL, 'j' },
		{ "timeout", required_argument, NULL, OPTION_TIMEOUT },
		{ "user", required_argument, NULL, OPTION_USER },
		{ "change-group", no_argument, NULL, OPTION_CHANGE_GROUP },
		{ "tag", required_argument, NULL, OPTION_TAG },
		{ "where", required_argument, NULL, OPTION_WHERE },
		{ "rate", required_argument, NULL, OPTION_RATE },
		{ 0 },
	};
	struct weir_consumer_options *queue = &worker->options;
	struct selection selection = { 0 };
	int option, own = 1;

	while (own < argc && strcmp(argv[own], "--") != 0)
		own++;
	while ((option = next_option(own, argv, "g:fj:", options)) != -1) {
		if (option == 'g')
			queue->group = parse_group("-g", optarg);
		else if (option == 'f')
			worker->follow = true;
		else if (option == OPTION_LEASE)
			queue->lease_ms = parse_duration("--lease", optarg, 24ULL * HOUR_MS);
		else if (option == OPTION_ATTEMPTS)
			queue->attempts = parse_number("--attempts", optarg, 0, INT32_MAX);
		else if (option == OPTION_BACKOFF)
			queue->backoff_ms = parse_duration("--backoff", optarg, HOUR_MS);
		else if (option == OPTION_DEAD_LETTER)
			queue->dead_letter = optarg;
		else if (option == OPTION_DROP_FAILED)
			queue->flags |= WEIR_CONSUMER_DROP_FAILED;
		else if (option == 'j')
			worker->parallel = parse_number("-j", optarg, 1, JOBS_MAX);
		else if (option == OPTION_TIMEOUT)
			worker->setup.timeout_ms = parse_duration("--timeout", optarg,
								  366 * 24ULL * HOUR_MS);
		else if (option == OPTION_USER)
			worker->user = parse_user("--user", optarg);
		else if (option == OPTION_CHANGE_GROUP)
			queue->flags |= WEIR_CONSUMER_CHANGE_GROUP;
		else if (option == OPTION_TAG)
			set_expression("--tag", optarg, &selection.tags);
		else if (option == OPTION_WHERE)
			set_expression("--where", optarg, &selection.sql);
		else if (option == OPTION_RATE)
			parse_rate("--rate", optarg, queue);
		else
			worker->json = true;
	}
	if (own + 1 >= argc)
		usage_error("work needs a command after --");
	expect_operands(own, argv, 1, 1);
	worker->topic = argv[optind];
	worker->setup.command = argv + own + 1;
	if (!worker->follow)
		queue->flags |= WEIR_CONSUMER_TO_END;
	if (!queue->group)
		usage_error("work needs -g GROUP");
	if (!queue->lease_ms)
		usage_error("--lease must be at least 1ms");
	if (queue->dead_letter && !strcmp(queue->dead_letter, worker->topic))
		usage_error("--dead-letter must be another topic, or failures would never end");
	if (queue->dead_letter && (queue->flags & WEIR_CONSUMER_DROP_FAILED))
		usage_error("--dead-letter and --drop-failed do not go together");
	worker->filter = compile_selection(&selection);
	queue->filter = worker->filter;
}

static void give_up(struct worker *worker)
{
	worker->status = EXIT_FAILURE;
	worker->finished = true;
}

static int explain_command(const struct worker *worker, int error)
{
	return fail("cannot run '%s': %s", worker->setup.command[0], strerror(error));
}

static void print_outcome(struct worker *worker, const struct weir_record *record,
			  const char *outcome, const char *reason)
{
	json_t *object;

	if (!worker->json)
		return;
	object = must(json_pack("{sssIsIsIss}", "topic", worker->name, "partition",
				(json_int_t)record->partition, "offset", (json_int_t)record->offset,
				"deliveries", (json_int_t)record->deliveries, "outcome", outcome));
	if (reason)
		json_put(object, "reason", json_bytes(reason, strlen(reason)));
	print_json(object);
	if (!output_flush())
		worker->finished = true;
}

static void note_job(const struct worker *worker, const struct weir_record *record,
		     const char *what, const char *outcome)
{
	note("'%s' partition %u offset %" PRIu64 ": %s; %s", worker->name, record->partition,
	     record->offset, what, outcome);
}

/*
 * Extend the leases before a call that may block on the dead-letter topic, since nothing renews
 * them meanwhile.
 */
static void prolong_leases(struct worker *worker)
{
	for (size_t i = 0; worker->options.dead_letter && i < worker->running; i++) {
		weir_consumer_extend(worker->consumer, &worker->runs[i].record,
				     worker->options.lease_ms + DEAD_LETTER_WAIT_MS);
		/* The next renewal shortens it again. */
		worker->runs[i].renew_at = 0;
	}
}

struct backlog {
	const struct worker *worker;
	uint64_t lag;
	uint64_t failed;
	uint64_t delayed;
	bool unheld; /* the topic does not keep its records for the group */
};

static int add_backlog(const struct weir_group_status *status, void *context)
{
	struct backlog *backlog = context;

	if (status->uid == geteuid() && !strcmp(status->topic, backlog->worker->name) &&
	    !strcmp(status->name, backlog->worker->options.group)) {
		backlog->lag += status->lag;
		backlog->failed += status->failed;
		backlog->delayed += status->delayed;
		backlog->unheld |= !status->holds;
	}
	return 0;
}

static struct backlog backlog_of(const struct worker *worker)
{
	struct backlog backlog = { .worker = worker };

	if (worker->admin)
		weir_admin_groups(worker->admin, add_backlog, &backlog);
	return backlog;
}

static void check_held(struct worker *worker)
{
	if (!worker->checked_hold && backlog_of(worker).unheld)
		note("'%s' is not held for '%s', so it removes failed jobs in their turn; %s",
		     worker->name, worker->options.group,
		     "make it with --preset queue, and name the group in any --hold-for");
	worker->checked_hold = true;
}

static void on_reject(const struct weir_record *record, uint32_t outcome, const char *reason,
		      void *context)
{
	struct worker *worker = context;
	char *fate;

	if (outcome == WEIR_REJECTION_MOVED)
		fate = format_text("moved to %s", worker->options.dead_letter);
	else if (outcome == WEIR_REJECTION_KEPT)
		fate = format_text("kept as failed; see 'weir jobs %s -g %s'", worker->name,
				   worker->options.group);
	else
		fate = format_text("dropped");
	worker->rejected = true;
	note_job(worker, record, reason, fate);
	free(fate);
	if (outcome == WEIR_REJECTION_KEPT)
		check_held(worker);
	if (outcome != WEIR_REJECTION_MOVED)
		worker->status = EXIT_FAILURE;
	print_outcome(worker, record, "rejected", reason);
	/* One poll may reject several. */
	prolong_leases(worker);
}

/* The caller frees it. */
static char *describe_failure(const struct worker *worker, const struct weir_record *record,
			      const struct job_result *result)
{
	bool exited = WIFEXITED(result->status);

	if (result->end == JOB_TIMED_OUT)
		return format_text("attempt %u timed out after %s", record->deliveries,
				   duration_words(worker->setup.timeout_ms).text);
	return format_text("attempt %u ended with %s %d%s", record->deliveries,
			   exited ? "status" : "signal",
			   exited ? WEXITSTATUS(result->status) : WTERMSIG(result->status),
			   result->end == JOB_UNGUARDED ? " to its parent" : "");
}

/* Was it ended from outside, which is not the job's fault? A service manager signals it too. */
static bool was_cut_short(const struct job_result *result)
{
	int status = result->status;

	return result->end == JOB_CANCELLED ||
	       (result->end == JOB_ENDED && stop_signal() &&
		(WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status) - 128) ==
			stop_signal());
}

static void on_failure(struct worker *worker, const struct weir_record *record, const char *action,
		       int error)
{
	note("'%s' partition %u offset %" PRIu64 " could not be %s: %s", worker->name,
	     record->partition, record->offset, action,
	     error == -ESTALE ? "its lease ran out, and it was offered again" :
				weir_strerror(error));
	if (error != -ESTALE)
		give_up(worker);
}

static void settle_failed(struct worker *worker, const struct weir_record *record,
			  const struct job_result *result)
{
	bool fatal = result->end == JOB_ENDED && WIFEXITED(result->status) &&
		     WEXITSTATUS(result->status) == EX_DATAERR;
	char *reason = describe_failure(worker, record, result);
	int error;

	worker->rejected = false;
	prolong_leases(worker);
	if (fatal)
		error = weir_consumer_reject_because(worker->consumer, record, reason);
	else
		error = weir_consumer_retry(worker->consumer, record, reason);
	if (error) {
		on_failure(worker, record, fatal ? "rejected" : "released", error);
	} else if (!worker->rejected) {
		note_job(worker, record, reason, "it will be tried again");
		print_outcome(worker, record, "released", reason);
	}
	free(reason);
}

static void settle(struct worker *worker, const struct weir_record *record,
		   const struct job_result *result)
{
	bool done = !result->status && !result->error && result->end == JOB_ENDED;
	const char *outcome = done ? "acknowledged" : "returned";
	int error;

	if (!done && !result->error && !was_cut_short(result)) {
		settle_failed(worker, record, result);
		return;
	}
	if (result->error) {
		explain_command(worker, result->error);
		give_up(worker);
	}
	error = done ? weir_consumer_ack(worker->consumer, record) :
		       weir_consumer_return(worker->consumer, record);
	if (error)
		on_failure(worker, record, outcome, error);
	else
		print_outcome(worker, record, outcome, NULL);
}

static int64_t next_renewal(const struct worker *worker)
{
	return steady_time() + MAX(worker->options.lease_ms / RENEWALS_IN_LEASE, 1) * NS_PER_MS;
}

/* The run of @record's job, or else the first free one. */
static struct run *run_for(struct worker *worker, const struct weir_record *record)
{
	struct run *run = worker->runs;

	while (run < worker->runs + worker->running &&
	       (run->record.partition != record->partition || run->record.offset != record->offset))
		run++;
	return run;
}

/* False if @record cannot be run, and has been dealt with. */
static bool check_whole(struct worker *worker, const struct weir_record *record)
{
	int piece = piece_watch_check(&worker->pieces, worker->setup.node, record), error;

	if (piece < 0) {
		weir_consumer_return(worker->consumer, record);
		on_failure(worker, record, "checked", piece);
	} else if (piece) {
		error = weir_consumer_reject_because(worker->consumer, record,
						     "it is a piece of a line over --max-record");
		if (error)
			on_failure(worker, record, "rejected", error);
	}
	return !piece;
}

static void start_run(struct worker *worker, const struct weir_record *record)
{
	struct run *run = run_for(worker, record);
	int error;

	run->record = *record;
	run->renew_at = next_renewal(worker);
	/*
	 * We already run this job: its lease ran out and came back to us. A second run would kill
	 * the first.
	 */
	if (run < worker->runs + worker->running)
		return;
	if (!check_whole(worker, record))
		return;
	error = job_start(&run->job, &worker->setup, record);
	if (error)
		settle(worker, record, &(struct job_result){ .error = error });
	else
		worker->running++;
}

/*
 * The poll has waited for our own retries, but jobs that other workers hold or have put off may
 * still come, so ask for the group's lag. A delayed job may be months off, and is not waited for.
 */
static bool is_drained(struct worker *worker)
{
	struct backlog backlog = backlog_of(worker);

	if (backlog.lag > backlog.delayed)
		return false;
	if (backlog.delayed)
		note("%" PRIu64
		     " delayed job%s not yet due; -f waits for %s, and 'weir jobs %s -g %s %s",
		     backlog.delayed, backlog.delayed == 1 ? " is" : "s are",
		     backlog.delayed == 1 ? "it" : "them", worker->name, worker->options.group,
		     "--state delayed' says how long");
	if (backlog.failed && !worker->status)
		note("%" PRIu64 " earlier job%s kept as failed; see 'weir jobs %s -g %s'",
		     backlog.failed, backlog.failed == 1 ? " is" : "s are", worker->name,
		     worker->options.group);
	return true;
}

/* A queue's lost jobs need not be neighbours, so only the first offset is known. */
static void report_lost_jobs(struct worker *worker, const struct weir_loss *loss)
{
	if (loss->cause == WEIR_LOSS_OVERRUN || loss->cause == WEIR_LOSS_TRIMMED)
		note("'%s' partition %u: lost %" PRIu64 " job%s, from offset %" PRIu64 " on: %s",
		     worker->name, loss->partition, loss->count, loss->count == 1 ? "" : "s",
		     loss->first,
		     loss->cause == WEIR_LOSS_TRIMMED ?
			     "trimmed before they were finished" :
			     "overrun or expiry removed them unfinished");
	else
		report_loss(worker->name, loss);
	if (loss->cause != WEIR_LOSS_REWOUND)
		worker->status = EXIT_FAILURE;
}

static void report_passed_over(struct worker *worker)
{
	if (worker->passed_over > worker->reported)
		note("'%s' passed over %" PRIu64 " job%s that the filter left out%s",
		     worker->options.group, worker->passed_over,
		     worker->passed_over == 1 ? "" : "s",
		     worker->matched ? "" :
				       "; none matched, and 'weir reset' moves the group back");
	worker->reported = worker->passed_over;
}

/* Start a job, if one is on offer. False if it is time to wait. */
static bool take_job(struct worker *worker)
{
	const char *name = worker->name;
	int result;

	prolong_leases(worker);
	result = weir_consumer_poll(worker->consumer, 1, 0);
	hidden_drops_report(&worker->drops, &name);
	if (result > 0) {
		start_run(worker, weir_consumer_record(worker->consumer, 0));
	} else if (result == -EAGAIN || result == -ENODATA) {
		name_watch_report(&worker->names);
		/*
		 * With --follow there may be no end, so report a filter that matches nothing now.
		 */
		if (worker->follow && !worker->matched && !worker->reported)
			report_passed_over(worker);
		worker->finished |= result == -ENODATA && !worker->running && is_drained(worker);
		return false;
	} else if (result == -EPIPE || result == -EBADMSG || result == -ESTALE) {
		report_lost_jobs(worker, weir_consumer_loss(worker->consumer));
	} else if (result != -EINTR) {
		note("cannot work on '%s': %s", worker->name, weir_strerror(result));
		give_up(worker);
	}
	return true;
}

/* Renew the leases that are due. Returns the milliseconds until the next is, or -1. */
static int renew_leases(struct worker *worker)
{
	int64_t next = INT64_MAX;

	for (struct run *run = worker->runs; run < worker->runs + worker->running; run++) {
		if (run->renew_at <= steady_time()) {
			run->renew_at = next_renewal(worker);
			if (weir_consumer_extend(worker->consumer, &run->record, 0) == -ESTALE)
				job_cancel(&run->job);
		}
		next = MIN(next, run->renew_at);
	}
	if (!worker->running)
		return -1;
	return (int)((MAX(next - steady_time(), 0) + NS_PER_MS - 1) / NS_PER_MS);
}

static bool has_room(const struct worker *worker)
{
	return !worker->finished && worker->running < worker->parallel;
}

/* With @sleep, wait for a job to end or to come. Settle those that have ended. */
static void poll_runs(struct worker *worker, int fd, bool sleep, int requests)
{
	struct pollfd watched[JOBS_MAX + 2];
	int timeout_ms = renew_leases(worker);
	size_t count = worker->running;

	for (size_t i = 0; i < count; i++)
		watched[i] = (struct pollfd){ .fd = worker->runs[i].job.fd, .events = POLLIN };
	/* Standard output is watched for its reader's leaving, which needs no event bit. */
	watched[count] = (struct pollfd){ .fd = worker->finished ? -1 : STDOUT_FILENO };
	watched[count + 1] = (struct pollfd){ .fd = has_room(worker) ? fd : -1, .events = POLLIN };
	if (has_room(worker) && !worker->follow && (timeout_ms < 0 || timeout_ms > DRAIN_CHECK_MS))
		timeout_ms = DRAIN_CHECK_MS;
	wait_for_events(watched, count + 2, sleep ? timeout_ms : 0, requests);
	worker->finished |= !!watched[count].revents;
	while (count--) {
		struct run run = worker->runs[count];
		struct job_result result;

		if (!watched[count].revents)
			continue;
		worker->runs[count] = worker->runs[--worker->running];
		result = job_finish(&run.job);
		settle(worker, &run.record, &result);
	}
}

/* The first request lets the running jobs finish, and the next ends them. */
static void handle_stop(struct worker *worker, int requests)
{
	worker->finished = true;
	if (requests == 1 && worker->running)
		note("waiting for %zu running job%s; signal again to end %s", worker->running,
		     worker->running == 1 ? "" : "s", worker->running == 1 ? "it" : "them");
	for (size_t i = 0; requests > 1 && i < worker->running; i++)
		job_cancel(&worker->runs[i].job);
}

static void work(struct worker *worker, int fd)
{
	int requests = 0;

	for (;;) {
		bool busy = false;

		if (stop_requests() != requests) {
			requests = stop_requests();
			handle_stop(worker, requests);
		}
		if (has_room(worker)) {
			/* After a stall, the poll would offer us our own jobs. */
			renew_leases(worker);
			busy = take_job(worker) && has_room(worker);
		}
		if (worker->finished && !worker->running)
			return;
		poll_runs(worker, fd, !busy, requests);
	}
}

static int passes_filter(const struct weir_record *record, void *context)
{
	const struct record_view view = { .record = record };
	struct worker *worker = context;

	name_watch_see(&worker->names, &view);
	if (weir_filter_match(worker->filter, record)) {
		worker->matched++;
		return 1;
	}
	worker->passed_over++;
	hidden_drops_count(&worker->drops, &view);
	return 0;
}

/*
 * Open the dead-letter topic once by itself, since an error from the consumer would not say which
 * topic it means.
 */
static int check_dead_letter(const char *topic)
{
	struct weir_producer *producer;
	int error = weir_producer_open(&producer, topic, NULL);

	if (error)
		return explain_node(topic, error, "send dead letters to");
	weir_producer_close(producer);
	return EXIT_SUCCESS;
}

static int open_queue(struct worker *worker)
{
	struct weir_consumer_options *options = &worker->options;
	char *path = node_path(worker->topic);
	int error;

	options->context = worker;
	options->on_reject = on_reject;
	if (worker->filter) {
		options->flags |= WEIR_CONSUMER_ACCEPT_FILTERS;
		options->accept = passes_filter;
	}
	error = weir_consumer_open(&worker->consumer, worker->topic, options);
	worker->setup.node = error ? -1 : open(path, O_RDONLY | O_CLOEXEC);
	if (!error && worker->setup.node < 0)
		error = -errno;
	free(path);
	return error ? error : weir_consumer_fd(worker->consumer);
}

/* Returns the descriptor to wait on, or -1. */
static int join_queue(struct worker *worker)
{
	char *const topics[] = { worker->topic, NULL };
	int result;

	if (act_as_user(worker->user, worker->options.group, topics))
		return -1;
	result = job_check(worker->setup.command[0]);
	if (result)
		return -explain_command(worker, result);
	if (worker->options.dead_letter && check_dead_letter(worker->options.dead_letter))
		return -1;
	mention_other_queues(worker->options.group, worker->topic);
	result = open_queue(worker);
	if (result == -EOPNOTSUPP && worker->options.dead_letter)
		return -fail("the dead-letter topic '%s' is in memory and '%s' is on disk, %s",
			     worker->options.dead_letter, worker->topic,
			     "so a restart would lose the failed jobs; name a topic on disk");
	if (result < 0)
		return -explain_join(worker->topic, worker->options.group, result, "work on");
	snprintf(worker->name, sizeof(worker->name), "%.*s", WEIR_NAME_MAX,
		 weir_consumer_topic(worker->consumer, 0)->name);
	worker->setup.topic = worker->name;
	worker->setup.group = worker->options.group;
	if (weir_admin_open(&worker->admin))
		worker->admin = NULL;
	return result;
}

static int run_work(int argc, char **argv)
{
	struct worker worker = {
		.options = WEIR_INIT(weir_consumer_options, .sharing = WEIR_SHARE_QUEUE,
				     .max_records = 1, .lease_ms = 30000, .attempts = 5,
				     .backoff_ms = 1000),
		.user = UNNAMED_USER,
		.parallel = 1,
	};
	int fd;

	parse_options(&worker, argc, argv);
	catch_stop_signals_without_deadline();
	fd = join_queue(&worker);
	if (fd < 0)
		return EXIT_FAILURE;
	name_watch_start(&worker.names, worker.filter);
	work(&worker, fd);
	name_watch_end(&worker.names);
	report_passed_over(&worker);
	if (worker.passed_over && !worker.matched)
		worker.status = EXIT_FAILURE;
	worker.status |= sync_group(worker.consumer, worker.options.group);
	weir_consumer_close(worker.consumer);
	close(worker.setup.node);
	piece_watch_free(&worker.pieces);
	weir_filter_free(worker.filter);
	weir_admin_close(worker.admin);
	/*
	 * A signal is the normal end of --follow. Otherwise the exit status must show that jobs may
	 * remain.
	 */
	if (!worker.follow)
		die_of_stop_signal(worker.status);
	return worker.status;
}

const struct command work_command = {
	.name = "work",
	.operands = "TOPIC -g GROUP -- COMMAND...",
	.summary = "Run a command for each record, sharing the topic with other workers",
	.help = "The value is the command's input. Exit status 0 finishes the job, 65 fails it at once,\n"
		"and any other has it tried again. Failed jobs are kept: see 'weir jobs'.\n"
		"WEIR_TOPIC, WEIR_PARTITION, WEIR_OFFSET, WEIR_DELIVERIES and WEIR_KEY describe it.\n"
		"The first SIGTERM or SIGINT lets running jobs finish, and the second ends them.\n\n"
		"  -g, --group GROUP     the workers of one group share the jobs\n"
		"  -f, --follow          wait for more and for delayed jobs, rather than end once the\n"
		"                        queue is drained\n"
		"  -j, --jobs N          run up to N at once (1)\n"
		"  --timeout DURATION    end an attempt that takes longer, and count it as failed\n"
		"  --attempts N          before a job has failed (5); 0 for no limit\n"
		"  --backoff DURATION    before the first retry (1s); doubled for each further one\n"
		"  --dead-letter TOPIC   move failed jobs there, or\n"
		"  --drop-failed         drop them\n"
		"  --lease DURATION      how long a stalled worker keeps its job (30s); it is\n"
		"                        renewed for as long as the command runs\n"
		"  --tag TAGS            run only for records with one of these tags, or\n"
		"  --where SQL           for which this is true, as in 'weir consume'; the group\n"
		"                        passes over the others, and keeps this filter\n"
		"  --change-group        give the group this filter, or make it a queue\n"
		"  --user USER           run as USER, and so in that user's group; needs root\n"
		"  --rate N/s            at most N jobs a second, or bytes with a unit: 10M/s\n"
		"  --json                print an object for each attempt\n",
	.run = run_work,
};
