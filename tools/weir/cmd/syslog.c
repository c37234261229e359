// SPDX-License-Identifier: GPL-2.0
/* weir syslog */
#include <poll.h>
#include <sys/utsname.h>
#include <time.h>

#include <weir/format.h>

#include "../../common/explain.h"
#include "../../common/signals.h"
#include "../../common/system.h"
#include "../filter/name_watch.h"
#include "../filter/selection.h"
#include "../syslog/parse.h"
#include "../syslog/peer.h"
#include "../syslog/writer.h"
#include "commands.h"

#define DEFAULT_SOCKET "/dev/log"
#define ROUTES_MAX 64
/* How many datagrams are taken from one socket before the others, and signals, are checked. */
#define TURN 64
#define POLL_INTERVAL_MS 200
/*
 * How long to wait for receipts at the end. No logger is blocked by then, but it must be less than
 * the grace that catch_stop_signals() allows.
 */
#define LAST_RECEIPTS_NS (3 * NS_PER_SECOND)

struct route {
	struct weir_filter *filter;
	struct topic_writer *writer;
};

struct relay {
	struct route routes[ROUTES_MAX];
	size_t route_count;
	struct topic_writer *unrouted;
	struct topic_writer writers[ROUTES_MAX + 1];
	size_t writer_count;

	struct bound_socket bound;
	int sockets[PASSED_SOCKETS_MAX + 1];
	size_t socket_count;
	struct datagram datagram;
};

static struct topic_writer *writer_for(struct relay *relay, const char *topic)
{
	if (!strchr(topic, '/') && !weir_name_valid(topic, WEIR_NAME_MAX + 1))
		usage_error("'%s' is not a topic's name", topic);
	for (size_t i = 0; i < relay->writer_count; i++)
		if (!strcmp(relay->writers[i].topic, topic))
			return &relay->writers[i];
	relay->writers[relay->writer_count] = (struct topic_writer){ .topic = topic, .fd = -1 };
	return &relay->writers[relay->writer_count++];
}

/* The relay sets no other headers, so a route that asks for one has a misspelling. */
static void check_names(const struct weir_filter *filter)
{
	static const char *const known[] = { "severity", "facility",	   "timestamp",
					     "host",	 "application",	   "procid",
					     "msgid",	 "structured-data" };
	struct name_watch watch;

	name_watch_start(&watch, filter);
	for (size_t i = 0; i < watch.count; i++) {
		const struct unseen_name *unseen = &watch.unseen[i];
		size_t at = 0;

		while (at < ARRAY_SIZE(known) && strcmp(known[at], unseen->name) != 0)
			at++;
		if (unseen->value || at == ARRAY_SIZE(known))
			note("--route: no syslog message has the %s '%s'; see weir-syslog(1)",
			     unseen->value ? "severity" : "header", unseen->value ?: unseen->name);
	}
	name_watch_end(&watch);
}

/* The SQL may have '=' in it, but a topic's name cannot. */
static void add_route(struct relay *relay, const char *text)
{
	const char *equals = strrchr(text, '=');
	const char *topic = equals ? equals + 1 + strspn(equals + 1, " ") : "";
	struct route *route = &relay->routes[relay->route_count];
	struct weir_filter_error error;
	char *sql;

	if (!*topic || strchr(topic, '\''))
		usage_error("--route takes SQL=TOPIC, such as 'severity <= 3=errors', not \"%s\"",
			    text);
	if (relay->route_count++ == ROUTES_MAX)
		usage_error("there can be at most %d routes", ROUTES_MAX);
	sql = must(strndup(text, equals - text));
	if (weir_filter_compile(&route->filter, NULL, sql, &error) && error.expression)
		refuse_filter("--route, before its last '='", &error);
	check_names(must(route->filter));
	free(sql);
	route->writer = writer_for(relay, topic);
}

static void parse_options(struct relay *relay, int argc, char **argv)
{
	enum {
		OPTION_SOCKET = OPTION_OWN,
		OPTION_ROUTE
	};
	static const struct option options[] = {
		{ "socket", required_argument, NULL, OPTION_SOCKET },
		{ "route", required_argument, NULL, OPTION_ROUTE },
		{ 0 },
	};
	int option, sockets = 0;

	while ((option = next_option(argc, argv, "", options)) != -1) {
		if (option == OPTION_ROUTE)
			add_route(relay, optarg);
		else if (option != OPTION_SOCKET)
			usage_error("syslog has no --json");
		else if (sockets++)
			usage_error("--socket can be given only once");
		else
			relay->bound.path = optarg;
	}
	expect_operands(argc, argv, 1, 1);
	relay->unrouted = writer_for(relay, argv[optind]);
}

static struct topic_writer *choose_writer(const struct relay *relay,
					  const struct weir_message *message,
					  const struct weir_sender *sender)
{
	for (size_t i = 0; i < relay->route_count; i++)
		if (weir_filter_match_message(relay->routes[i].filter, message, sender) > 0)
			return relay->routes[i].writer;
	return relay->unrouted;
}

/* False if no datagram was waiting. */
static bool relay_one(struct relay *relay, int fd)
{
	struct datagram *datagram = &relay->datagram;
	struct syslog_arrival arrival;
	struct weir_message whole;
	struct syslog_entry entry;
	struct weir_sender sender;
	struct tm local = { 0 };
	struct utsname system;
	size_t length;
	time_t now;

	if (!receive_datagram(fd, datagram))
		return false;
	sender = identify_peer(datagram);
	if (datagram->pidfd >= 0)
		close(datagram->pidfd);

	now = datagram->sent / NS_PER_SECOND;
	localtime_r(&now, &local);
	arrival = (struct syslog_arrival){ now, local.tm_gmtoff, sender.pid,
					   uname(&system) ? NULL : system.nodename };
	syslog_parse(&entry, datagram->bytes, datagram->length, &arrival);
	length = (const char *)entry.message.value + entry.message.value_length - datagram->bytes;
	whole = WEIR_INIT(weir_message, .value = datagram->bytes, .value_length = length,
			  .headers = entry.headers, .header_count = SYSLOG_PRIORITY_HEADERS);
	writer_send(choose_writer(relay, &entry.message, &sender), &entry.message, &whole, &sender);
	return true;
}

static void step(struct relay *relay)
{
	struct pollfd watched[ARRAY_SIZE(relay->sockets) + ARRAY_SIZE(relay->writers)];
	struct pollfd *nodes = watched + relay->socket_count;
	bool busy = false;

	for (size_t i = 0; i < relay->socket_count; i++)
		watched[i] = (struct pollfd){ .fd = relay->sockets[i], .events = POLLIN };
	/* Watch each node for its topic's deletion, since an open node keeps the module loaded. */
	for (size_t i = 0; i < relay->writer_count; i++) {
		busy |= writer_poll(&relay->writers[i]);
		nodes[i] = (struct pollfd){ .fd = relay->writers[i].fd };
	}
	wait_for_events(watched, relay->socket_count + relay->writer_count,
			busy ? POLL_INTERVAL_MS : -1, 0);

	for (size_t i = 0; i < relay->writer_count; i++)
		if (nodes[i].revents)
			writer_close(&relay->writers[i]);
	for (size_t i = 0; i < relay->socket_count; i++)
		for (int taken = 0; watched[i].revents && taken < TURN; taken++)
			if (!relay_one(relay, watched[i].fd))
				break;
}

static int start(struct relay *relay)
{
	int passed = adopt_passed_sockets();

	for (int i = 0; i < passed; i++)
		relay->sockets[relay->socket_count++] = FIRST_PASSED_SOCKET + i;
	for (size_t i = 0; i < relay->writer_count; i++) {
		int error = writer_open(&relay->writers[i]);

		if (error)
			explain_node(relay->writers[i].topic, error, "write to");
		/*
		 * With systemd's socket, go on despite the error: it would stay open after we exit,
		 * and loggers would block on it.
		 */
		if (error && !passed)
			return EXIT_FAILURE;
	}
	if (!passed && !relay->bound.path)
		relay->bound.path = DEFAULT_SOCKET;
	if (!relay->bound.path)
		return EXIT_SUCCESS;
	if (bind_socket(&relay->bound))
		return EXIT_FAILURE;
	relay->sockets[relay->socket_count++] = relay->bound.fd;
	return EXIT_SUCCESS;
}

static void serve(struct relay *relay)
{
	notify_ready();
	while (!stop_signal())
		step(relay);
	/* What waits in a passed socket is left for the next relay. */
	if (!relay->bound.path)
		return;
	unbind_socket(&relay->bound);
	while (relay_one(relay, relay->bound.fd))
		continue;
}

static int run_syslog(int argc, char **argv)
{
	static struct relay relay;
	int64_t deadline;
	int status;

	parse_options(&relay, argc, argv);
	catch_stop_signals();
	status = start(&relay);
	if (!status)
		serve(&relay);
	deadline = steady_time() + LAST_RECEIPTS_NS -
		   (int64_t)relay.writer_count * WRITER_TIMEOUT_MS * NS_PER_MS;
	for (size_t i = 0; i < relay.writer_count; i++)
		status |= writer_finish(&relay.writers[i], deadline);
	for (size_t i = 0; i < relay.route_count; i++)
		weir_filter_free(relay.routes[i].filter);
	free(relay.datagram.bytes);
	return status;
}

const struct command syslog_command = {
	.name = "syslog",
	.operands = "TOPIC",
	.summary = "Store what is sent to a syslog socket, under each sender's identity",
	.help = "Fields become the headers severity (0 to 7), facility, application, host, procid,\n"
		"msgid and structured-data. Naming the senders needs CAP_SYS_ADMIN.\n\n"
		"  --socket PATH       listen here; /dev/log, unless systemd passes a socket\n"
		"  --route SQL=TOPIC   send what matches to this topic instead, such as\n"
		"                      \"facility = 'auth'=security\". May be repeated, and the\n"
		"                      first match wins\n",
	.run = run_syslog,
};
