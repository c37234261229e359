// SPDX-License-Identifier: MIT
/* The authenticator's start, and taking connections from the supervisor. */
#include <signal.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "../base/loop.h"
#include "relay.h"
#include "sandbox.h"
#include "share.h"
#include "stranger.h"

#define STRANGERS_MAX 512
#define RELAYS_MAX 8192
#define SPARE_DESCRIPTORS 16
#define ARRIVALS_IN_TURN 64

static struct passwords passwords;
static struct authenticator authenticator;

bool auth_load(const struct auth_settings *settings)
{
	/* Other processes of this user could otherwise read the key, and a core file would have it. */
	prctl(PR_SET_DUMPABLE, 0);
	authenticator.settings = settings;
	if (!settings->certificate)
		return true;
	authenticator.tls = tls_load(settings);
	if (!authenticator.tls)
		return false;
	if (!settings->passwords)
		return true;
	if (access(settings->passwords, F_OK) && errno == ENOENT) {
		note("%s does not exist yet: make it with --set-password", settings->passwords);
		return false;
	}
	authenticator.passwords = &passwords;
	return passwords_read(&passwords, settings->passwords);
}

static void on_arrival(int channel, short what, void *event)
{
	struct client client;
	int fd = 0;

	for (int i = 0; i < ARRIVALS_IN_TURN && (fd >= 0 || fd == -EBADMSG); i++) {
		fd = handover_receive(channel, &client);
		if (fd >= 0)
			stranger_start(&authenticator, fd, &client);
	}
	/* The loop then ends with the last client, having nothing else to wait for. */
	if (fd == -EPIPE)
		event_del(event);
}

/* A stranger has one descriptor, and a relayed client two. */
static void divide_descriptors(void)
{
	struct rlimit files;
	size_t usable, strangers;

	getrlimit(RLIMIT_NOFILE, &files);
	files.rlim_cur = files.rlim_max;
	setrlimit(RLIMIT_NOFILE, &files);
	usable = MIN(MAX(files.rlim_cur, SPARE_DESCRIPTORS), INT_MAX) - SPARE_DESCRIPTORS;
	strangers = MIN(usable / 4, STRANGERS_MAX);
	shares_init(strangers);
	relays_init(MIN((usable - strangers) / 2, RELAYS_MAX));
}

int auth_run(int channel)
{
	struct event *arrival;

	signal(SIGHUP, SIG_IGN);
	signal(SIGPIPE, SIG_IGN);
	authenticator.channel = channel;
	loop_init();
	divide_descriptors();
	arrival = must(event_new(event_loop, channel, EV_READ | EV_PERSIST, on_arrival,
				 event_self_cbarg()));
	event_add(arrival, NULL);
	if (!sandbox_enter())
		return EXIT_FAILURE;
	if (event_base_dispatch(event_loop) < 0)
		return fail("the authenticator's event loop failed");
	return EXIT_SUCCESS;
}
