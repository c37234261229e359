/* SPDX-License-Identifier: MIT */
/*
 * The authenticator: the process that meets the clients of other addresses. It speaks TLS and SASL,
 * finds each client's Unix user, and then relays plain text between the client and that user's
 * worker. This header is all that the supervisor uses.
 *
 *   client --TLS--> authenticator --socket pair--> worker
 *                     ^       |                      ^
 *      the TCP socket |       | the pair's other end |
 *                     |       v and a uid            |
 *                     supervisor --------------------+
 */
#ifndef WEIR_SERVE_AUTH_H
#define WEIR_SERVE_AUTH_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

/* A SASL user's name or a certificate's common name, and the Unix user that it stands for. */
struct identity {
	char *name;
	uid_t uid;
};

struct identities {
	struct identity *all;
	size_t count;
};

/* Start with zeros. There is no secret in it, so the supervisor and its workers may hold it. */
struct auth_settings {
	/* Paths, or NULL. */
	char *certificate;
	char *key;
	char *client_ca;
	char *passwords;
	struct identities sasl_users;
	struct identities certificate_users;
	/* 0 for none, since no client is ever root. */
	uid_t anonymous;
	/* 0 for the default. */
	unsigned int login_timeout_ms;
};

/*
 * Take a line of the settings file. False if @section is not one of tls, sasl, sasl-users and
 * certificate-users. These three refuse what is wrong with usage_error().
 */
bool auth_settings_set(struct auth_settings *settings, const char *section, const char *key,
		       const char *value);
/* @option is what an error calls the setting. */
void auth_settings_set_anonymous(struct auth_settings *settings, const char *option,
				 const char *user);
/* After the last line. */
void auth_settings_check(const struct auth_settings *settings);

/* 0 if @name stands for nobody. */
uid_t identities_find(const struct identities *identities, const char *name);
/* Whether any client of another address could be served. If not, start no authenticator. */
bool auth_is_configured(const struct auth_settings *settings);
/* The supervisor asks this of each uid that comes back, since the authenticator may be subverted. */
bool auth_maps_to(const struct auth_settings *settings, uid_t uid);

/*
 * Read the key and the passwords. Call it in the new process before that drops its rights, and
 * never in the supervisor, whose memory the workers inherit. False, after a message, on failure.
 */
bool auth_load(const struct auth_settings *settings);

/*
 * Give up all system calls that open anything, and serve. Each TCP socket that comes over @channel
 * by handover_send() is closed, or else a socket goes back with the same struct client and its uid
 * set. When @channel closes, this goes on relaying for the clients that it has, and returns an exit
 * status after the last. So to reload, start a new authenticator and close the old one's channel.
 * It makes an event loop of its own, and ignores SIGHUP.
 */
int auth_run(int channel);

/*
 * For --set-password NAME: read a password from the terminal or standard input, and store its
 * verifiers in settings->passwords. Returns an exit status.
 */
int auth_set_password(const struct auth_settings *settings, const char *name);

#endif /* WEIR_SERVE_AUTH_H */
