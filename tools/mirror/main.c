// SPDX-License-Identifier: GPL-2.0
/* weir-mirror's command line and help. */
#include <getopt.h>
#include <limits.h>
#include <signal.h>

#include <weir/format.h>

#include "../common/group.h"
#include "../common/parse.h"
#include "../common/signals.h"
#include "../common/usage.h"
#include "mirror.h"

#define DEFAULT_TIMEOUT_NS (60 * NS_PER_SECOND)

enum {
	/* Options with no letter are numbered above every character. */
	OPTION_TO = 256,
	OPTION_HOST,
	OPTION_TIMEOUT,
	/* These two are for pull alone. */
	OPTION_SKIP_REFUSED,
	OPTION_START_OVER,
	/* From here on they are for push alone. */
	OPTION_EXACTLY_ONCE,
	OPTION_POSITIONS,
	OPTION_DEAD_LETTER,
	OPTION_BUFFER,
	OPTION_POLL_INTERVAL,
};

static const struct option known[] = {
	{ "brokers", required_argument, NULL, 'b' },
	{ "file", required_argument, NULL, 'F' },
	{ "set", required_argument, NULL, 'X' },
	{ "follow", no_argument, NULL, 'f' },
	{ "group", required_argument, NULL, 'g' },
	{ "to", required_argument, NULL, OPTION_TO },
	{ "host", required_argument, NULL, OPTION_HOST },
	{ "timeout", required_argument, NULL, OPTION_TIMEOUT },
	{ "skip-refused", no_argument, NULL, OPTION_SKIP_REFUSED },
	{ "start-over", no_argument, NULL, OPTION_START_OVER },
	{ "exactly-once", no_argument, NULL, OPTION_EXACTLY_ONCE },
	{ "positions", required_argument, NULL, OPTION_POSITIONS },
	{ "dead-letter", required_argument, NULL, OPTION_DEAD_LETTER },
	{ "buffer", required_argument, NULL, OPTION_BUFFER },
	{ "poll-interval", required_argument, NULL, OPTION_POLL_INTERVAL },
	{ "help", no_argument, NULL, 'h' },
	{ "version", no_argument, NULL, 'V' },
	{ 0 },
};

static const char help[] =
	"Usage: weir mirror push|pull [OPTION...] TOPIC...\n\n"
	"Copy topics to Apache Kafka, or from it. A TOPIC may be a glob, such as 'svc.*'.\n\n"
	"  -b, --brokers LIST    HOST:PORT of some brokers, with commas between\n"
	"  -F, --file FILE       librdkafka's settings, one NAME=VALUE a line\n"
	"  -X, --set NAME=VALUE  one such setting; others can see it, so use -F for secrets\n"
	"  -f, --follow          wait for more records, and for more topics that match\n"
	"  -g, --group GROUP     whose progress this is (mirror)\n"
	"  --to NAME             copy into this topic, not into one of the same name\n"
	"  --host NAME           what records' origins call this host (its host name)\n"
	"  --timeout D           give up once Kafka has kept work waiting for this long\n"
	"                        (1m, or never with -f)\n"
	"\nFor push:\n"
	"  --exactly-once        use Kafka's transactions, so that no failure duplicates\n"
	"  --positions TOPIC     where in Kafka that keeps its place (weir-positions)\n"
	"  --dead-letter TOPIC   a local topic for records that Kafka refuses\n"
	"  --buffer SIZE         memory for records that are not yet confirmed (32M)\n"
	"  --poll-interval D     how long the mirror may hang before its partitions go to\n"
	"                        other members (5m)\n"
	"\nFor pull:\n"
	"  --skip-refused        leave out records that cannot be stored, and go on\n"
	"  --start-over          pull a topic that Kafka has created again from its start\n";

static const char *parse_name(const char *option, const char *text)
{
	if (!weir_name_valid(text, WEIR_NAME_MAX + 1))
		usage_error("%s takes 1 to %u letters, digits, %s, not '%s'", option, WEIR_NAME_MAX,
			    "dots, underscores and hyphens", text);
	return text;
}

static void take_option(int option, const char *argument)
{
	switch (option) {
	case 'b':
		settings_add_brokers(optarg);
		break;
	case 'F':
		settings_add_file(optarg);
		break;
	case 'X':
		settings_add(optarg);
		break;
	case 'f':
		options.follow = true;
		break;
	case 'g':
		options.group = parse_group("--group", optarg);
		break;
	case OPTION_TO:
		options.to = parse_name("--to", optarg);
		break;
	case OPTION_HOST:
		options.host = parse_name("--host", optarg);
		break;
	case OPTION_TIMEOUT:
		options.timeout_ns = parse_duration("--timeout", optarg, UINT32_MAX) * NS_PER_MS;
		break;
	case OPTION_SKIP_REFUSED:
		options.skip_refused = true;
		break;
	case OPTION_START_OVER:
		options.start_over = true;
		break;
	case OPTION_EXACTLY_ONCE:
		options.exactly_once = true;
		break;
	case OPTION_POSITIONS:
		options.positions = parse_name("--positions", optarg);
		break;
	case OPTION_DEAD_LETTER:
		options.dead_letter = optarg;
		break;
	case OPTION_BUFFER:
		options.buffer = parse_size("--buffer", optarg, 1ULL << 40);
		if (!options.buffer)
			usage_error("--buffer must be more than 0");
		break;
	case OPTION_POLL_INTERVAL:
		options.poll_interval_ms = parse_duration("--poll-interval", optarg, INT32_MAX);
		break;
	case 'h':
		fputs(help, stdout);
		exit(output_finish(EXIT_SUCCESS));
	case 'V':
		printf("weir-mirror %s, librdkafka %s\n", weir_version(), rd_kafka_version_str());
		exit(output_finish(EXIT_SUCCESS));
	case ':':
		usage_error("%s needs a value", argument);
	default:
		if (optopt && optopt < OPTION_TO)
			usage_error("unknown option -%c", optopt);
		usage_error("unknown option %.*s", (int)strcspn(argument, "="), argument);
	}
}

int main(int argc, char **argv)
{
	static const char *const directions[] = { "push", "pull", NULL };
	static char host[HOST_NAME_MAX + 1];
	const char *for_push = NULL, *for_pull = NULL;
	int option, index, status;
	bool pull;

	usage_set_command("mirror");
	while ((option = getopt_long(argc, argv, ":b:F:X:fg:hV", known, &index)) != -1) {
		take_option(option, argv[optind - 1]);
		if (option >= OPTION_EXACTLY_ONCE)
			for_push = known[index].name;
		else if (option >= OPTION_SKIP_REFUSED)
			for_pull = known[index].name;
	}
	if (argc - optind < 2)
		usage_error("mirror needs push or pull, and TOPIC...");
	pull = parse_choice("mirror", argv[optind], directions);
	if (pull && for_push)
		usage_error("--%s is for push alone", for_push);
	if (!pull && for_pull)
		usage_error("--%s is for pull alone", for_pull);
	options.topics = argv + optind + 1;
	if (options.timeout_ns < 0)
		options.timeout_ns = options.follow ? 0 : DEFAULT_TIMEOUT_NS;
	if (!options.host) {
		gethostname(host, sizeof(host) - 1);
		options.host = host;
	}

	signal(SIGPIPE, SIG_IGN);
	catch_stop_signals();
	/*
	 * Disable the alarm that a stop signal sets. Every wait here has a timeout, and records in
	 * flight may need longer.
	 */
	signal(SIGALRM, SIG_IGN);
	status = pull ? run_pull() : run_push();
	if (!options.follow)
		die_of_stop_signal(status);
	return status;
}
