// SPDX-License-Identifier: GPL-2.0
/* weir verify */
#include "../offline/other_files.h"
#include "../offline/reader.h"
#include "commands.h"

struct tally {
	uint64_t topics;
	uint64_t segments;
	uint64_t records;
};

static void verify_partition(const struct log *log, uint32_t partition, struct tally *tally)
{
	struct reader reader;

	reader_begin(&reader, log, partition);
	for (const struct segment *segment = reader.next; segment < reader.stop; segment++)
		tally->segments += segment->state == SEGMENT_LIVE;
	for (uint64_t batches = 0; reader_next(&reader); batches++) {
		tally->records += reader_records(&reader);
		if (batches % 256 == 0)
			progress_show(tally->records, 0, 0);
	}
	reader_end(&reader);
}

static void verify_topic(const struct catalog *catalog, const struct stored_topic *topic,
			 struct tally *tally)
{
	struct log log;

	catalog_check_topic(catalog, topic);
	if (topic->state == TOPIC_LEFTOVER || topic->state == TOPIC_UNSUPPORTED)
		return;
	tally->topics++;
	if (log_open(&log, catalog, topic, false)) {
		copy_other_files(catalog, topic, log.dir, -1);
		for (uint32_t i = 0; i < log.partitions; i++)
			verify_partition(&log, i, tally);
	}
	log_close(&log);
}

static void print_summary(const struct findings *findings, const struct tally *tally)
{
	json_t *object;

	progress_clear();
	if (findings->output != FINDINGS_JSON) {
		printf("%s: topics %" PRIu64 ", segments %" PRIu64 ", good records %" PRIu64
		       ", lost records %" PRIu64 ", faults %" PRIu64 "\n",
		       findings->faults ? "DAMAGED" : "sound", tally->topics, tally->segments,
		       tally->records, findings->lost, findings->faults);
		return;
	}
	object = must(json_object());
	json_put(object, "sound", json_boolean(!findings->faults));
	json_put_number(object, "topics", tally->topics);
	json_put_number(object, "segments", tally->segments);
	json_put_number(object, "records", tally->records);
	json_put_number(object, "lost", findings->lost);
	json_put(object, "findings", findings->list);
	print_json(object);
}

static int run_verify(int argc, char **argv)
{
	bool json = parse_json_option(argc, argv);
	struct findings findings = { .output = json ? FINDINGS_JSON : FINDINGS_PRINTED };
	struct catalog catalog;
	struct tally tally = {};

	expect_operands(argc, argv, 1, 1);
	if (catalog_open(&catalog, argv[optind], &findings))
		return EXIT_FAILURE;
	findings.list = json ? must(json_array()) : NULL;
	catalog_check(&catalog);
	copy_other_files(&catalog, NULL, catalog.dir, -1);
	for (size_t i = 0; i < catalog.count; i++)
		verify_topic(&catalog, &catalog.topics[i], &tally);
	catalog_close(&catalog);
	print_summary(&findings, &tally);
	return findings.faults ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct command verify_command = {
	.name = "verify",
	.operands = "DIRECTORY",
	.summary = "Check every file and record of a store, with no module loaded",
	.help = "Prints a line for each finding, and exits with 1 if there is damage. A tail that was\n"
		"torn before it was synced is no damage. Nothing is changed.\n\n"
		"  --json   print one object, with the totals and the findings\n",
	.run = run_verify,
};
