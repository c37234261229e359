// SPDX-License-Identifier: GPL-2.0
/* weir consume */
#include <limits.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "format.h"
#include "parse.h"
#include "print.h"
#include "sources.h"

struct consumption {
	struct sources sources;
	struct record_style style;
	uint64_t most;
	int64_t until;

	uint64_t printed;
	bool finished;
	int status;
};

static void parse_from(struct weir_consumer_options *options, const char *text)
{
	const char *digits = text + (*text == '-');

	options->from = 0;
	if (!strcmp(text, "earliest")) {
		options->whence = WEIR_SEEK_EARLIEST;
	} else if (!strcmp(text, "latest")) {
		options->whence = WEIR_SEEK_LATEST;
	} else if (*digits && !digits[strspn(digits, "0123456789")]) {
		options->whence = digits == text ? WEIR_SEEK_OFFSET : WEIR_SEEK_LATEST;
		options->from = parse_number("--from", digits, 0, INT64_MAX);
	} else {
		usage_error("--from takes earliest, latest, an offset or -N, not '%s'; %s", text,
			    "for a time, use --since");
	}
}

static void parse_options(struct consumption *run, int argc, char **argv)
{
	enum {
		OPTION_FROM = OPTION_OWN,
		OPTION_SINCE,
		OPTION_UNTIL,
		OPTION_FORMAT,
		OPTION_RAW
	};
	static const struct option options[] = {
		{ "follow", no_argument, NULL, 'f' },
		{ "partition", required_argument, NULL, 'p' },
		{ "count", required_argument, NULL, 'c' },
		{ "null", no_argument, NULL, '0' },
		{ "from", required_argument, NULL, OPTION_FROM },
		{ "since", required_argument, NULL, OPTION_SINCE },
		{ "until", required_argument, NULL, OPTION_UNTIL },
		{ "format", required_argument, NULL, OPTION_FORMAT },
		{ "raw", no_argument, NULL, OPTION_RAW },
		{ 0 },
	};
	struct weir_consumer_options *start = &run->sources.options;
	bool has_from = false, has_since = false;
	int64_t since = INT64_MIN;
	int option;

	while ((option = next_option(argc, argv, "fp:c:0", options)) != -1) {
		switch (option) {
		case 'f':
			run->sources.follow = true;
			break;
		case 'p':
			start->partition = parse_number("-p", optarg, 0, UINT32_MAX);
			start->flags |= WEIR_CONSUMER_ONE_PARTITION;
			break;
		case 'c':
			run->most = parse_number("-c", optarg, 0, INT64_MAX);
			break;
		case '0':
			run->style.separator = '\0';
			break;
		case OPTION_FROM:
			parse_from(start, optarg);
			has_from = true;
			break;
		case OPTION_SINCE:
			since = parse_time("--since", optarg);
			start->whence = WEIR_SEEK_TIME;
			start->from = MAX(since, 0);
			has_since = true;
			break;
		case OPTION_UNTIL:
			run->until = parse_time("--until", optarg);
			break;
		case OPTION_FORMAT:
			check_format(optarg);
			run->style.format = optarg;
			break;
		case OPTION_RAW:
			run->style.raw = true;
			break;
		default:
			run->style.json = true;
		}
	}
	if (has_from && has_since)
		usage_error("--from and --since both say where to start; give one");
	if (since > run->until)
		usage_error("--since is later than --until");
	check_style(&run->style);
	expect_operands(argc, argv, 1, INT_MAX);
	run->sources.patterns = argv + optind;
	if (!run->sources.follow)
		start->flags |= WEIR_CONSUMER_TO_END;
}

static void print_one(const struct consumption *run, const struct weir_record *record)
{
	const struct record_style *style = &run->style;

	print_record(style, record, run->sources.names[record->topic],
		     style->json || style->format ? weir_record_sender(record) : NULL);
}

/* A seek cannot go past the end, so what arrives there may still be before the start. */
static bool is_before_start(const struct consumption *run, const struct weir_record *record)
{
	const struct weir_consumer_options *start = &run->sources.options;

	if (start->whence == WEIR_SEEK_OFFSET)
		return record->offset < start->from;
	return start->whence == WEIR_SEEK_TIME && record->time < (int64_t)start->from;
}

static void print_batch(struct consumption *run, int count)
{
	for (int i = 0; i < count && !run->finished; i++) {
		const struct weir_record *record = weir_consumer_record(run->sources.consumer, i);

		if (record->time > run->until) {
			run->finished = true;
		} else if (!is_before_start(run, record)) {
			print_one(run, record);
			run->finished = ++run->printed == run->most || !output_ok();
		}
	}
}

static void report_loss(struct consumption *run)
{
	const struct weir_loss *loss = weir_consumer_loss(run->sources.consumer);
	bool damaged = loss->cause == WEIR_LOSS_DAMAGE;

	note("'%s' partition %u: lost %" PRIu64 " record%s, offsets %" PRIu64 " to %" PRIu64 ": %s",
	     run->sources.names[loss->topic], loss->partition, loss->count,
	     loss->count == 1 ? "" : "s", loss->first, loss->first + loss->count - 1,
	     damaged ? "damaged" : "overrun, removed before they were read");
	if (damaged)
		run->status = EXIT_FAILURE;
}

/* @polled_at: the wall time before the poll that found nothing. */
static void wait_for_records(struct consumption *run, int64_t polled_at)
{
	const struct sources *sources = &run->sources;
	int64_t left = INT64_MAX;
	int timeout_ms = -1;

	if (sources->follow && run->until != INT64_MAX) {
		if (polled_at > run->until) {
			run->finished = true;
			return;
		}
		left = run->until - polled_at;
	}
	if (sources->next_scan) {
		int64_t to_scan = sources->next_scan - steady_time();

		left = MIN(left, MAX(to_scan, 0));
	}
	if (left != INT64_MAX)
		timeout_ms = (int)MIN(left / NS_PER_MS + 1, INT_MAX);
	if (!wait_for_input(sources->consumer ? weir_consumer_fd(sources->consumer) : -1,
			    timeout_ms))
		run->finished = true;
}

static void give_up(struct consumption *run)
{
	run->status = EXIT_FAILURE;
	run->finished = true;
}

static void step(struct consumption *run)
{
	struct sources *sources = &run->sources;
	int64_t polled_at = wall_time();
	int result = -EAGAIN;

	if (sources->consumer) {
		/* Asking for the descriptor makes a poll that finds nothing arm it. */
		weir_consumer_fd(sources->consumer);
		result = weir_consumer_poll(sources->consumer, 1, 0);
	}
	switch (-result) {
	case EAGAIN:
		wait_for_records(run, polled_at);
		break;
	case EINTR:
		break;
	case ENODATA:
		run->finished = true;
		break;
	case EPIPE:
	case EBADMSG:
		report_loss(run);
		break;
	case ENODEV:
		run->status |= sources_drop_deleted(sources);
		run->finished = !sources->live && !sources->next_scan;
		break;
	case ESHUTDOWN:
		note("the store was stopped; 'sudo weir start' attaches it again");
		give_up(run);
		break;
	default:
		if (result > 0) {
			print_batch(run, result);
		} else {
			note("cannot consume: %s", weir_strerror(result));
			give_up(run);
		}
	}
}

static int run_consume(int argc, char **argv)
{
	static char output_buffer[64 << 10];
	struct consumption run = {
		.sources.options = WEIR_INIT(weir_consumer_options, .flags = WEIR_CONSUMER_MERGE),
		.style.separator = '\n',
		.most = UINT64_MAX,
		.until = INT64_MAX,
	};
	struct stat output;
	bool to_file;

	parse_options(&run, argc, argv);
	setvbuf(stdout, output_buffer, _IOFBF, sizeof(output_buffer));
	/* A pipe's reader may be drawing on the same terminal. */
	to_file = !fstat(STDOUT_FILENO, &output) && S_ISREG(output.st_mode);
	catch_stop_signals();

	run.status = sources_open(&run.sources);
	run.finished = run.status || !run.most;
	while (!run.finished && !stop_signal()) {
		step(&run);
		if (!run.finished && sources_rescan(&run.sources))
			give_up(&run);
		if (to_file && !run.sources.follow)
			progress_show(run.printed, 0, 0);
	}
	sources_close(&run.sources);

	/* A signal is how following ends, but a copy that was cut short must not look whole. */
	if (stop_signal() && !run.sources.follow) {
		output_finish(run.status);
		signal(stop_signal(), SIG_DFL);
		raise(stop_signal());
	}
	return run.status;
}

const struct command consume_command = {
	.name = "consume",
	.operands = "TOPIC...",
	.summary = "Print records, a value a line, merged by the time of their append",
	.help = "A TOPIC may be a glob, such as 'svc.*'.\n\n"
		"  -f, --follow        wait for more records, and for more topics that match\n"
		"  -p, --partition N   read this partition alone\n"
		"  -c, --count N       stop after N records\n"
		"  --from WHERE        earliest (the default), latest, an offset, or -N for the\n"
		"                      last N records of each partition\n"
		"  --since TIME        start at 2025-03-01T14:00:00Z, '2025-03-01 15:00' (local),\n"
		"                      @SECONDS or -10m\n"
		"  --until TIME        stop after this time\n"
		"  -0, --null          end each value with NUL, not with a newline\n"
		"  --raw               restore the stream exactly: rejoin split lines, and add no\n"
		"                      newline where there was none\n"
		"  --json              print an object a line, with key, headers and sender\n"
		"  --format FORMAT     such as '%o %k %s\\n'. %s value, %k key, %S %K their sizes,\n"
		"                      %h headers, %t topic, %p partition, %o offset, %d time,\n"
		"                      %T time in ms, %P pid, %u uid, %g gid, %c comm, %C cgroup\n",
	.run = run_consume,
};
