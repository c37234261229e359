/* SPDX-License-Identifier: GPL-2.0 */
/* For the suites that corrupt a store, and then ask both the module and the offline tools. */
#ifndef STORAGE_OFFLINE_H
#define STORAGE_OFFLINE_H

#include <jansson.h>

#include "common/disk.h"
#include "common/topic.h"

#define WORK "/tmp/offline"
#define OWN_STORE "/tmp/offline/store"
#define SALVAGED "/tmp/offline/store.salvaged"

/* A fixture whose tests start with an empty OWN_STORE attached. */
#define OWN_STORE_FIXTURE(name)       \
	FIXTURE(name)                 \
	{                             \
		struct topic topic;   \
		struct path dir;      \
	};                            \
	FIXTURE_SETUP(name)           \
	{                             \
		own_store_begin();    \
	}                             \
	FIXTURE_TEARDOWN_PARENT(name) \
	{                             \
		own_store_end();      \
	}

void own_store_begin(void);
void own_store_end(void);
void store_stop(void);
/* Returns how many topics were left unloaded. */
uint32_t store_start(const char *path);

/* How a command ended, and what it printed. The texts last until the next call. */
struct outcome {
	int status;
	const char *out;
	const char *err;
};

/* Run the weir command, which must not die of a signal. */
#define WEIR(...) run_weir((const char *[]){ "weir", __VA_ARGS__, NULL })

struct outcome run_weir(const char *const *argv);
/* The one object that a command printed, after it exited with @status. */
json_t *outcome_json(struct outcome outcome, int status);
long long json_number(const json_t *object, const char *name);
const char *json_text(const json_t *object, const char *name);
/* Does weir doctor have an error of this @name, and exit with status 1? */
bool doctor_finds(const char *name);

/* What a reader met in a partition whose records are numbered by their offsets. */
struct census {
	uint64_t records;
	uint64_t lost; /* to damage */
	uint64_t first_lost;
	uint64_t end;
};

struct census census_by_library(const struct topic *topic, uint32_t partition);
/* The same through read(), for all partitions together, without a look at the values. */
struct census census_by_read(const struct topic *topic);

#endif /* STORAGE_OFFLINE_H */
