/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEIR_PRODUCER_NAMES_H
#define WEIR_PRODUCER_NAMES_H

#include <linux/path.h>
#include <linux/weir.h>
#include <linux/weir_format.h>

struct weir_producer_name;
struct weir_user;

/* A @holder identifies the producer that has a name. It is only ever compared. */

/* Find or make the name, and fence whoever had it. Returns a reference. */
struct weir_producer_name *weir_producer_name_take(struct weir_user *user, const char *text,
						   const void *holder);
/* Takes NULL. */
void weir_producer_name_drop(struct weir_producer_name *name, const void *holder);
bool weir_producer_name_is(const struct weir_producer_name *name, const char *text);
/* Wait out a commit that is under way, and fill in @args. With @forget, the name starts over. */
int weir_producer_name_progress(struct weir_producer_name *name, const void *holder,
				struct weir_name_args *args, bool forget);

/* May @holder commit this next? With @begin, a yes holds until weir_producer_name_end(). */
int weir_producer_name_check(struct weir_producer_name *name, const void *holder,
			     const struct weir_transact *args, bool begin);
/* During a commit: encode what the name's progress will be if it succeeds. */
void weir_producer_name_encode(const struct weir_producer_name *name, struct weir_disk_name *disk);
void weir_producer_name_end(struct weir_producer_name *name, bool committed);

/* For the journal. */

/* @next_stamp gets what was saved with them, or 0. With @accept_loss, lost ones start over. */
int weir_producer_names_load(const struct path *root, bool accept_loss, u64 *next_stamp);
/* Bring a name as far as the transaction with @stamp did. */
int weir_producer_names_replay(const struct weir_disk_name *disk, u64 stamp);
/* Save the names, if any has changed or @always. */
int weir_producer_names_save(u64 next_stamp, bool always);
/* Whoever asks for a name from now on gets @reason. */
void weir_producer_names_unload(int reason);

#endif /* WEIR_PRODUCER_NAMES_H */
