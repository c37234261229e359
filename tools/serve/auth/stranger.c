// SPDX-License-Identifier: MIT
/*
 * A stranger's first byte shows whether it speaks TLS. Then come the handshake and the login, one
 * step in each turn that share.c gives it, and last the hand-over to its user's worker.
 */
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "../base/log.h"
#include "../base/loop.h"
#include "login.h"
#include "relay.h"
#include "share.h"
#include "stranger.h"

/* As long as Kafka's clients wait for a connection to be set up. */
#define LOGIN_TIMEOUT_MS 30000

struct stranger {
	struct share share; /* first, so that a pointer to it is one to the stranger */
	const struct authenticator *authenticator;
	struct client client;
	int fd; /* -1 once it is handed over */
	SSL *ssl; /* from its first byte, if that is TLS */
	struct login *login; /* from the end of the handshake */
	char *certified_name;
	struct event *ready, *deadline;
};

/* Each use has a limit of its own, so that one kind of noise does not hide the others. */
#define refuse(stranger, format, ...)                                                       \
	do {                                                                                \
		note_limited("refused a client at %s: " format, (stranger)->client.address, \
			     ##__VA_ARGS__);                                                \
		stranger_free(stranger);                                                    \
	} while (0)

static void stranger_free(struct stranger *stranger)
{
	share_leave(&stranger->share);
	event_free(stranger->ready);
	event_free(stranger->deadline);
	if (stranger->login)
		login_free(stranger->login);
	OPENSSL_free(stranger->certified_name);
	if (stranger->ssl)
		tls_close(stranger->ssl);
	else if (stranger->fd >= 0)
		close(stranger->fd);
	free(stranger);
}

static void on_ready(int fd, short what, void *context)
{
	share_schedule(context);
}

static void wait_for(struct stranger *stranger, int fd, short what)
{
	event_assign(stranger->ready, event_loop, fd, what, on_ready, stranger);
	event_add(stranger->ready, NULL);
}

/* After a call to OpenSSL that gave @result. A client that hangs up is no news. */
static void wait_for_tls(struct stranger *stranger, int result)
{
	short what = tls_waits_for(stranger->ssl, result);

	if (what)
		wait_for(stranger, stranger->fd, what);
	else
		stranger_free(stranger);
}

/* Returns 0 or a negative errno. */
static int start_relay(struct stranger *stranger)
{
	const struct login *login = stranger->login;
	int pair[2], error;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair))
		return -errno;
	error = handover_send(stranger->authenticator->channel, pair[1], &stranger->client);
	close(pair[1]);
	if (error) {
		close(pair[0]);
		return error;
	}
	event_del(stranger->ready);
	relay_start(stranger->ssl, pair[0], login->uid, login->input, login->received);
	stranger->ssl = NULL;
	stranger->fd = -1;
	return 0;
}

/* Unless it @may_wait for the supervisor, the stranger is gone afterwards. */
static void admit(struct stranger *stranger, uid_t uid, bool may_wait)
{
	int channel = stranger->authenticator->channel, error;

	stranger->client.uid = uid;
	if (stranger->ssl && !relays_have_room(uid)) {
		refuse(stranger, "uid %u has too many TLS connections", uid);
		return;
	}
	/* Plain text needs no relay, so the worker gets the client's own socket. */
	error = stranger->ssl ? start_relay(stranger) :
				handover_send(channel, stranger->fd, &stranger->client);
	if (error == -EAGAIN && may_wait)
		wait_for(stranger, channel, EV_WRITE);
	else if (error && error != -EPIPE)
		refuse(stranger, "cannot pass it on: %s", strerror(-error));
	else
		stranger_free(stranger);
}

/* OpenSSL would only say of a client without TLS that its version is wrong. */
static void read_first_byte(struct stranger *stranger)
{
	const struct authenticator *authenticator = stranger->authenticator;
	uint8_t first;
	ssize_t got = recv(stranger->fd, &first, 1, MSG_PEEK | MSG_DONTWAIT);

	if (got < 0 && errno == EAGAIN) {
		wait_for(stranger, stranger->fd, EV_READ);
	} else if (got <= 0) {
		stranger_free(stranger);
	} else if (first == SSL3_RT_HANDSHAKE) {
		stranger->ssl = must(SSL_new(authenticator->tls));
		if (!SSL_set_fd(stranger->ssl, stranger->fd))
			must(NULL);
		share_schedule(&stranger->share);
	} else {
		refuse(stranger, "it does not use TLS; set its security.protocol to %s",
		       authenticator->passwords ? "SASL_SSL" : "SSL");
	}
}

static void start_login(struct stranger *stranger)
{
	const struct authenticator *authenticator = stranger->authenticator;
	const struct auth_settings *settings = authenticator->settings;
	char *name = tls_client_name(stranger->ssl);
	uid_t uid = name ? identities_find(&settings->certificate_users, name) : 0;

	stranger->certified_name = name;
	stranger->login = login_new(&settings->sasl_users, authenticator->passwords,
				    uid ?: settings->anonymous);
	share_schedule(&stranger->share);
}

static void shake_hands(struct stranger *stranger)
{
	int result = SSL_accept(stranger->ssl);
	const char *failure;
	short what;

	if (result == 1) {
		start_login(stranger);
		return;
	}
	failure = tls_failure(stranger->ssl);
	what = tls_waits_for(stranger->ssl, result);
	if (what)
		wait_for(stranger, stranger->fd, what);
	else
		refuse(stranger, "its TLS handshake failed: %s", failure);
}

static void refuse_login(struct stranger *stranger)
{
	const struct login *login = stranger->login;

	if (*login->sasl.name)
		refuse(stranger, "SASL user '%s': %s", login->sasl.name, login->failure);
	else if (stranger->certified_name)
		refuse(stranger, "certificate '%s': %s", stranger->certified_name, login->failure);
	else
		refuse(stranger, "%s", login->failure);
}

static void log_in(struct stranger *stranger)
{
	struct login *login = stranger->login;
	size_t unsent = evbuffer_get_length(login->reply);
	int done;

	if (!unsent && !login_wants(login)) {
		if (login->phase == LOGIN_ACCEPTED)
			admit(stranger, login->uid, true);
		else
			refuse_login(stranger);
		return;
	}
	if (unsent) {
		done = SSL_write(stranger->ssl, evbuffer_pullup(login->reply, -1), unsent);
		if (done > 0)
			evbuffer_drain(login->reply, done);
	} else {
		done = SSL_read(stranger->ssl, login->input + login->received, login_wants(login));
		if (done > 0)
			login_received(login, done);
	}
	if (done > 0)
		share_schedule(&stranger->share);
	else
		wait_for_tls(stranger, done);
}

static void run(struct share *share)
{
	struct stranger *stranger = (struct stranger *)share;

	if (!stranger->authenticator->tls)
		admit(stranger, stranger->authenticator->settings->anonymous, true);
	else if (!stranger->ssl)
		read_first_byte(stranger);
	else if (!stranger->login)
		shake_hands(stranger);
	else
		log_in(stranger);
}

/* A client that needs no SASL may rightly stay silent, so it is admitted and not dropped. */
static bool admit_if_known(struct stranger *stranger)
{
	const struct login *login = stranger->login;

	if (!login || !login->uid || evbuffer_get_length(login->reply))
		return false;
	admit(stranger, login->uid, false);
	return true;
}

static void evict(struct share *share)
{
	struct stranger *stranger = (struct stranger *)share;

	if (!admit_if_known(stranger))
		refuse(stranger, "too many from that address have not logged in");
}

static void on_deadline(int fd, short what, void *context)
{
	struct stranger *stranger = context;

	if (!admit_if_known(stranger))
		refuse(stranger, "it did not log in within LoginTimeout=");
}

void stranger_start(const struct authenticator *authenticator, int fd, const struct client *client)
{
	struct stranger *stranger = must(malloc(sizeof(*stranger)));
	int error;

	*stranger = (struct stranger){
		.share = { .run = run, .evict = evict },
		.authenticator = authenticator,
		.client = *client,
		.fd = fd,
	};
	error = share_join(&stranger->share, fd);
	if (error) {
		if (error == -EBUSY)
			note_limited(
				"refused a client at %s: too many from that address have not logged in",
				client->address);
		close(fd);
		free(stranger);
		return;
	}
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	stranger->ready = must(event_new(event_loop, -1, 0, on_ready, stranger));
	stranger->deadline = must(evtimer_new(event_loop, on_deadline, stranger));
	timer_start(stranger->deadline,
		    authenticator->settings->login_timeout_ms ?: LOGIN_TIMEOUT_MS);
	share_schedule(&stranger->share);
}
