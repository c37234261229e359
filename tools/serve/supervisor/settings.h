/* SPDX-License-Identifier: MIT */
/* What the operator asks of the gateway, by options and in a file. */
#ifndef WEIR_SERVE_SETTINGS_H
#define WEIR_SERVE_SETTINGS_H

#include "../auth/auth.h"
#include "address.h"

struct listen_setting {
	union address address;
	/* The name that the operator gave for it, or NULL. */
	char *name;
	/* This is the ::1 of "localhost", which has the port of the entry before it. */
	bool companion;
};

/* What workers need goes in struct config. */
struct settings {
	struct listen_setting *listen;
	size_t listen_count;
	char *advertised_host;
	uint16_t advertised_port;
	uid_t *allowed;
	size_t allowed_count;
	/* 0 unless one is named. */
	uid_t authenticator_user;
	struct auth_settings auth;
};

extern struct settings settings;

/* @name is as an option spells it, and errors call it @shown. They go to usage_error(). */
void settings_set(const char *name, const char *shown, const char *value);
/* Names every mistake in the file, and then ends the program if there was one. */
void settings_read_file(const char *path);

#endif /* WEIR_SERVE_SETTINGS_H */
