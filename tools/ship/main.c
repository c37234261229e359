// SPDX-License-Identifier: GPL-2.0
/*
 * weir-ship(1). Each file calls only those in the rows below its own, and tools/weir's folders.
 *
 *   shipper.c                    batches, retries and commits
 *   otlp_http.c command.c        the two sinks; and refused.c, which keeps what they refuse
 *   otlp_logs.c protobuf.c       OpenTelemetry's messages
 */
#include <limits.h>
#include <signal.h>
#include <sys/param.h>

#include "../common/group.h"
#include "../common/parse.h"
#include "../common/signals.h"
#include "../weir/admin/store.h"
#include "../weir/cli/options.h"
#include "shipper.h"

#define HOUR_MS 3600000
/* How long an outage may last in a run that has an end. A command gets no second try there. */
#define USUAL_RETRY_MS 30000
#define UNSET INT64_MIN

struct arguments {
	struct otlp_options otlp;
	char **command;
	int64_t timeout_ms;
	uint32_t user;
};

/* Take what follows "--" off the arguments, since getopt would mix it with the topics. */
static char **take_command(int *argc, char **argv)
{
	for (int i = 1; i < *argc; i++) {
		if (strcmp(argv[i], "--") != 0)
			continue;
		argv[i] = NULL;
		*argc = i;
		return argv[i + 1] ? argv + i + 1 : NULL;
	}
	return NULL;
}

static void check_options(const struct shipper *shipper, const struct arguments *arguments)
{
	const struct otlp_options *otlp = &arguments->otlp;

	if (!shipper->tail.sources.options.group)
		usage_error("ship needs -g GROUP, which remembers how far it has come");
	if (!otlp->url == !arguments->command)
		usage_error("ship needs either --otlp URL or -- COMMAND");
	if (!otlp->url && (otlp->header_file || otlp->ca_file || otlp->certificate_file ||
			   otlp->key_file || otlp->plain))
		usage_error("-F, --ca, --cert, --key and --no-gzip need --otlp");
	if (!arguments->timeout_ms || !shipper->batch_bytes)
		usage_error("--timeout and --batch-size must be above 0");
}

static void parse_options(struct shipper *shipper, struct arguments *arguments, int argc,
			  char **argv)
{
	enum {
		OPTION_OTLP = OPTION_OWN,
		OPTION_CA,
		OPTION_CERT,
		OPTION_KEY,
		OPTION_NO_GZIP,
		OPTION_BATCH,
		OPTION_BATCH_SIZE,
		OPTION_LINGER,
		OPTION_TIMEOUT,
		OPTION_RETRY_FOR,
		OPTION_REFUSED,
		OPTION_FROM,
		OPTION_USER
	};
	static const struct option options[] = {
		{ "group", required_argument, NULL, 'g' },
		{ "follow", no_argument, NULL, 'f' },
		{ "otlp", required_argument, NULL, OPTION_OTLP },
		{ "file", required_argument, NULL, 'F' },
		{ "ca", required_argument, NULL, OPTION_CA },
		{ "cert", required_argument, NULL, OPTION_CERT },
		{ "key", required_argument, NULL, OPTION_KEY },
		{ "no-gzip", no_argument, NULL, OPTION_NO_GZIP },
		{ "batch", required_argument, NULL, OPTION_BATCH },
		{ "batch-size", required_argument, NULL, OPTION_BATCH_SIZE },
		{ "linger", required_argument, NULL, OPTION_LINGER },
		{ "timeout", required_argument, NULL, OPTION_TIMEOUT },
		{ "retry-for", required_argument, NULL, OPTION_RETRY_FOR },
		{ "refused", required_argument, NULL, OPTION_REFUSED },
		{ "from", required_argument, NULL, OPTION_FROM },
		{ "user", required_argument, NULL, OPTION_USER },
		{ 0 },
	};
	static const char *const starts[] = { "earliest", "latest", NULL };
	struct sources *sources = &shipper->tail.sources;
	int option;

	arguments->command = take_command(&argc, argv);
	while ((option = next_option(argc, argv, "g:fF:", options)) != -1) {
		switch (option) {
		case 'g':
			sources->options.group = parse_group("-g", optarg);
			break;
		case 'f':
			sources->follow = true;
			break;
		case OPTION_OTLP:
			arguments->otlp.url = optarg;
			break;
		case 'F':
			arguments->otlp.header_file = optarg;
			break;
		case OPTION_CA:
			arguments->otlp.ca_file = optarg;
			break;
		case OPTION_CERT:
			arguments->otlp.certificate_file = optarg;
			break;
		case OPTION_KEY:
			arguments->otlp.key_file = optarg;
			break;
		case OPTION_NO_GZIP:
			arguments->otlp.plain = true;
			break;
		case OPTION_BATCH:
			shipper->batch_records = parse_number("--batch", optarg, 1, 100000);
			break;
		case OPTION_BATCH_SIZE:
			shipper->batch_bytes = parse_size("--batch-size", optarg, 64 << 20);
			break;
		case OPTION_LINGER:
			shipper->linger_ms = (int64_t)parse_duration("--linger", optarg, HOUR_MS);
			break;
		case OPTION_TIMEOUT:
			arguments->timeout_ms = (int64_t)parse_duration("--timeout", optarg,
									HOUR_MS);
			break;
		case OPTION_RETRY_FOR:
			shipper->retry_ms = (int64_t)parse_duration("--retry-for", optarg, INT_MAX);
			break;
		case OPTION_REFUSED:
			shipper->refused_topic = optarg;
			break;
		case OPTION_FROM:
			sources->options.whence = parse_choice("--from", optarg, starts) ?
							  WEIR_SEEK_LATEST :
							  WEIR_SEEK_EARLIEST;
			break;
		case OPTION_USER:
			arguments->user = parse_user("--user", optarg);
			break;
		default:
			usage_error("ship has no --json");
		}
	}
	expect_operands(argc, argv, 1, INT_MAX);
	sources->patterns = argv + optind;
	check_options(shipper, arguments);
}

static int run_ship(int argc, char **argv)
{
	static struct shipper shipper = {
		.batch_records = 2000,
		.batch_bytes = 1 << 20,
		.linger_ms = 200,
		.retry_ms = UNSET,
	};
	struct arguments arguments = { .timeout_ms = UNSET, .user = UNNAMED_USER };
	struct sources *sources = &shipper.tail.sources;
	int status = EXIT_SUCCESS;

	sources->options = WEIR_INIT(weir_consumer_options);
	sources->logs_only = true;
	parse_options(&shipper, &arguments, argc, argv);
	sources->except = shipper.refused_topic;
	if (shipper.retry_ms == UNSET)
		shipper.retry_ms = sources->follow ? -1 : arguments.command ? 0 : USUAL_RETRY_MS;
	if (arguments.timeout_ms == UNSET)
		arguments.timeout_ms = arguments.command ? 5 * 60000 : 30000;
	/* Between two polls it may send a batch, a probe and the last of what the poll gave. */
	sources->options.poll_interval_ms = 5 * 60000 + 4 * arguments.timeout_ms;
	sources->options.max_records = MIN(shipper.batch_records, 256);
	shipper.sink = arguments.command ?
			       command_sink_open(arguments.command, arguments.timeout_ms) :
			       otlp_sink_open(&arguments.otlp, arguments.timeout_ms);
	catch_stop_signals_without_deadline();
	if (!sources->follow || await_store_at_start()) {
		status = act_as_user(arguments.user, sources->options.group, sources->patterns);
		status = status ?: shipper_run(&shipper);
	}
	shipper.sink->close(shipper.sink);
	if (!sources->follow)
		die_of_stop_signal(status);
	return status;
}

static const struct command ship_command = {
	.name = "ship",
	.operands = "TOPIC... -g GROUP --otlp URL | -- COMMAND...",
	.summary = "Send logs to an OpenTelemetry receiver or a command, at least once",
	.help = "A TOPIC may be a glob. COMMAND reads a batch as JSON Lines. Its status 0 commits\n"
		"the batch, 65 refuses a line in it for good, and any other is a failure.\n\n"
		"  -g, --group GROUP     start at this group's offsets, and commit what is accepted\n"
		"  -f, --follow          wait for more, through outages and restarts of weir\n"
		"  --otlp URL            post to this OTLP/HTTP receiver; a bare one gets /v1/logs\n"
		"  -F, --file FILE       HTTP headers to send, a 'Name: value' on each line\n"
		"  --ca FILE             trust these certificates, and not the system's\n"
		"  --cert FILE           a client certificate\n"
		"  --key FILE            and its key\n"
		"  --no-gzip             do not compress requests\n"
		"  --batch N             the most lines in a batch (2000)\n"
		"  --batch-size SIZE     and about the most bytes (1M)\n"
		"  --linger DURATION     how long a line waits for its batch to fill (200ms)\n"
		"  --timeout DURATION    for one request (30s), or one run of COMMAND (5m)\n"
		"  --retry-for DURATION  give up on an outage after this: never with -f, and\n"
		"                        otherwise 30s, or at once for COMMAND\n"
		"  --refused TOPIC       keep refused lines here, not in a topic that it makes\n"
		"  --from WHERE          earliest (the default) or latest, for a new group\n"
		"  --user USER           run as USER, and so in that user's group; needs root\n",
	.run = run_ship,
};

int main(int argc, char **argv)
{
	signal(SIGPIPE, SIG_IGN);
	return output_finish(invoke_command(&ship_command, argc, argv));
}
