/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The history: what a load tried and was promised, and what was found after each crash. It is kept
 * out of the crash's reach, and crash-judge reads it. A line is a word and some numbers:
 *
 *	will TOPIC VERSION		about to create, alter, or with version 0 delete
 *	did TOPIC VERSION		and that returned
 *	writer WRITER TOPIC PARTITION	a new writer, which numbers its records from 0
 *	sending WRITER COUNT		about to bring its records to COUNT
 *	synced WRITER COUNT OFFSET EXACT	all are synced; the last lies at OFFSET, or later
 *	saw RUN				a reader was given these under load
 *	cut				the crash
 *	recovering, recovered		around the attach
 *	topic TOPIC VERSION		the survey found this topic,
 *	partition TOPIC PARTITION START END EPOCH KEEPS	with this partition,
 *	found RUN			which holds these
 *	surveyed			and there was nothing more
 *
 * A RUN is TOPIC PARTITION OFFSET EPOCH WRITER SEQUENCE COUNT. A ring retires no record that is
 * among the last KEEPS.
 */
#ifndef CRASH_HISTORY_H
#define CRASH_HISTORY_H

#include <weir-admin.h>

#define HISTORY_RECORD_MAX 256
#define HISTORY_NAME_SIZE 32

/* These live through every crash. Topics with higher numbers come and go. */
enum {
	SMALL_TOPIC,
	DIRECT_TOPIC,
	COMPRESSED_TOPIC,
	ROOMY_TOPIC,
	STANDING_TOPICS
};

struct run {
	const char *word;
	uint64_t offset;
	uint32_t topic, partition, epoch, writer, sequence, count;
};

void history_to_file(int fd);
/* Each line becomes a mark in this dm-log-writes device's log, with commas for spaces. */
void history_to_marks(const char *device);
/* Add a line to the history. It is out of the crash's reach when this returns. */
void history_say(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* Check every byte of a record and add it to @run, which is written out when it cannot grow. */
void run_add(struct run *run, uint32_t topic, const struct weir_record *record);
void run_end(struct run *run);

/* Make a writer's record, and return its length. A newline follows, which is not counted. */
size_t history_record(char line[HISTORY_RECORD_MAX], uint32_t writer, uint32_t sequence);
/* The name of a numbered topic. It lasts until the next call. */
const char *history_topic_name(uint32_t topic);
/* Several settings differ between versions, so that half an alteration would show. */
struct weir_settings history_settings(uint32_t topic, uint32_t version);
/* Call @each for every topic in the store, once its settings are seen to be of one version. */
void history_each_topic(void (*each)(uint32_t topic, uint32_t version));

#endif /* CRASH_HISTORY_H */
