// SPDX-License-Identifier: GPL-2.0
/* weir logs */
#include <ctype.h>
#include <limits.h>
#include <sys/param.h>

#include "../../common/group.h"
#include "../../common/parse.h"
#include "../../common/signals.h"
#include "../../common/system.h"
#include "../admin/store.h"
#include "../cli/pager.h"
#include "../filter/hidden_drops.h"
#include "../filter/name_watch.h"
#include "../filter/selection.h"
#include "../logs/query.h"
#include "../logs/tally.h"
#include "../record/log_line.h"
#include "../search/history.h"
#include "../search/tail.h"
#include "commands.h"

#define USUAL_LINES 10
#define ALL_LINES UINT64_MAX

enum output {
	OUTPUT_SHORT,
	OUTPUT_CAT,
	OUTPUT_JSON
};

struct logs {
	struct query query;
	char **patterns;
	uint64_t lines;
	bool oldest; /* -n +N */
	bool follow;
	bool reverse;
	bool paged;
	bool colour;
	bool hide_topic;
	enum output output;
	struct tally tally;

	struct history history;
	struct tail tail;
	struct places places;
	struct hidden_drops drops;
	struct name_watch names;
	uint64_t shown;
};

static bool is_count(const char *text)
{
	text += *text == '+';
	return !strcmp(text, "all") || (*text && !text[strspn(text, "0123456789")]);
}

/* As for journalctl, the number may be left out, or be the next argument. */
static void parse_lines(struct logs *logs, int argc, char **argv)
{
	const char *text = optarg;

	if (!text && optind < argc && is_count(argv[optind]))
		text = argv[optind++];
	logs->oldest = text && *text == '+';
	if (!text)
		logs->lines = USUAL_LINES;
	else if (!strcmp(text, "all"))
		logs->lines = ALL_LINES;
	else
		logs->lines = parse_number("-n", text + logs->oldest, 0, INT64_MAX);
}

/* As for journalctl, a pattern with no capital letter matches either case. */
static bool has_capital(const char *pattern)
{
	while (*pattern && !isupper((unsigned char)*pattern))
		pattern++;
	return *pattern;
}

static void check_options(const struct logs *logs)
{
	if (logs->follow && (logs->reverse || logs->oldest || logs->tally.field))
		usage_error("-f goes with none of -r, -n +N and --count-by");
	if (logs->reverse && logs->oldest)
		usage_error("-r and -n +N do not go together");
	if (logs->query.since > logs->query.until)
		usage_error("--since is later than --until");
}

static void parse_options(struct logs *logs, int argc, char **argv)
{
	enum {
		OPTION_WHERE = OPTION_OWN,
		OPTION_COUNT_BY,
		OPTION_CASE,
		OPTION_COLOR,
		OPTION_NO_PAGER
	};
	static const struct option options[] = {
		{ "follow", no_argument, NULL, 'f' },
		{ "lines", optional_argument, NULL, 'n' },
		{ "reverse", no_argument, NULL, 'r' },
		{ "unit", required_argument, NULL, 'u' },
		{ "priority", required_argument, NULL, 'p' },
		{ "identifier", required_argument, NULL, 't' },
		{ "grep", required_argument, NULL, 'g' },
		{ "case-sensitive", optional_argument, NULL, OPTION_CASE },
		{ "since", required_argument, NULL, 'S' },
		{ "until", required_argument, NULL, 'U' },
		{ "where", required_argument, NULL, OPTION_WHERE },
		{ "output", required_argument, NULL, 'o' },
		{ "count-by", required_argument, NULL, OPTION_COUNT_BY },
		{ "color", required_argument, NULL, OPTION_COLOR },
		{ "no-pager", no_argument, NULL, OPTION_NO_PAGER },
		{ 0 },
	};
	static const char *const outputs[] = { "short", "cat", "json", NULL };
	const char *grep = NULL, *colour = "auto", *field = NULL;
	struct query *query = &logs->query;
	struct selection selection = { 0 };
	int option, case_sensitive = -1;
	bool has_lines = false;

	while ((option = next_option(argc, argv, "fn::ru:p:t:g:S:U:o:", options)) != -1) {
		switch (option) {
		case 'f':
			logs->follow = true;
			break;
		case 'n':
			parse_lines(logs, argc, argv);
			has_lines = true;
			break;
		case 'r':
			logs->reverse = true;
			break;
		case 'u':
			query_add_unit(query, optarg);
			break;
		case 'p':
			query->severities = parse_severities("-p", optarg);
			break;
		case 't':
			*APPEND(query->programs, query->program_count) = optarg;
			break;
		case 'g':
			set_expression("-g", optarg, &grep);
			break;
		case OPTION_CASE:
			case_sensitive = !optarg || parse_yes("--case-sensitive", optarg);
			break;
		case 'S':
			query->since = parse_time("--since", optarg);
			break;
		case 'U':
			query->until = parse_end_time("--until", optarg);
			break;
		case OPTION_WHERE:
			set_expression("--where", optarg, &selection.sql);
			break;
		case 'o':
			logs->output = parse_choice("-o", optarg, outputs);
			break;
		case OPTION_COUNT_BY:
			field = optarg;
			break;
		case OPTION_COLOR:
			colour = optarg;
			break;
		case OPTION_NO_PAGER:
			logs->paged = false;
			break;
		default:
			logs->output = OUTPUT_JSON;
		}
	}
	if (field)
		tally_start(&logs->tally, field);
	check_options(logs);
	if (logs->follow && !has_lines && query->since == INT64_MIN)
		logs->lines = USUAL_LINES;
	if (grep)
		query->grep = regex_compile("-g", grep,
					    case_sensitive < 0 ? !has_capital(grep) :
								 !case_sensitive);
	query->filter = compile_selection(&selection);
	logs->colour = wants_colour(colour);
	logs->patterns = argv + optind;
}

static bool accept_line(const struct record_view *view, void *context)
{
	struct logs *logs = context;
	const struct query *query = &logs->query;

	if (logs->names.count)
		name_watch_see(&logs->names, view);
	if (query_matches(&logs->query, view))
		return true;
	if (view->record->header_count && !logs->history.search.counting &&
	    view->record->time >= query->since && view->record->time <= query->until)
		hidden_drops_count(&logs->drops, view);
	return false;
}

static void show(struct logs *logs, const struct record_view *view, const char *topic)
{
	struct text message;

	logs->shown++;
	if (logs->output == OUTPUT_JSON) {
		print_json(entry_json(view, topic));
	} else if (logs->output == OUTPUT_SHORT) {
		print_log_line(view, log_time(view->record), logs->hide_topic ? NULL : topic,
			       logs->colour);
	} else {
		message = log_fields_of(view).message;
		print_lines(message.bytes, message.length);
	}
}

static struct sources sources_for(const struct logs *logs)
{
	static char *everything[2] = { "*" };

	return (struct sources){
		.patterns = *logs->patterns ? logs->patterns : everything,
		.options = WEIR_INIT(weir_consumer_options, .flags = WEIR_CONSUMER_MERGE),
		.follow = logs->follow,
		.logs_only = true,
		.quiet = !*logs->patterns,
	};
}

static int show_history(struct logs *logs)
{
	struct history *history = &logs->history;
	uint64_t most = logs->reverse || logs->oldest ? logs->lines : ALL_LINES;
	const struct log_entry *entry;
	int status;

	history->sources = sources_for(logs);
	history->search = (struct search){ accept_line, logs, logs->query.since, logs->query.until,
					   .will_follow = logs->follow };
	status = history_open(history);
	if (status)
		return status | history_close(history);
	logs->hide_topic = history->sources.live == 1 && !history->sources.next_scan;
	if (logs->reverse)
		history_reverse(history);
	else if (logs->lines != ALL_LINES && !logs->oldest)
		history_keep_last(history, logs->lines);
	if (logs->paged && !logs->follow)
		pager_start();
	for (; most && output_ok() && (entry = history_next(history)); most--) {
		const char *topic = history->sources.names[entry->record.topic];
		const struct record_view view = entry_view(entry);

		if (logs->tally.field)
			tally_add(&logs->tally, entry, topic);
		else
			show(logs, &view, topic);
	}
	if (logs->tally.field) {
		logs->shown = logs->tally.count;
		tally_print(&logs->tally, logs->output == OUTPUT_JSON);
	}
	history_places(history, &logs->places);
	output_flush();
	hidden_drops_report(&logs->drops, history->sources.names);
	logs->follow &= output_ok();
	return history_close(history);
}

static void follow_line(const struct record_view *view, uint64_t last_offset, void *context)
{
	struct logs *logs = context;
	struct tail *tail = &logs->tail;
	struct place *place = places_of(&logs->places, tail->sources.consumer, view->record);
	bool is_new = last_offset >= place->first;

	place->known = true;
	place->first = MAX(place->first, last_offset + 1);
	place->read_from = MIN(place->first, pieces_first_held(&tail->pieces, view->record));
	if (is_new && accept_line(view, logs))
		show(logs, view, tail->sources.names[view->record->topic]);
}

static void follow_loss(const struct weir_loss *loss, void *context)
{
	struct logs *logs = context;

	logs->tail.status |= report_loss(logs->tail.sources.names[loss->topic], loss);
}

/* False if there is no reason to go on. */
static bool await_lines(struct logs *logs)
{
	const struct sources *sources = &logs->tail.sources;
	int64_t left = logs->query.until - wall_time();
	int timeout_ms = tail_timeout(&logs->tail);

	hidden_drops_report(&logs->drops, sources->names);
	name_watch_report(&logs->names);
	if (logs->query.until < INT64_MAX && (unsigned int)timeout_ms > 1000)
		timeout_ms = 1000;
	return (logs->query.until == INT64_MAX || left > -LOG_TIME_SLACK_NS) &&
	       wait_for_input(sources->consumer ? weir_consumer_fd(sources->consumer) : -1,
			      timeout_ms);
}

static int follow(struct logs *logs)
{
	struct tail *tail = &logs->tail;

	*tail = (struct tail){ sources_for(logs), follow_line, follow_loss, .context = logs };
	tail->sources.quiet = true;
	if (sources_open(&tail->sources))
		return EXIT_FAILURE | tail_close(tail);
	places_seek(&logs->places, &tail->sources);
	while (!stop_signal() && output_ok()) {
		int result = tail_step(tail);

		if (result == -ESHUTDOWN) {
			output_flush();
			places_forget_memory(&logs->places);
			result = -tail_reopen(tail);
			tail->status |= -result;
			places_seek(&logs->places, &tail->sources);
		} else if (result == -ENODEV) {
			tail->status |= sources_drop_deleted(&tail->sources);
			result = 0;
		}
		if (result == -EAGAIN ? !await_lines(logs) : result < 0)
			break;
		if (sources_rescan(&tail->sources))
			return EXIT_FAILURE | tail_close(tail);
	}
	tail_flush(tail);
	return tail_close(tail);
}

static int run_logs(int argc, char **argv)
{
	static char output_buffer[64 << 10];
	static struct logs logs = {
		.query = { .since = INT64_MIN, .until = INT64_MAX, .severities = ALL_SEVERITIES },
		.lines = ALL_LINES,
		.paged = true,
	};
	int status = EXIT_SUCCESS;

	parse_options(&logs, argc, argv);
	setvbuf(stdout, output_buffer, _IOFBF, sizeof(output_buffer));
	name_watch_start(&logs.names, logs.query.filter);
	catch_stop_signals_without_deadline();
	if (!logs.follow || await_store_at_start())
		status = show_history(&logs);
	if (logs.follow && !stop_signal() && (!status || logs.history.count))
		status |= follow(&logs);
	status = pager_finish(status);
	name_watch_end(&logs.names);
	if (!logs.shown && !logs.follow && !status && logs.lines && isatty(STDERR_FILENO))
		note("no entries");
	/* As grep does. */
	if ((!logs.shown && !logs.follow && logs.query.grep) || regex_gave_up(logs.query.grep))
		status = EXIT_FAILURE;
	places_free(&logs.places);
	query_free(&logs.query);
	if (!logs.follow)
		die_of_stop_signal(status);
	return status;
}

const struct command logs_command = {
	.name = "logs",
	.operands = "[TOPIC...]",
	.summary = "Search logs, with journalctl's options",
	.help = "A TOPIC may be a glob. With none, it reads every topic that you may.\n\n"
		"  -f, --follow          show the last 10 lines, and wait for more\n"
		"  -n, --lines [N]       only the last N that match (10), the first +N, or all\n"
		"  -r, --reverse         newest first\n"
		"  -u, --unit UNIT       from this systemd unit, or glob; may be repeated\n"
		"  -p, --priority LEVEL  this severe or more, such as err or 3; or err..notice\n"
		"  -t, --identifier NAME from this program, or collected file; may be repeated\n"
		"  -g, --grep REGEX      whose message matches; in any case if REGEX is lower case\n"
		"  --case-sensitive[=no] decide that yourself\n"
		"  -S, --since TIME      such as 10:00, yesterday, '1 hour ago' or -10m\n"
		"  -U, --until TIME      only up to this time\n"
		"  --where SQL           for which this is true, such as \"json.status >= 500\"\n"
		"  --count-by FIELD      count them by unit, application, severity, topic, or any\n"
		"                        field of --where\n"
		"  -o, --output FORMAT   short (the default), cat for the message alone, or json\n"
		"  --json                the same as -o json\n"
		"  --color WHEN          auto (the default), always or never\n"
		"  --no-pager            do not run $PAGER on a terminal\n",
	.run = run_logs,
};
