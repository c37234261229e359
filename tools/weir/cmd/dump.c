// SPDX-License-Identifier: GPL-2.0
/* weir dump */
#include <fnmatch.h>
#include <limits.h>
#include <sys/resource.h>

#include <weir/sender.h>

#include "../../common/explain.h"
#include "../../common/parse.h"
#include "../offline/list.h"
#include "../offline/reader.h"
#include "../record/pieces.h"
#include "../record/print.h"
#include "commands.h"

struct dump {
	struct record_style style;
	bool list;
	uint32_t partition; /* or WEIR_ALL_PARTITIONS */
	char **patterns;
	struct log *logs;
	size_t log_count;
	int status;
};

static void parse_options(struct dump *run, int argc, char **argv)
{
	enum {
		OPTION_FORMAT = OPTION_OWN,
		OPTION_RAW
	};
	static const struct option options[] = {
		{ "list", no_argument, NULL, 'l' },
		{ "partition", required_argument, NULL, 'p' },
		{ "null", no_argument, NULL, '0' },
		{ "format", required_argument, NULL, OPTION_FORMAT },
		{ "raw", no_argument, NULL, OPTION_RAW },
		{ 0 },
	};
	struct record_style *style = &run->style;
	int option;

	while ((option = next_option(argc, argv, "lp:0", options)) != -1) {
		switch (option) {
		case 'l':
			run->list = true;
			break;
		case 'p':
			run->partition = parse_number("-p", optarg, 0, WEIR_PARTITIONS_MAX - 1);
			break;
		case '0':
			style->separator = '\0';
			break;
		case OPTION_FORMAT:
			set_format(style, optarg);
			break;
		case OPTION_RAW:
			style->raw = true;
			break;
		default:
			style->json = true;
		}
	}
	check_style(style);
	if (run->list && (style->format || style->raw || !style->separator))
		usage_error("--list prints no records, so --format, --raw and -0 do not apply");
	expect_operands(argc, argv, 1, INT_MAX);
	run->patterns = argv + optind + 1;
}

static bool matches(const char *pattern, const struct stored_topic *topic)
{
	return topic->state != TOPIC_LEFTOVER && !fnmatch(pattern, topic->name, 0);
}

static bool is_wanted(const struct dump *run, const struct stored_topic *topic)
{
	for (char **pattern = run->patterns; *pattern; pattern++)
		if (matches(*pattern, topic))
			return true;
	return !*run->patterns && matches("*", topic);
}

static int check_patterns(const struct dump *run, const struct catalog *catalog)
{
	for (char **pattern = run->patterns; *pattern; pattern++) {
		size_t i = 0;

		while (i < catalog->count && !matches(*pattern, &catalog->topics[i]))
			i++;
		if (i == catalog->count)
			return fail("no topic '%s' in %s; --list shows those that it has", *pattern,
				    catalog->path);
	}
	return EXIT_SUCCESS;
}

static void open_topic(struct dump *run, const struct catalog *catalog,
		       const struct stored_topic *topic)
{
	struct log *log = &run->logs[run->log_count];
	uint32_t partitions = topic->config.partitions;

	if (topic->state != TOPIC_SOUND) {
		run->status = fail("%s/ %s, so the module would not load it%s", topic->directory,
				   topic->problem,
				   topic->state == TOPIC_UNSUPPORTED ? "" : "; try 'weir salvage'");
	} else if (run->partition != WEIR_ALL_PARTITIONS && run->partition >= partitions) {
		if (*run->patterns)
			run->status = explain_partition(topic->name, run->partition, partitions);
	} else if (log_open(log, catalog, topic, false)) {
		run->log_count++;
	} else {
		log_close(log);
		run->status = fail("the module would not load '%s'; 'weir verify' says why",
				   topic->name);
	}
}

/* A line's topic is its number among @run's logs. */
static void print_ended_lines(const struct dump *run, struct pieces *pieces)
{
	struct split_line *line;

	while ((line = pieces_take(pieces))) {
		split_line_print(line, &run->style, run->logs[line->whole.topic].topic->name);
		split_line_free(line);
	}
}

/* Never NULL. They last until the next call. */
static const struct weir_header *list_headers(const struct weir_record_view *stored)
{
	static struct blob list;
	struct weir_span rest = stored->headers;
	struct weir_header_view header;
	struct weir_header *headers;

	list.size = 0;
	headers = blob_add(&list, NULL, stored->header_count * sizeof(*headers));
	for (uint32_t i = 0; i < stored->header_count && weir_header_next(&rest, &header); i++)
		headers[i] = (struct weir_header){ (const char *)header.name, header.name_length,
						   header.value, header.value_length };
	return headers;
}

static void print_batch(const struct dump *run, struct pieces *pieces, const struct reader *reader)
{
	const struct weir_batch_view *batch = &reader->scan.batch;
	const struct stored_topic *topic = reader->log->topic;
	bool direct = topic->config.flags & WEIR_TOPIC_DIRECT;
	struct weir_span records = reader->parts.records;
	struct weir_record_view stored;
	struct weir_sender sender;

	weir_batch_sender(reader->scan.bytes, batch->length, direct, &sender);
	for (uint64_t offset = batch->offset; weir_record_next(&records, &stored); offset++) {
		const struct weir_record record = {
			.value = stored.value,
			.value_length = stored.value_length,
			.key = stored.key,
			.key_length = stored.key_length,
			.offset = offset,
			.time = (int64_t)batch->time,
			.event_time = stored.event_time,
			.topic = reader->log - run->logs,
			.partition = reader->partition,
			.flags = stored.flags,
			.header_count = stored.header_count,
		};
		const struct record_view view = { .record = &record,
						  .headers = list_headers(&stored),
						  .sender = &sender,
						  .producer = direct ? NULL :
								       reader->parts.producer };

		if (weir_record_removed(&stored))
			continue;
		if (pieces_concern(pieces, &record) && pieces_add(pieces, &view))
			print_ended_lines(run, pieces);
		else
			print_record(&run->style, &view, topic->name);
	}
}

static bool is_earlier(const struct reader *a, const struct reader *b)
{
	int64_t left = (int64_t)a->scan.batch.time, right = (int64_t)b->scan.batch.time;

	return left != right ? left < right : a < b;
}

static void sift_down(struct reader **heap, size_t count, size_t at)
{
	for (size_t child; (child = 2 * at + 1) < count; at = child) {
		struct reader *parent = heap[at];

		if (child + 1 < count && is_earlier(heap[child + 1], heap[child]))
			child++;
		if (!is_earlier(heap[child], parent))
			return;
		heap[at] = heap[child];
		heap[child] = parent;
	}
}

/* False at the partition's end. That, or damage, ends the partition's unfinished lines. */
static bool advance(const struct dump *run, struct pieces *pieces, struct reader *reader)
{
	uint64_t due = reader->scan.batch.offset + reader->scan.batch.count;
	bool more = reader_next(reader);

	if (!more || reader->scan.batch.offset != due) {
		pieces_give_up(pieces, reader->log - run->logs, reader->partition);
		print_ended_lines(run, pieces);
	}
	return more;
}

static void print_merged(const struct dump *run, struct reader *readers, size_t count)
{
	struct reader **heap = must(calloc(count + 1, sizeof(*heap)));
	struct pieces pieces = { 0 };
	size_t live = 0;

	for (size_t i = 0; i < count; i++)
		if (reader_next(&readers[i]))
			heap[live++] = &readers[i];
	for (size_t i = live; i--;)
		sift_down(heap, live, i);
	while (live && output_ok()) {
		if (!heap[0]->aborted)
			print_batch(run, &pieces, heap[0]);
		if (!advance(run, &pieces, heap[0]))
			heap[0] = heap[--live];
		sift_down(heap, live, 0);
	}
	pieces_free(&pieces);
	free(heap);
}

static void print_records(const struct dump *run)
{
	struct reader *readers;
	size_t count = 0;

	for (size_t i = 0; i < run->log_count; i++)
		count += run->logs[i].partitions;
	readers = must(calloc(count + 1, sizeof(*readers)));
	count = 0;
	for (size_t i = 0; i < run->log_count; i++)
		for (uint32_t partition = 0; partition < run->logs[i].partitions; partition++)
			if (run->partition == WEIR_ALL_PARTITIONS || run->partition == partition)
				reader_begin(&readers[count++], &run->logs[i], partition);
	print_merged(run, readers, count);
	while (count)
		reader_end(&readers[--count]);
	free(readers);
}

/* The merge keeps a file open for each partition. */
static void allow_many_files(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit))
		return;
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
}

static void dump_store(struct dump *run, const struct catalog *catalog)
{
	run->logs = must(calloc(catalog->count + 1, sizeof(*run->logs)));
	for (size_t i = 0; i < catalog->count; i++)
		if (is_wanted(run, &catalog->topics[i]))
			open_topic(run, catalog, &catalog->topics[i]);
	if (run->list)
		list_logs(run->logs, run->log_count, run->partition, run->style.json);
	else
		print_records(run);
	while (run->log_count)
		log_close(&run->logs[--run->log_count]);
	free(run->logs);
}

static int run_dump(int argc, char **argv)
{
	static char output_buffer[64 << 10];
	struct dump run = { .style.separator = '\n', .partition = WEIR_ALL_PARTITIONS };
	struct findings findings = { .output = FINDINGS_WARNED };
	struct catalog catalog;

	parse_options(&run, argc, argv);
	setvbuf(stdout, output_buffer, _IOFBF, sizeof(output_buffer));
	allow_many_files();
	if (catalog_open(&catalog, argv[optind], &findings))
		return EXIT_FAILURE;
	run.status = check_patterns(&run, &catalog);
	if (!run.status)
		dump_store(&run, &catalog);
	catalog_close(&catalog);
	return findings.faults ? EXIT_FAILURE : run.status;
}

const struct command dump_command = {
	.name = "dump",
	.operands = "DIRECTORY [TOPIC...]",
	.summary = "Print a store's records, with no module loaded",
	.help = "Prints what consume would after the module had recovered the store, and changes\n"
		"nothing. A TOPIC may be a glob; the default is every topic.\n\n"
		"  -l, --list          list topics and their segments, not records\n"
		"  -p, --partition N   read this partition alone\n"
		"  -0, --null          end each value with NUL, not with a newline\n"
		"  --raw               restore the stream exactly, as for consume\n"
		"  --json              print an object a line; with --list, one array\n"
		"  --format FORMAT     as for consume\n",
	.run = run_dump,
};
