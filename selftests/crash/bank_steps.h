/* SPDX-License-Identifier: GPL-2.0 */
/* What the bank's own files share. bank.h describes the bank. */
#ifndef CRASH_BANK_STEPS_H
#define CRASH_BANK_STEPS_H

#include <stdatomic.h>
#include <weir.h>

#include "bank.h"

#define TELLERS "tellers"
#define CLERKS "clerks"
/* The poll interval or the lease of a step that may stall. */
#define HASTY_MS 200

enum bank_role {
	FEEDER,
	TELLER,
	CLERK
};

/* One role in the pipeline, which each replacement process takes over. It is in shared memory. */
struct bank_desk {
	enum bank_role role;
	bool hasty;
	atomic_bool committing;
	atomic_uint commits;
};

extern const char *const bank_topics[BANK_TOPICS];

/* Open the feeder's named producer, which fences any earlier feeder. */
struct weir_producer *bank_feeder(void);
/* Send to the producer's @topic, keyed by account. */
int bank_send(struct weir_producer *producer, uint32_t topic, struct bank_entry entry,
	      uint64_t sequence);
/* Decode a record, after checking its key and every byte of its value. */
struct bank_entry bank_entry_in(const struct weir_record *record);

/*
 * Do a desk's job. With @faults, the process kills or stops itself just before one of its commits.
 * Only a feeder that has been replaced returns.
 */
void bank_work(const struct bank_plan *plan, struct bank_desk *desk, uint64_t seed, bool faults);

#endif /* CRASH_BANK_STEPS_H */
