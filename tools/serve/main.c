// SPDX-License-Identifier: MIT
/*
 * weir-serve's command line and help. Each folder calls only those in the rows below its own.
 *
 *   supervisor/  settings, listeners, who is calling, and the processes below
 *   auth/        the authenticator: TLS and SASL for the clients of other addresses
 *   worker/      the process that serves one Unix user, and its table of handlers
 *   group/       the coordinator of consumer groups
 *   offsets/     a group's committed offsets
 *   log/         producing and fetching
 *   topic/       finding, making and administering topics
 *   state/       the user's state topic
 *   records/     record batches and their codecs
 *   net/         connections and requests
 *   wire/        the table of messages, and its codec
 *   base/        memory, the event loop, settings and counters
 */
#include <getopt.h>
#include <signal.h>

#include "../common/explain.h"
#include "../common/text.h"
#include "../common/usage.h"
#include "base/config.h"
#include "supervisor/settings.h"
#include "supervisor/supervisor.h"
#include "supervisor/worker_process.h"

#define LETTERS ":F:hV"

enum {
	/* Options with no letter are numbered above every character. */
	OPTION_SETTING = 256,
	OPTION_AUTO_CREATE,
	OPTION_NO_AUTO_CREATE,
	OPTION_SET_PASSWORD,
};

static const struct option known[] = {
	{ "listen", required_argument, NULL, OPTION_SETTING },
	{ "advertise", required_argument, NULL, OPTION_SETTING },
	{ "allow", required_argument, NULL, OPTION_SETTING },
	{ "anonymous", required_argument, NULL, OPTION_SETTING },
	{ "partitions", required_argument, NULL, OPTION_SETTING },
	{ "topic-size", required_argument, NULL, OPTION_SETTING },
	{ "auto-create", no_argument, NULL, OPTION_AUTO_CREATE },
	{ "no-auto-create", no_argument, NULL, OPTION_NO_AUTO_CREATE },
	{ "set-password", required_argument, NULL, OPTION_SET_PASSWORD },
	{ "file", required_argument, NULL, 'F' },
	{ "help", no_argument, NULL, 'h' },
	{ "version", no_argument, NULL, 'V' },
	{ 0 },
};

static const char help[] =
	"Usage: weir serve [OPTION...]\n\n"
	"Serve the topics to Apache Kafka's clients, each with the rights of its Unix user.\n\n"
	"  --listen ADDRESS:PORT  where to listen (127.0.0.1:9092, and the same on ::1);\n"
	"                         may be repeated; any but a loopback address needs TLS,\n"
	"                         or --anonymous\n"
	"  --advertise HOST:PORT  where clients are told to connect (where they did)\n"
	"  --allow USER           serve this user's local clients as well as your own;\n"
	"                         may be repeated, and needs root\n"
	"  --anonymous USER       whose rights outside clients get if they do not log in\n"
	"  -F, --file FILE        these settings, and those of TLS and SASL\n"
	"  --set-password NAME    store the password of a SASL user of FILE, and exit\n"
	"\nFor topics that clients make:\n"
	"  --partitions N         their partitions, unless the client chooses (1)\n"
	"  --topic-size SIZE      their size; weir-serve(1) has the default\n"
	"  --[no-]auto-create     make a topic when a client first names it (yes)\n";

static NORETURN void refuse_option(const char *argument)
{
	const char *likely = NULL;
	struct words name;
	size_t best = 0;

	if (strncmp(argument, "--", 2) != 0 || (optopt && optopt < OPTION_SETTING))
		usage_error("unknown option -%c", optopt);
	name = format_words("%.*s", (int)strcspn(argument + 2, "="), argument + 2);
	for (const struct option *option = known; option->name; option++) {
		if (!strcmp(name.text, option->name))
			usage_error("--%s takes no value", name.text);
		if (is_closer(name.text, option->name, &best))
			likely = option->name;
	}
	if (likely)
		usage_error("unknown option --%s; did you mean --%s?", name.text, likely);
	usage_error("unknown option --%s", name.text);
}

/* Returns the file that -F names, or NULL. */
static const char *check_options(int argc, char **argv)
{
	const char *file = NULL;
	int option;

	while ((option = getopt_long(argc, argv, LETTERS, known, NULL)) != -1) {
		switch (option) {
		case 'F':
			if (file)
				usage_error("-F can be given only once");
			file = optarg;
			break;
		case 'h':
			fputs(help, stdout);
			exit(output_finish(EXIT_SUCCESS));
		case 'V':
			printf("weir-serve %s\n", weir_version());
			exit(output_finish(EXIT_SUCCESS));
		case ':':
			usage_error("%s needs a value", argv[optind - 1]);
		case '?':
			refuse_option(argv[optind - 1]);
		default:
			break;
		}
	}
	if (optind < argc)
		usage_error("unexpected argument '%s'", argv[optind]);
	return file;
}

/* Returns the name that --set-password gives, or NULL. */
static const char *take_options(int argc, char **argv)
{
	const char *password_of = NULL;
	int option, index;

	optind = 0;
	while ((option = getopt_long(argc, argv, LETTERS, known, &index)) != -1) {
		if (option == OPTION_SETTING)
			settings_set(known[index].name,
				     format_words("--%s", known[index].name).text, optarg);
		else if (option == OPTION_AUTO_CREATE || option == OPTION_NO_AUTO_CREATE)
			config.auto_create = option == OPTION_AUTO_CREATE;
		else if (option == OPTION_SET_PASSWORD)
			password_of = optarg;
	}
	return password_of;
}

int main(int argc, char **argv)
{
	const char *file, *password_of;

	usage_set_command("serve");
	signal(SIGPIPE, SIG_IGN);
	if (argc == 3 && !strcmp(argv[1], WORKER_ARGUMENT))
		return worker_process_run(argv[2]);

	/* The options override the file, wherever -F stands among them. */
	file = check_options(argc, argv);
	if (file)
		settings_read_file(file);
	password_of = take_options(argc, argv);
	auth_settings_check(&settings.auth);
	if (password_of)
		return auth_set_password(&settings.auth, password_of);
	return supervisor_run();
}
