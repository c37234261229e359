/* SPDX-License-Identifier: GPL-2.0 */
/* What create and alter share: the same options, and the same report at the end. */
#ifndef WEIR_ADMIN_CHANGE_H
#define WEIR_ADMIN_CHANGE_H

#include "settings.h"

#define ALTERABLE_HELP                                                                       \
	"  --preset NAME         log: on disk, compressed, never makes a logger wait\n"      \
	"                        ipc: in memory, direct, waits for attached readers\n"       \
	"                        queue: on disk, waits for its declared groups, and frees\n" \
	"                        what they have finished. Other options win\n" SETTINGS_HELP \
	"  --json                print the topic as it now is\n"

struct change {
	const char *topic;
	struct desired desired;
	bool json;
	bool discard;
	bool restore_node;
};

/* @altering allows the options that only alter has. A mistake ends the program. */
void parse_change(struct change *change, bool altering, int argc, char **argv);
/*
 * Report the @error of @action, or print the topic for --json. Closes @admin, and returns an exit
 * status.
 */
int finish_change(struct weir_admin *admin, const struct change *change, int error,
		  const char *action);

#endif /* WEIR_ADMIN_CHANGE_H */
