// SPDX-License-Identifier: MIT
/* The supervisor's start, its decision about each connection, and its stop. */
#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/signalfd.h>

#include "../../common/explain.h"
#include "../../common/system.h"
#include "listener.h"
#include "peer.h"
#include "settings.h"
#include "status_socket.h"
#include "supervisor.h"

/* Users share these limits by their uids, so that one's flood hides few others' refusals. */
#define REFUSAL_LIMITS 61

static struct listeners listeners;
static struct users users;
static struct authenticator authenticator;
static struct status_socket status_socket;
static struct gateway_totals totals;
static bool from_systemd, on_terminal, stopping;

static bool has_authenticator(void)
{
	return listeners_find(&listeners, false);
}

static void refuse_user(uid_t uid)
{
	static struct log_limit limits[REFUSAL_LIMITS];
	struct log_limit *limit = &limits[uid % REFUSAL_LIMITS];
	/* A name may come from a server, so it is not looked up for each connection of a flood. */
	const char *name = log_limit_is_spent(limit) ? "a user" : user_name(uid);

	totals.refused_users++;
	totals.last_refused_uid = uid;
	if (from_systemd)
		note_within(limit, "refused a client of %s (uid %u); %s Allow=%s %s", name, uid,
			    "to serve that user, add", name,
			    "to the settings file and restart the service");
	else
		note_within(limit, "refused a client of %s (uid %u); %s%s with --allow %s", name,
			    uid, "to serve that user, start the gateway",
			    geteuid() ? " as root" : "", name);
}

static void refuse_unidentified(const union address *peer, int error)
{
	const char *reason = strerror(-error);

	if (error == -ENOTCONN)
		reason = "it had already closed; a client must stay connected until it is answered";
	else if (error == -EADDRNOTAVAIL)
		reason = "that is not a loopback address, and any other needs a listener with TLS";
	totals.unidentified++;
	note_limited("refused %s, whose user cannot be found: %s", address_text(peer).text, reason);
}

/* NULL, after a message, if the client is not to be served. */
static struct user *identify(int fd, const union address *own, const union address *peer)
{
	uid_t uid = -1;
	int error = address_is_loopback(peer) ? peer_user(fd, own, peer, &uid) : -EADDRNOTAVAIL;
	struct user *user;

	if (error) {
		refuse_unidentified(peer, error);
		return NULL;
	}
	user = users_find(&users, uid);
	if (user && user->local)
		return user;
	refuse_user(uid);
	return NULL;
}

static void on_connection(int fd, const union address *peer, void *context)
{
	const struct listener *listener = context;
	union address own = listener->address;
	struct client client = { 0 };
	struct user *user;

	getsockname(fd, &own.any, &(socklen_t){ sizeof(own) });
	snprintf(client.host, sizeof(client.host), "%s",
		 listener->advertised_host ?: address_host(&own).text);
	client.port = listener->advertised_port ?: address_port(&own);
	memcpy(client.address, address_host(peer).text, sizeof(client.address));
	if (!listener->local) {
		backlog_add(&authenticator.backlog, fd, &client);
		return;
	}
	user = identify(fd, &own, peer);
	if (!user) {
		close(fd);
		return;
	}
	client.uid = user->uid;
	backlog_add(&user->backlog, fd, &client);
}

static void on_stop_overdue(int fd, short what, void *context)
{
	children_signal(SIGKILL);
}

static void stop(void)
{
	static const struct timeval grace = { .tv_sec = 5 };

	if (stopping) {
		children_signal(SIGKILL);
		event_base_loopbreak(event_loop);
		return;
	}
	stopping = true;
	for (size_t i = 0; i < listeners.count; i++)
		acceptor_free(listeners.all[i].acceptor);
	acceptor_free(status_socket.acceptor);
	if (has_authenticator())
		backlog_stop(&authenticator.backlog);
	for (size_t i = 0; i < users.count; i++)
		backlog_stop(&users.all[i].backlog);
	children_signal(SIGTERM);
	children_signal(SIGCONT);
	event_base_once(event_loop, -1, EV_TIMEOUT, on_stop_overdue, NULL, &grace);
}

static void on_signal(int fd, short what, void *context)
{
	struct signalfd_siginfo info;

	if (read(fd, &info, sizeof(info)) != sizeof(info))
		return;
	if (info.ssi_signo == SIGCHLD)
		children_reap();
	/* SIGHUP asks for a reload, unless it came because the terminal has closed. */
	else if (info.ssi_signo != SIGHUP || (on_terminal && !isatty(STDERR_FILENO)))
		stop();
	else if (has_authenticator() && !stopping)
		authenticator_reload(&authenticator);
	if (stopping && !children_remain())
		event_base_loopbreak(event_loop);
}

/* With no handlers, a forked child has only a mask to undo. */
static int watch_signals(void)
{
	static const int watched[] = { SIGCHLD, SIGHUP, SIGINT, SIGTERM };
	/* A worker's user can stop and continue it at any rate. */
	const struct sigaction only_ends = { .sa_handler = SIG_DFL, .sa_flags = SA_NOCLDSTOP };
	sigset_t set;
	int fd;

	sigemptyset(&set);
	for (size_t i = 0; i < ARRAY_SIZE(watched); i++)
		sigaddset(&set, watched[i]);
	sigprocmask(SIG_BLOCK, &set, NULL);
	sigaction(SIGCHLD, &only_ends, NULL);
	fd = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
	if (fd < 0)
		return fail("cannot watch for signals: %s", strerror(errno));
	event_add(must(event_new(event_loop, fd, EV_READ | EV_PERSIST, on_signal, NULL)), NULL);
	return EXIT_SUCCESS;
}

static int check_store(void)
{
	struct weir_admin *admin = connect_admin();
	const struct weir_store_status *store;
	int error = weir_admin_store(admin, &store);

	if (!error && !store->attached)
		error = -ENOMEDIUM;
	if (error)
		explain_admin(admin, NULL, error, "ask about the store");
	weir_admin_close(admin);
	return error ? EXIT_FAILURE : EXIT_SUCCESS;
}

static void prepare_process(void)
{
	struct rlimit files;

	/* Otherwise a socket could get the number of standard error, and the log with it. */
	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0)
			open("/dev/null", O_RDWR);
	/* Workers inherit it, and each has that many for its own user. */
	getrlimit(RLIMIT_NOFILE, &files);
	files.rlim_cur = files.rlim_max;
	setrlimit(RLIMIT_NOFILE, &files);
	on_terminal = isatty(STDERR_FILENO);
	from_systemd = count_passed_sockets();
}

static int start(void)
{
	const struct listener *local;

	prepare_process();
	loop_init();
	/* Nobody started the system's service, and its root must not be served unless listed. */
	if (users_init(&users, !from_systemd || geteuid()) || listeners_check() || check_store() ||
	    watch_signals() || listeners_open(&listeners))
		return EXIT_FAILURE;
	local = listeners_find(&listeners, true);
	if (local && peer_lookup_start(&local->address))
		return EXIT_FAILURE;
	if (has_authenticator() && authenticator_start(&authenticator, &users))
		return EXIT_FAILURE;
	status_socket = (struct status_socket){
		.address = address_text(&listeners.all[0].address),
		.users = &users,
		.authenticator = &authenticator,
		.totals = &totals,
	};
	return status_socket_open(&status_socket);
}

static void announce(void)
{
	char *list = NULL;

	for (size_t i = 0; i < listeners.count; i++) {
		char *longer = format_text("%s%s%s", list ?: "", list ? ", " : "",
					   address_text(&listeners.all[i].address).text);

		free(list);
		list = longer;
	}
	if (!users.count)
		note("every client will be refused, since no user is listed with Allow=");
	note("listening for Kafka's clients on %s", list);
	free(list);
	notify_ready();
}

int supervisor_run(void)
{
	if (start())
		return EXIT_FAILURE;
	for (size_t i = 0; i < listeners.count; i++) {
		struct listener *listener = &listeners.all[i];

		listener->acceptor = acceptor_new(listener->fd, on_connection, listener);
	}
	announce();
	if (event_base_dispatch(event_loop) < 0)
		return fail("the event loop has failed: %s", strerror(errno));
	return EXIT_SUCCESS;
}
