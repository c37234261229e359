// SPDX-License-Identifier: GPL-2.0
/* weir work */
#include <poll.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/wait.h>

#include "job.h"
#include "membership.h"
#include "parse.h"
#include "selection.h"
#include "text.h"

#define HOUR_MS 3600000
#define RENEWALS_IN_LEASE 3
/* Nothing wakes us when another worker finishes the last record. */
#define DRAIN_CHECK_MS 100

struct worker {
	struct weir_consumer_options options;
	const char *topic;
	char **command;
	struct weir_filter *filter;
	bool follow;
	bool json;

	struct weir_consumer *consumer;
	char name[WEIR_NAME_MAX + 1];
	/* NULL where netlink is out of reach, as in a container. */
	struct weir_admin *admin;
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
	while ((option = next_option(own, argv, "g:f", options)) != -1) {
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
	worker->command = argv + own + 1;
	if (!worker->follow)
		queue->flags |= WEIR_CONSUMER_TO_END;
	if (!queue->group)
		usage_error("work needs -g GROUP");
	if (!queue->lease_ms)
		usage_error("--lease must be at least 1ms");
	if (queue->dead_letter && !strcmp(queue->dead_letter, worker->topic))
		usage_error("--dead-letter must be another topic, or failures would never end");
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
	return fail("cannot run '%s': %s", worker->command[0], strerror(error));
}

/* Renews the lease until the command ends. Returns its wait status. */
static int supervise(struct worker *worker, struct job *job, const struct weir_record *record)
{
	int interval_ms = (int)MAX(worker->options.lease_ms / RENEWALS_IN_LEASE, 1);
	struct pollfd end = { .fd = job->fd, .events = POLLIN };
	bool told = false;

	for (;;) {
		int error;

		if (!worker->finished && !wait_for_input(job->fd, interval_ms))
			worker->finished = true;
		if (stop_signal() && !told)
			told = !kill(job->pid, stop_signal());
		if (poll(&end, 1, worker->finished ? interval_ms : 0) > 0)
			return job_finish(job);
		error = weir_consumer_extend(worker->consumer, record, worker->options.lease_ms);
		if (error == -ESTALE && !told)
			told = !kill(job->pid, SIGTERM);
	}
}

static void tell_failure(const struct worker *worker, const struct weir_record *record, int status,
			 const char *outcome, const char *detail)
{
	bool exited = WIFEXITED(status);

	note("'%s' partition %u offset %" PRIu64 ": attempt %u ended with %s %d; %s%s",
	     worker->name, record->partition, record->offset, record->deliveries,
	     exited ? "status" : "signal", exited ? WEXITSTATUS(status) : WTERMSIG(status), outcome,
	     detail);
}

static int reject(struct worker *worker, const struct weir_record *record, int status)
{
	const char *dead_letter = worker->options.dead_letter;
	int error = weir_consumer_reject(worker->consumer, record);

	if (error)
		return error;
	if (dead_letter) {
		tell_failure(worker, record, status, "moved to ", dead_letter);
	} else {
		tell_failure(worker, record, status, "dropped, ", "as there is no --dead-letter");
		worker->status = EXIT_FAILURE;
	}
	return 0;
}

static void settle(struct worker *worker, const struct weir_record *record, int status)
{
	uint32_t attempts = worker->options.attempts;
	const char *outcome;
	int error;

	if (!status) {
		outcome = "acknowledged";
		error = weir_consumer_ack(worker->consumer, record);
	} else if (worker->finished) {
		/* We cut it short, which is not the record's fault. */
		outcome = "returned";
		error = weir_consumer_return(worker->consumer, record);
	} else if (attempts && record->deliveries >= attempts) {
		outcome = "rejected";
		error = reject(worker, record, status);
	} else {
		outcome = "released";
		error = weir_consumer_release(worker->consumer, record, -1);
		if (!error)
			tell_failure(worker, record, status, "it will be tried again", "");
	}

	if (error) {
		note("'%s' partition %u offset %" PRIu64 " could not be %s: %s", worker->name,
		     record->partition, record->offset, outcome,
		     error == -ESTALE ? "its lease ran out, and it was offered again" :
					weir_strerror(error));
		if (error != -ESTALE)
			give_up(worker);
	} else if (worker->json) {
		print_json(json_pack("{sssIsIsIss}", "topic", worker->name, "partition",
				     (json_int_t)record->partition, "offset",
				     (json_int_t)record->offset, "deliveries",
				     (json_int_t)record->deliveries, "outcome", outcome));
		if (!output_flush())
			worker->finished = true;
	}
}

static void work_on(struct worker *worker, const struct weir_record *record)
{
	struct job job;
	int error = job_start(&job, worker->command, worker->name, record);

	if (!error) {
		settle(worker, record, supervise(worker, &job, record));
		return;
	}
	explain_command(worker, error);
	weir_consumer_return(worker->consumer, record);
	give_up(worker);
}

static int has_lag(const struct weir_group_status *status, void *context)
{
	const struct worker *worker = context;

	return status->lag && status->uid == geteuid() && !strcmp(status->topic, worker->name) &&
	       !strcmp(status->name, worker->options.group);
}

/* The library waits for our own retries. What others hold or have put off may yet come too. */
static bool is_drained(struct worker *worker)
{
	return !worker->admin || weir_admin_groups(worker->admin, has_lag, worker) <= 0;
}

static void step(struct worker *worker)
{
	int fd = weir_consumer_fd(worker->consumer);
	int result = fd < 0 ? fd : weir_consumer_poll(worker->consumer, 1, 0);

	if (result > 0) {
		work_on(worker, weir_consumer_record(worker->consumer, 0));
	} else if (result == -EAGAIN || result == -ENODATA) {
		worker->finished = (result == -ENODATA && is_drained(worker)) ||
				   !wait_for_input(fd, worker->follow ? -1 : DRAIN_CHECK_MS);
	} else if (result == -EPIPE || result == -EBADMSG || result == -ESTALE) {
		worker->status |= report_loss(worker->name, weir_consumer_loss(worker->consumer));
	} else if (result != -EINTR) {
		note("cannot work on '%s': %s", worker->name, weir_strerror(result));
		give_up(worker);
	}
}

/* The library's one error could not say which of the two topics it means. */
static int check_dead_letter(const char *topic)
{
	struct weir_producer *producer;
	int error = weir_producer_open(&producer, topic, NULL);

	if (error)
		return explain_node(topic, error, "send dead letters to");
	weir_producer_close(producer);
	return EXIT_SUCCESS;
}

static int join_queue(struct worker *worker)
{
	int error = job_check(worker->command[0]);

	if (error)
		return explain_command(worker, error);
	if (worker->options.dead_letter && check_dead_letter(worker->options.dead_letter))
		return EXIT_FAILURE;
	error = weir_consumer_open(&worker->consumer, worker->topic, &worker->options);
	if (error)
		return explain_join(worker->topic, worker->options.group, error, "work on");
	snprintf(worker->name, sizeof(worker->name), "%.*s", WEIR_NAME_MAX,
		 weir_consumer_topic(worker->consumer, 0)->name);
	if (!worker->follow && weir_admin_open(&worker->admin))
		worker->admin = NULL;
	return EXIT_SUCCESS;
}

static int run_work(int argc, char **argv)
{
	struct worker worker = {
		.options = WEIR_INIT(weir_consumer_options, .sharing = WEIR_SHARE_QUEUE,
				     .max_records = 1, .lease_ms = 30000, .attempts = 5,
				     .backoff_ms = 1000),
	};

	parse_options(&worker, argc, argv);
	catch_stop_signals();
	if (join_queue(&worker))
		return EXIT_FAILURE;
	while (!worker.finished && !stop_signal())
		step(&worker);
	worker.status |= sync_group(worker.consumer, worker.options.group);
	weir_consumer_close(worker.consumer);
	weir_filter_free(worker.filter);
	weir_admin_close(worker.admin);

	/* A signal is how following ends, but a queue that was left must not look drained. */
	if (!worker.follow)
		die_of_stop_signal(worker.status);
	return worker.status;
}

const struct command work_command = {
	.name = "work",
	.operands = "TOPIC -g GROUP -- COMMAND...",
	.summary = "Run a command for each record, sharing the topic with other workers",
	.help = "The value is the command's input, and exit status 0 acknowledges the record.\n"
		"WEIR_TOPIC, WEIR_PARTITION, WEIR_OFFSET, WEIR_DELIVERIES and WEIR_KEY describe it.\n\n"
		"  -g, --group GROUP     the workers of one group share the records\n"
		"  -f, --follow          wait for more, rather than end once the queue is drained\n"
		"  --lease DURATION      how long a stalled worker keeps its record (30s); it is\n"
		"                        renewed for as long as the command runs\n"
		"  --attempts N          deliveries before a record is given up (5); 0 for no limit\n"
		"  --backoff DURATION    before the first retry (1s); doubled for each further one\n"
		"  --dead-letter TOPIC   takes the records that are given up; otherwise they are dropped\n"
		"  --tag TAGS            run only for records with one of these tags, or\n"
		"  --where SQL           for which this is true, as in 'weir consume'; the others\n"
		"                        are finished unseen, for the whole group\n"
		"  --rate N/s            at most N records a second, or bytes with a unit: 10M/s\n"
		"  --json                print an object for each attempt\n",
	.run = run_work,
};
