// SPDX-License-Identifier: MIT
/* Starting the authenticator without rights, and checking what it hands back. */
#include <fcntl.h>
#include <signal.h>

#include <openssl/pem.h>

#include "../../common/group.h"
#include "../../common/system.h"
#include "authenticator.h"
#include "rights.h"
#include "settings.h"

#define DEFAULT_USER "nobody"
#define RESTART_MS 1000
#define RECEIVES_IN_A_TURN 64

static int64_t read_certificate_end(const char *path)
{
	FILE *file = path ? fopen(path, "re") : NULL;
	X509 *certificate = file ? PEM_read_X509(file, NULL, NULL, NULL) : NULL;
	struct tm epoch = { .tm_year = 70, .tm_mday = 1 }, date;
	int days, seconds;
	int64_t end = 0;

	/* Not timegm(), which ends in 2038 where time_t has 32 bits. */
	if (certificate && ASN1_TIME_to_tm(X509_get0_notAfter(certificate), &date) &&
	    OPENSSL_gmtime_diff(&days, &seconds, &epoch, &date))
		end = days * 86400LL + seconds;
	X509_free(certificate);
	if (file)
		fclose(file);
	return end;
}

static int run_authenticator(void *context)
{
	const struct authenticator *authenticator = context;
	int64_t end;

	if (!auth_load(&settings.auth))
		return EXIT_FAILURE;
	end = read_certificate_end(settings.auth.certificate);
	/* The supervisor waits for this, so it comes before another user can stop the process. */
	if (write(CHILD_EXTRA, &end, sizeof(end)) < 0 || close(CHILD_EXTRA))
		return EXIT_FAILURE;
	return become_user(authenticator->uid, false) ?: auth_run(CHILD_CHANNEL);
}

/* The authenticator meets strangers and may have been subverted, so none of this is trusted. */
static void take_client(struct authenticator *authenticator, int fd, struct client *client)
{
	struct user *user = users_find(authenticator->users, client->uid);

	if (!user || !auth_maps_to(&settings.auth, client->uid) ||
	    !socket_has_option(fd, SO_TYPE, SOCK_STREAM)) {
		note_limited("refused what the authenticator handed over for uid %u", client->uid);
		close(fd);
		return;
	}
	authenticator->authenticated++;
	backlog_add(&user->backlog, fd, client);
}

static void on_readable(int channel, short what, void *context)
{
	struct authenticator *authenticator = context;

	for (int i = 0; i < RECEIVES_IN_A_TURN; i++) {
		struct client client;
		int fd = handover_receive(channel, &client);

		if (fd >= 0) {
			take_client(authenticator, fd, &client);
			continue;
		}
		if (fd == -EPIPE) {
			event_del(authenticator->readable);
			kill(authenticator->backlog.child->pid, SIGKILL);
		}
		return;
	}
}

static void stop_receiving(struct backlog *backlog)
{
	struct authenticator *authenticator = (struct authenticator *)backlog;

	event_free(authenticator->readable);
}

static void start_receiving(struct backlog *backlog)
{
	struct authenticator *authenticator = (struct authenticator *)backlog;

	authenticator->readable = must(event_new(event_loop, backlog->child->channel,
						 EV_READ | EV_PERSIST, on_readable, authenticator));
	event_add(authenticator->readable, NULL);
}

static struct child *start_process(struct backlog *backlog)
{
	struct authenticator *authenticator = (struct authenticator *)backlog;
	struct child *child;
	int loaded[2];
	int64_t end;

	if (pipe2(loaded, O_CLOEXEC)) {
		note("cannot start the authenticator: %s", strerror(errno));
		return NULL;
	}
	child = child_start(&backlog->role, loaded[1], run_authenticator, authenticator);
	close(loaded[1]);
	if (child && read(loaded[0], &end, sizeof(end)) == sizeof(end)) {
		authenticator->certificate_end = end;
	} else if (child) {
		child_close_channel(child);
		child = NULL;
	}
	close(loaded[0]);
	return child;
}

static bool replace_process(struct backlog *backlog)
{
	struct child *child = start_process(backlog);

	if (child)
		backlog_set_child(backlog, child);
	return child;
}

static int choose_user(uid_t *uid)
{
	*uid = settings.authenticator_user ?:
		       geteuid()	   ?:
					     parse_user("AuthenticatorUser=", DEFAULT_USER);
	if (*uid != geteuid() && !may_change_user())
		return fail("cannot run the authenticator as %s: %s", user_name(*uid),
			    "that needs root, with CAP_SETUID, CAP_SETGID and CAP_KILL");
	return EXIT_SUCCESS;
}

int authenticator_start(struct authenticator *authenticator, const struct users *users)
{
	authenticator->users = users;
	authenticator->backlog = (struct backlog){
		.role.name = must(strdup("the authenticator")),
		.start = start_process,
		.attach = start_receiving,
		.detach = stop_receiving,
		.restart_ms = RESTART_MS,
		.limit = users->backlog_limit,
	};
	backlog_init(&authenticator->backlog);
	if (choose_user(&authenticator->uid) || !replace_process(&authenticator->backlog))
		return EXIT_FAILURE;
	return EXIT_SUCCESS;
}

void authenticator_reload(struct authenticator *authenticator)
{
	if (replace_process(&authenticator->backlog))
		note("reloaded the certificates and passwords");
	else
		note("cannot reload, so the earlier certificates and passwords stay in use");
}
