// SPDX-License-Identifier: GPL-2.0
/*
 * The steps of crash/keycuts_test.sh that need the module. Each mounts the disk, reads the history
 * so far from standard input, and holds the store to it. See crash/key_lanes.h.
 *
 *	keycut-step judge DISK FILESYSTEM STORE		then print words for what the cut met
 *	keycut-step record DISK FILESYSTEM STORE SEED ROUNDS
 *
 * The second then runs the load, until each compacted topic has had so many rounds of compaction.
 * Its DISK is a dm-log-writes device, which gets the history as marks.
 */
#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/param.h>
#include <sys/wait.h>

#include "common/check.h"
#include "common/disk.h"
#include "common/process.h"
#include "common/system.h"
#include "crash/crash.h"
#include "crash/history.h"
#include "crash/key_lanes.h"

/* The most records that an uncompacted lane keeps. So few never fill it, and only trims take any. */
#define UNCOMPACTED_MAX 500
/* Of the keys, a judge looks up one in this many, and all that are deleted. */
#define LOOKUP_STRIDE 8

static bool has_ids(const struct lane *lane)
{
	return lane->role->way == LANE_APPENDS || lane->role->way == LANE_LARGE_APPENDS;
}

/* A rewrite's new segment has the sequence number of its first source, until that is removed. */
static bool has_unfinished_rewrite(const char *store)
{
	const size_t id_and_suffix = strlen("0123456789abcdef.idx");
	bool found = false;
	glob_t files = {};

	glob(path_of("%s/*/*.idx", store).text, 0, NULL, &files);
	for (size_t i = 1; i < files.gl_pathc; i++)
		found |= !strncmp(files.gl_pathv[i - 1], files.gl_pathv[i],
				  strlen(files.gl_pathv[i]) - id_and_suffix);
	globfree(&files);
	return found;
}

static void check_bounds(const struct lane *lane, uint64_t start, uint64_t end)
{
	const char *name = lane->topic.name;
	bool whole = end == lane->log.end || lane->role->way == LANE_STAGED;

	if (start != lane->log.start && start != lane->trim_point)
		FAIL("%s starts at %llu, but was trimmed to %llu", name, (unsigned long long)start,
		     (unsigned long long)lane->log.start);
	if (end < lane->synced_end || end > lane->log.end)
		FAIL("%s ends at %llu, but %llu were synced and %llu sent", name,
		     (unsigned long long)end, (unsigned long long)lane->synced_end,
		     (unsigned long long)lane->log.end);
	for (uint32_t i = 0; i < lane->batch_count; i++)
		whole |= lane->batches[i].offset == end;
	if (!whole)
		FAIL("%s ends at %llu, within an append", name, (unsigned long long)end);
}

static void check_keys(struct lane *lane)
{
	struct key_log *log = &lane->log;
	int node = topic_open(&lane->topic, O_RDONLY);

	key_log_read(log, log->start, 0);
	for (uint16_t key = 0; log->compacted && key < KEY_LOG_KEYS; key++)
		if (log->latest[key] &&
		    (key % LOOKUP_STRIDE == log->end % LOOKUP_STRIDE ||
		     log->records[log->latest[key] - 1].record.length == KEYED_TOMBSTONE))
			key_log_get(log, node, 0, key);
	close(node);
}

/* Of the appends that outlived the cut, each producer id sends its last ones again. */
static void repeat_appends(const struct lane *lane, struct weir_producer *producer)
{
	uint32_t repeats[LANE_PRODUCER_IDS + 1] = {};

	for (uint32_t i = lane->batch_count; i--;)
		if (repeats[lane->batches[i].producer_id]++ < WEIR_APPENDS_KEPT)
			lane_repeat(lane, producer, &lane->batches[i]);
}

/* Returns how many appends the cut took. They are sent again, and must be stored this time. */
static uint32_t recover_lane(struct lane *lane)
{
	struct weir_partition_status status = partition_status(&lane->topic, 0);
	uint32_t sent = lane->batch_count, kept;
	struct weir_producer *producer;

	check_bounds(lane, status.start, status.end);
	lane_found(lane, status.start, status.end);
	if (lane->log.compacted)
		check_keys(lane);
	if (!has_ids(lane))
		return 0;
	kept = lane->batch_count;
	producer = lane_producer(lane);
	repeat_appends(lane, producer);
	for (uint32_t i = kept; i < sent; i++)
		lane_send(lane, producer, lane->batches[i].seed, false);
	MUST(weir_producer_close(producer));
	CHECK_EQ(lane->log.end, partition_status(&lane->topic, 0).end);
	return sent - kept;
}

/* A value that is left without its tombstone would outlive a new round of compaction. */
static void check_after_compaction(struct lane *lane)
{
	if (lane->log.compacted) {
		MUST(weir_compact(lane->topic.name, TIMEOUT_MS));
		key_log_compacted(&lane->log, 0);
	}
	key_log_read(&lane->log, lane->log.start, WEIR_CONSUMER_COPY);
}

static void note_if(bool condition, const char *word)
{
	if (condition)
		printf("%s ", word);
}

static void attach(const char *store, bool created)
{
	crash_recover(store);
	if (!created)
		lanes_create_topics();
}

static void judge(const char *store, bool created)
{
	bool trimming = false, appending = false;
	uint64_t lost = 0, expired = 0;

	history_to_file(MUST(open("/dev/null", O_WRONLY)));
	for_each_lane(lane) {
		trimming |= lane->trim_point > lane->log.start;
		appending |= has_ids(lane) && lane->answered_end < lane->log.end;
	}
	note_if(has_unfinished_rewrite(store), "rewrite");
	note_if(trimming, "trim");
	note_if(appending, "append");
	attach(store, created);
	for_each_lane(lane) {
		lost += recover_lane(lane);
		expired += lane->log.expired;
	}
	for_each_lane(lane)
		check_after_compaction(lane);
	note_if(lost, "lost");
	note_if(expired, "expired");
	puts("");
}

static void keep_writing(struct lane *lane, uint64_t dice)
{
	struct weir_producer *producer = lane_producer(lane);

	for (;;) {
		WAIT_UNTIL(lane->log.compacted ||
			   lane->log.end - lane->log.start < UNCOMPACTED_MAX);
		lane_send(lane, producer, random_next(&dice) >> 16,
			  !random_below(&dice, lane->role->sync_one_in));
		sleep_ms(random_below(&dice, lane->role->way == LANE_STAGED ? 20 : 60));
	}
}

/* A compacted lane keeps much, so that old values and their tombstones have time to meet. */
static void keep_trimming(uint64_t dice)
{
	for (;; sleep_ms(random_below(&dice, 30))) {
		struct lane *lane = &lanes[random_below(&dice, lane_count)];
		uint64_t kept = lane->answered_end - lane->log.start;
		uint64_t most = lane->log.compacted ? kept / 8 : kept;

		if (lane->role->trimmed && most)
			lane_trim(lane, lane->log.start + 1 + random_below(&dice, most));
	}
}

static void keep_compacting(uint64_t dice)
{
	for (;; sleep_ms(random_below(&dice, 200))) {
		const struct lane *lane = &lanes[random_below(&dice, lane_count)];

		if (lane->role->asks)
			MUST(weir_compact(lane->topic.name, TIMEOUT_MS));
	}
}

static void record(const char *store, bool created, uint64_t seed, uint64_t rounds)
{
	attach(store, created);
	for_each_lane(lane)
		recover_lane(lane);
	for (uint32_t i = 0; i < lane_count + 2; i++) {
		uint64_t dice = random_next(&seed);

		if (fork_child())
			continue;
		if (i < lane_count)
			keep_writing(&lanes[i], dice);
		else if (i == lane_count)
			keep_trimming(dice);
		keep_compacting(dice);
	}
	for_each_lane(lane) {
		while (lane->log.compacted &&
		       partition_status(&lane->topic, 0).compactions < rounds) {
			CHECK_EQ(0, waitpid(-1, NULL, WNOHANG));
			sleep_ms(50);
		}
	}
	history_say("cut");
	CHECK_EQ(0, waitpid(-1, NULL, WNOHANG));
	signal(SIGTERM, SIG_IGN);
	MUST(kill(0, SIGTERM));
	while (wait(NULL) > 0)
		;
}

int main(int argc, char **argv)
{
	bool records = argc == 7 && !strcmp(argv[1], "record"), created;

	require_guest();
	if (!records && (argc != 5 || strcmp(argv[1], "judge") != 0))
		FAIL("the first word is record or judge");
	created = lanes_begin(stdin);
	MUST(mount(argv[2], argv[4], argv[3], 0, ""));
	if (records) {
		MUST(setpgid(0, 0));
		history_to_marks(strrchr(argv[2], '/') + 1);
		record(argv[4], created, strtoull(argv[5], NULL, 10) << 32,
		       strtoull(argv[6], NULL, 10));
	} else {
		judge(argv[4], created);
	}
	MUST(weir_admin_detach(admin()));
	WAIT_UNTIL(!umount(argv[4]));
	return 0;
}
