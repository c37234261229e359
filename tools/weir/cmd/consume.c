// SPDX-License-Identifier: GPL-2.0
/* weir consume */
#include <limits.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "../../common/group.h"
#include "../../common/parse.h"
#include "../../common/signals.h"
#include "../../common/sources.h"
#include "../../common/system.h"
#include "../../common/text.h"
#include "../admin/new_group.h"
#include "../cli/pager.h"
#include "../consume/last_lines.h"
#include "../consume/output_commit.h"
#include "../consume/time_range.h"
#include "../filter/hidden_drops.h"
#include "../filter/name_watch.h"
#include "../filter/selection.h"
#include "../record/pieces.h"
#include "../record/print.h"
#include "commands.h"

#define POLL_INTERVAL_MAX_MS (24 * 3600000ULL)
#define BACKLOG_CHECK_NS (100 * NS_PER_MS)
/* How many lines a member may print beyond -c while it waits for a split line to end. */
#define COUNT_SLACK 256

struct consumption {
	struct sources sources;
	struct record_style style;
	struct weir_filter *filter;
	uint64_t most;
	uint64_t last; /* for -n; otherwise UINT64_MAX */
	uint32_t user;
	int64_t until;

	struct output_commits commits;
	struct hidden_drops drops;
	struct name_watch names;
	struct pieces pieces;
	struct time_range range;
	struct places places;
	uint64_t printed;
	bool finished;
	int status;
};

/*
 * A seek stops at the partition's end, so records that arrive later may still lie before the start
 * that --from or --since asked for.
 */
static bool is_before_start(const struct consumption *run, const struct weir_record *record)
{
	const struct weir_consumer_options *start = &run->sources.options;

	/* A group starts at its committed offset, whatever the options say. */
	if (start->group)
		return false;
	if (start->whence == WEIR_SEEK_OFFSET)
		return record->offset < start->from;
	return start->whence == WEIR_SEEK_TIME && record->time < (int64_t)start->from;
}

/* With -n, reading starts at a line's first piece, and other lines may end before that one. */
static bool is_before_last(struct consumption *run, const struct weir_record *record,
			   uint64_t last_offset)
{
	return run->last != UINT64_MAX &&
	       last_offset < places_of(&run->places, run->sources.consumer, record)->first;
}

static bool judges_records(const struct consumption *run)
{
	return run->filter || run->until != INT64_MAX;
}

/* Whether --until and the filter let @view, which is a whole line, be printed. */
static bool passes(struct consumption *run, const struct record_view *view)
{
	const struct weir_record *record = view->record;

	if (record->time > run->until) {
		time_range_note_late(&run->range, record);
		run->commits.incomplete = true;
		return false;
	}
	if (!run->filter)
		return true;
	if (run->names.count)
		name_watch_see(&run->names, view);
	if (view_passes(view, run->filter))
		return true;
	if (record->header_count && !is_before_start(run, record))
		hidden_drops_count(&run->drops, view);
	return false;
}

/* The consumer's accept callback. Possible pieces pass, and are filtered once they are joined. */
static int accept_record(const struct weir_record *record, void *context)
{
	struct consumption *run = context;

	return pieces_may_include(&run->pieces, record) ||
	       passes(run, &(struct record_view){ .record = record });
}

/* The partition's next owner starts at our commit, so first commit all that was printed. */
static void on_assignment(struct weir_consumer *consumer, uint32_t type, uint32_t topic,
			  uint32_t partition, void *context)
{
	struct consumption *run = context;
	struct split_line *line;

	if (type == WEIR_REVOKED && run->commits.first < run->commits.count)
		output_commits_drain(&run->commits, consumer, !run->pieces.count, NULL, NULL);
	if (type == WEIR_GAINED)
		return;
	output_commits_forget(&run->commits, consumer, topic, partition);
	/* Pieces of unfinished lines are not committed, so the next owner reads them again. */
	pieces_give_up(&run->pieces, topic, partition);
	while ((line = pieces_take(&run->pieces)))
		split_line_free(line);
}

static void parse_options(struct consumption *run, int argc, char **argv)
{
	enum {
		OPTION_FROM = OPTION_OWN,
		OPTION_SINCE,
		OPTION_UNTIL,
		OPTION_FORMAT,
		OPTION_COLOR,
		OPTION_RAW,
		OPTION_REPLICATED,
		OPTION_ASSIGNOR,
		OPTION_POLL_INTERVAL,
		OPTION_USER,
		OPTION_CHANGE_GROUP,
		OPTION_TAG,
		OPTION_WHERE,
		OPTION_RATE
	};
	static const struct option options[] = {
		{ "follow", no_argument, NULL, 'f' },
		{ "partition", required_argument, NULL, 'p' },
		{ "count", required_argument, NULL, 'c' },
		{ "lines", required_argument, NULL, 'n' },
		{ "null", no_argument, NULL, '0' },
		{ "from", required_argument, NULL, OPTION_FROM },
		{ "since", required_argument, NULL, OPTION_SINCE },
		{ "until", required_argument, NULL, OPTION_UNTIL },
		{ "format", required_argument, NULL, OPTION_FORMAT },
		{ "color", required_argument, NULL, OPTION_COLOR },
		{ "raw", no_argument, NULL, OPTION_RAW },
		{ "replicated", no_argument, NULL, OPTION_REPLICATED },
		{ "group", required_argument, NULL, 'g' },
		{ "assignor", required_argument, NULL, OPTION_ASSIGNOR },
		{ "poll-interval", required_argument, NULL, OPTION_POLL_INTERVAL },
		{ "user", required_argument, NULL, OPTION_USER },
		{ "change-group", no_argument, NULL, OPTION_CHANGE_GROUP },
		{ "tag", required_argument, NULL, OPTION_TAG },
		{ "where", required_argument, NULL, OPTION_WHERE },
		{ "rate", required_argument, NULL, OPTION_RATE },
		{ 0 },
	};
	static const char *const assignors[] = { "sticky", "range", "round-robin", NULL };
	struct weir_consumer_options *start = &run->sources.options;
	bool has_from = false, has_since = false;
	struct selection selection = { 0 };
	const char *colour = "auto";
	int64_t since = INT64_MIN;
	int option;

	while ((option = next_option(argc, argv, "fg:p:c:n:0", options)) != -1) {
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
		case 'n':
			run->last = parse_number("-n", optarg, 0, INT64_MAX);
			break;
		case '0':
			run->style.separator = '\0';
			break;
		case OPTION_FROM:
			if (!parse_position("--from", optarg, &start->whence, &start->from))
				usage_error(
					"--from takes earliest, latest, an offset or -N, not '%s'; %s",
					optarg, "for a time, use --since");
			has_from = true;
			break;
		case OPTION_SINCE:
			since = parse_time("--since", optarg);
			start->whence = WEIR_SEEK_TIME;
			start->from = MAX(since, 0);
			has_since = true;
			break;
		case OPTION_UNTIL:
			run->until = parse_end_time("--until", optarg);
			break;
		case OPTION_FORMAT:
			set_format(&run->style, optarg);
			break;
		case OPTION_COLOR:
			colour = optarg;
			break;
		case OPTION_REPLICATED:
			start->flags |= WEIR_CONSUMER_REPLICATED;
			break;
		case OPTION_RAW:
			run->style.raw = true;
			break;
		case 'g':
			start->group = parse_group("-g", optarg);
			start->flags |= WEIR_CONSUMER_MANUAL_COMMIT;
			start->on_assignment = on_assignment;
			break;
		case OPTION_ASSIGNOR:
			start->sharing = WEIR_SHARE_STICKY +
					 parse_choice("--assignor", optarg, assignors);
			break;
		case OPTION_USER:
			run->user = parse_user("--user", optarg);
			break;
		case OPTION_CHANGE_GROUP:
			start->flags |= WEIR_CONSUMER_CHANGE_GROUP;
			break;
		case OPTION_POLL_INTERVAL:
			start->poll_interval_ms = parse_duration("--poll-interval", optarg,
								 POLL_INTERVAL_MAX_MS);
			if (!start->poll_interval_ms)
				usage_error("--poll-interval must be at least 1ms");
			break;
		case OPTION_TAG:
			set_expression("--tag", optarg, &selection.tags);
			break;
		case OPTION_WHERE:
			set_expression("--where", optarg, &selection.sql);
			break;
		case OPTION_RATE:
			parse_rate("--rate", optarg, start);
			break;
		default:
			run->style.json = true;
		}
	}
	if (start->group && start->flags & WEIR_CONSUMER_ONE_PARTITION)
		usage_error("-g and -p do not go together: a group assigns the partitions");
	if (!start->group && (start->sharing || start->poll_interval_ms))
		usage_error("--assignor and --poll-interval need -g GROUP");
	if (!start->group &&
	    (run->user != UNNAMED_USER || start->flags & WEIR_CONSUMER_CHANGE_GROUP))
		usage_error("--user and --change-group need -g GROUP");
	if (has_from && has_since)
		usage_error("--from and --since both say where to start; give one");
	if (run->last != UINT64_MAX && (has_from || start->group))
		usage_error("-n says where to start, and so goes with neither --from nor -g");
	/* Records that come after the last were found must not add to them. */
	if (!run->sources.follow)
		run->most = MIN(run->most, run->last);
	if (since > run->until)
		usage_error("--since is later than --until");
	check_style(&run->style);
	run->style.colour = wants_colour(colour);
	run->style.detect_logs = output_is_terminal() && !run->style.raw && run->style.separator;
	expect_operands(argc, argv, 1, INT_MAX);
	run->sources.patterns = argv + optind;
	if (!run->sources.follow)
		start->flags |= WEIR_CONSUMER_TO_END;
	run->filter = compile_selection(&selection);
	start->context = run;
	name_watch_start(&run->names, run->filter);
	if (judges_records(run)) {
		start->filter = run->filter;
		start->accept = accept_record;
		start->flags |= WEIR_CONSUMER_ACCEPT_FILTERS;
	}
}

static void give_up(struct consumption *run)
{
	run->status = EXIT_FAILURE;
	run->finished = true;
}

static bool is_member(const struct consumption *run)
{
	return run->sources.options.group && run->sources.consumer;
}

/* Call it only when every record that a poll gave has been printed, or never will be. */
static void commit_printed(struct consumption *run)
{
	if (is_member(run) &&
	    !output_commits_advance(&run->commits, run->sources.consumer, !run->pieces.count))
		run->finished = true;
}

/*
 * Whether -c has been met. A member goes on while a split line is unfinished, or this run and the
 * next would each print half of it.
 */
static bool has_enough(const struct consumption *run)
{
	if (run->printed < run->most)
		return false;
	return !is_member(run) || !run->pieces.count || run->printed - run->most >= COUNT_SLACK;
}

/*
 * Queue a commit up to @reached. A commit covers every earlier offset, so it must stop before any
 * unprinted piece and any record that --until left out.
 */
static void commit_later(struct consumption *run, const struct weir_record *record,
			 uint64_t reached)
{
	struct weir_record upto = *record;
	uint64_t limit = MIN(pieces_first_held(&run->pieces, record),
			     time_range_first_late(&run->range, record));

	upto.offset = MIN(reached + 1, limit) - 1;
	output_commits_add(&run->commits, &upto);
}

static void count_printed(struct consumption *run)
{
	run->printed++;
	run->finished |= has_enough(run) || !output_ok();
}

static void print_ended_lines(struct consumption *run)
{
	struct split_line *line;

	while ((line = pieces_take(&run->pieces))) {
		const struct record_view view = split_line_view(line);
		const struct weir_record *record = view.record;

		if ((is_member(run) || !has_enough(run)) && !is_before_start(run, record) &&
		    !is_before_last(run, record, split_line_last(line)->offset) &&
		    passes(run, &view)) {
			split_line_print(line, &run->style, run->sources.names[record->topic]);
			count_printed(run);
		}
		if (is_member(run))
			commit_later(run, record, line->reached);
		split_line_free(line);
	}
	run->finished |= has_enough(run);
}

static void print_unfinished_lines(struct consumption *run)
{
	pieces_give_up(&run->pieces, 0, WEIR_ALL_PARTITIONS);
	print_ended_lines(run);
}

static void take_record(struct consumption *run, const struct weir_record *record)
{
	const struct record_style *style = &run->style;
	bool may_be_piece = pieces_concern(&run->pieces, record);
	struct record_view view = { .record = record };

	if (may_be_piece || style->json || style->format || style->detect_logs)
		view = view_of_lent(run->sources.consumer, record);
	if (may_be_piece && pieces_add(&run->pieces, &view)) {
		print_ended_lines(run);
		return;
	}
	/* accept_record() let possible pieces through unfiltered, so filter those here. */
	if (is_before_start(run, record) || is_before_last(run, record, record->offset) ||
	    (run->pieces.pids && !passes(run, &view)))
		return;
	print_record(style, &view, run->sources.names[record->topic]);
	if (is_member(run))
		commit_later(run, record, record->offset);
	count_printed(run);
}

static void print_batch(struct consumption *run, int count)
{
	int done = 0;

	for (; done < count && !run->finished; done++)
		take_record(run, weir_consumer_record(run->sources.consumer, done));
	if (judges_records(run))
		pieces_end_batch(&run->pieces);
	run->commits.incomplete |= done < count;
	/* Past COUNT_SLACK, print the unfinished lines so that the group's offset can advance. */
	if (is_member(run) && has_enough(run))
		print_unfinished_lines(run);
	commit_printed(run);
}

/*
 * At the end of the input. A member leaves a line that is still being written for the group's next
 * run, and prints the other unfinished lines.
 */
static void finish_at_end(struct consumption *run)
{
	for (size_t i = 0; i < run->pieces.count; i++) {
		struct split_line *line = run->pieces.lines[i];

		line->ended = !is_member(run) || line->overtaken ||
			      llabs(wall_time() - split_line_last(line)->time) > PIECE_WAIT_NS;
	}
	print_ended_lines(run);
	run->finished = true;
}

/* Called when a poll finds nothing: print the split lines whose next piece is overdue. */
static void stop_waiting_for_pieces(struct consumption *run)
{
	if (run->printed >= run->most)
		print_unfinished_lines(run);
	pieces_give_up_stale(&run->pieces, steady_time() - PIECE_WAIT_NS);
	print_ended_lines(run);
}

/* With a filter or a rate, a poll can give nothing although there is more to read. */
static bool is_held_back(const struct sources *sources)
{
	const struct weir_consumer_options *options = &sources->options;

	return (options->accept || options->records_per_second || options->bytes_per_second) &&
	       sources_have_backlog(sources);
}

/* @polled_at: the wall time before the poll that found nothing. */
static void wait_for_records(struct consumption *run, int64_t polled_at)
{
	const struct sources *sources = &run->sources;
	int64_t left = INT64_MAX;
	int timeout_ms = -1, commit_ms = output_commits_timeout(&run->commits);

	if (sources->follow)
		hidden_drops_report(&run->drops, sources->names);
	if (sources->follow && run->names.count && run->names.records && !is_held_back(sources))
		name_watch_report(&run->names);
	if (run->pieces.count)
		left = NS_PER_SECOND;
	if (sources->follow && run->until != INT64_MAX) {
		if (polled_at > run->until && time_range_is_read(&run->range, sources)) {
			finish_at_end(run);
			return;
		}
		left = MIN(left,
			   polled_at > run->until ? BACKLOG_CHECK_NS : run->until - polled_at);
	}
	if (sources->next_scan) {
		int64_t to_scan = sources->next_scan - steady_time();

		left = MIN(left, MAX(to_scan, 0));
	}
	if (commit_ms >= 0)
		left = MIN(left, commit_ms * NS_PER_MS);
	if (left != INT64_MAX)
		timeout_ms = (int)MIN(left / NS_PER_MS + 1, INT_MAX);
	if (!wait_for_input(sources->consumer ? weir_consumer_fd(sources->consumer) : -1,
			    timeout_ms))
		run->finished = true;
}

static void tell_loss(struct consumption *run)
{
	const struct weir_loss *loss = weir_consumer_loss(run->sources.consumer);

	/* The rest of a line may be among what was lost. */
	pieces_give_up(&run->pieces, loss->topic, loss->partition);
	print_ended_lines(run);
	run->status |= report_loss(run->sources.names[loss->topic], loss);
	/* A group must get every record, so a loss fails the run. A rewind skips none. */
	if (is_member(run) && loss->cause != WEIR_LOSS_REWOUND)
		run->status = EXIT_FAILURE;
}

static void step(struct consumption *run)
{
	struct sources *sources = &run->sources;
	int64_t polled_at = wall_time();
	const struct weir_loss *loss;
	int result = -EAGAIN;

	if (sources->consumer) {
		/* Once the descriptor has been asked for, an empty poll arms its wake-up. */
		result = weir_consumer_fd(sources->consumer);
		if (result >= 0)
			result = weir_consumer_poll(sources->consumer, 1, 0);
	}
	if (result == -EAGAIN && run->pieces.count && !is_held_back(sources))
		stop_waiting_for_pieces(run);
	/* Commit even if nothing was printed, to store the offset that --from chose. */
	if (result == -EAGAIN || result == -ENODATA)
		commit_printed(run);
	switch (-result) {
	case EAGAIN:
		if (!run->finished)
			wait_for_records(run, polled_at);
		break;
	case EINTR:
		break;
	case ENODATA:
		finish_at_end(run);
		break;
	case EPIPE:
	case EBADMSG:
	case ESTALE:
		tell_loss(run);
		break;
	case ERANGE:
		loss = weir_consumer_loss(sources->consumer);
		note("offset %" PRIu64 " is past the end of '%s' partition %u; %s",
		     sources->options.from, sources->names[loss->topic], loss->partition,
		     "'weir describe' shows its offsets");
		give_up(run);
		break;
	case ENODEV:
		print_unfinished_lines(run);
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

/*
 * Poll, with every partition paused, while the output's reader catches up. A member that does not
 * poll is expelled from its group.
 */
static void stay_in_group(void *context)
{
	struct consumption *run = context;
	int result;

	for (size_t i = 0; i < run->sources.count; i++)
		if (run->sources.all[i].number >= 0)
			weir_consumer_pause(run->sources.consumer, run->sources.all[i].number,
					    WEIR_ALL_PARTITIONS);
	result = weir_consumer_poll(run->sources.consumer, 1, 0);
	if (result == -EPIPE || result == -EBADMSG || result == -ESTALE)
		tell_loss(run);
}

static void finish_commits(struct consumption *run)
{
	if (is_member(run)) {
		output_commits_drain(&run->commits, run->sources.consumer, !run->pieces.count,
				     stay_in_group, run);
		run->status |= sync_group(run->sources.consumer, run->sources.options.group);
	}
	run->status |= output_commits_end(&run->commits);
}

static int run_consume(int argc, char **argv)
{
	static char output_buffer[64 << 10];
	struct consumption run = {
		.sources.options = WEIR_INIT(weir_consumer_options, .flags = WEIR_CONSUMER_MERGE),
		.style.separator = '\n',
		.most = UINT64_MAX,
		.last = UINT64_MAX,
		.user = UNNAMED_USER,
		.until = INT64_MAX,
	};
	int missed = EXIT_SUCCESS;
	struct stat output;
	bool to_file;

	parse_options(&run, argc, argv);
	if (run.sources.options.group &&
	    act_as_user(run.user, run.sources.options.group, run.sources.patterns))
		return EXIT_FAILURE;
	if (run.sources.options.group)
		output_commits_start(&run.commits, run.sources.options.poll_interval_ms);
	setvbuf(stdout, output_buffer, _IOFBF, sizeof(output_buffer));
	/* Show progress only for a file: a pipe's reader may be using the same terminal. */
	to_file = !fstat(STDOUT_FILENO, &output) && S_ISREG(output.st_mode);
	catch_stop_signals();

	if (run.sources.options.group && run.sources.options.whence == WEIR_SEEK_EARLIEST)
		missed = report_earlier_losses(run.sources.options.group, run.sources.patterns);
	if (run.last != UINT64_MAX)
		run.status = find_last_lines(&run.sources, run.filter, run.until, run.last,
					     &run.places);
	run.status = run.status ?: sources_open(&run.sources);
	places_seek(&run.places, &run.sources);
	run.style.hide_topic = run.sources.count == 1 && !run.sources.next_scan;
	run.finished = run.status || !run.most;
	while (!run.finished && !stop_signal()) {
		step(&run);
		if (!run.finished && sources_rescan(&run.sources))
			give_up(&run);
		if (to_file && !run.sources.follow)
			progress_show(run.printed, 0, 0);
	}
	/* A group's next run reads the uncommitted pieces again, and can then join them. */
	if (!run.sources.options.group)
		print_unfinished_lines(&run);
	hidden_drops_report(&run.drops, run.sources.names);
	name_watch_end(&run.names);
	finish_commits(&run);
	run.status |= missed | sources_close(&run.sources);
	pieces_free(&run.pieces);
	time_range_free(&run.range);
	places_free(&run.places);
	weir_filter_free(run.filter);

	/*
	 * A signal is the normal end of --follow. Otherwise the exit status must show that the
	 * output is incomplete.
	 */
	if (!run.sources.follow)
		die_of_stop_signal(run.status);
	return run.status;
}

const struct command consume_command = {
	.name = "consume",
	.operands = "TOPIC...",
	.summary = "Print records, a value a line, merged by the time of their append",
	.help = "A TOPIC may be a glob, such as 'svc.*'.\n\n"
		"  -f, --follow        wait for more records, and for more topics that match\n"
		"  -g, --group GROUP   share the partitions with the group's other members, start\n"
		"                      at its offsets, and commit what is synced to a file, or\n"
		"                      has been read from a pipe\n"
		"  --assignor NAME     with -g: sticky (the default), range or round-robin\n"
		"  --poll-interval D   with -g: how long the output may stall before the\n"
		"                      partitions go to other members (5m)\n"
		"  --change-group      with -g: give the group this filter, or end its being a queue\n"
		"  --user USER         with -g: run as USER, and so in that user's group; needs root\n"
		"  -p, --partition N   read this partition alone\n"
		"  -c, --count N       stop after N records\n"
		"  -n, --lines N       start at the last N records that match, over all partitions\n"
		"  --from WHERE        earliest (the default), latest, an offset, or -N for the\n"
		"                      last N records of each partition; with -g, only where the\n"
		"                      group has no offset\n"
		"  --since TIME        from 2025-03-01T14:00:00Z, '2025-03-01 15:00' (local), 10:00,\n"
		"                      yesterday, '1 hour ago', -10m or @SECONDS on\n"
		"  --until TIME        only records up to this time\n"
		"  --tag TAGS          only records with one of these tags, such as 'A || B'\n"
		"  --where SQL         only records for which this is true, such as\n"
		"                      \"severity <= 3 AND value CONTAINS 'disk'\". A name is a header,\n"
		"                      or key, value, size, time, partition, offset, pid, uid, gid,\n"
		"                      comm, cgroup, unit, attested, relayed or json.PATH\n"
		"  --rate N/s          at most N records a second, or bytes with a unit: 10M/s\n"
		"  -0, --null          end each value with NUL, not with a newline\n"
		"  --replicated        only what the topic's followers have confirmed\n"
		"  --raw               restore the stream exactly: add no newline where there was none\n"
		"  --json              print an object a line, with key, headers and sender\n"
		"  --format log        time, unit, program, pid, severity and message; the default\n"
		"                      on a terminal for what weir syslog and weir run stored\n"
		"  --color WHEN        in the log format: auto (the default), always or never\n"
		"  --format FORMAT     such as '%o %k %s\\n'. %s value, %k key, %S %K their sizes,\n"
		"                      %h headers, %t topic, %p partition, %o offset, %d time,\n"
		"                      %T time in ms, %P pid, %u uid, %g gid, %c comm, %C cgroup,\n"
		"                      %U unit, %a attested, %r relayed\n",
	.run = run_consume,
};
