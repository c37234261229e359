// SPDX-License-Identifier: GPL-2.0
/* weir produce */
#include <fcntl.h>
#include <limits.h>
#include <sys/param.h>
#include <sys/stat.h>

#include <weir/format.h>

#include "../../common/explain.h"
#include "../../common/overwritten.h"
#include "../../common/parse.h"
#include "../../common/system.h"
#include "../produce/atomic.h"
#include "../produce/lines.h"
#include "../produce/refuse.h"
#include "../produce/resume.h"
#include "../record/json.h"
#include "../record/message.h"
#include "commands.h"

#define BATCH_MAX 256
#define DELAY_FLAGS (WEIR_AFTER_DELAY | WEIR_AT_TIME)
/* The most that their header adds to a record. */
#define DELAY_HEADER_MAX 40
/* A byte may be spelt \u0000, and a line also holds fields that are not stored. */
#define JSON_LINE_LIMIT(max_record) (6 * (size_t)(max_record) + (64 << 10))

struct production {
	const char *topic;
	/* What the options give every record. */
	struct weir_message common;
	struct weir_header *headers;
	struct weir_producer_options options;
	char *delimiter;
	size_t delimiter_length;
	char separator;
	bool json;
	bool transaction;
	bool start_over;
	bool deletes;
	bool is_atomic;
	struct atomic atomic;

	struct weir_producer *producer;
	struct weir_topic_info info;
	const char *file;
	/* Each message's cookie is the number of its line in @file. */
	struct weir_message batch[BATCH_MAX];
	size_t batched;
	uint64_t sent;
	uint64_t last_sent_line;
	struct sent_offsets offsets;
	struct resume resume;
	uint64_t skipped;
	uint64_t dropped;
	uint64_t over_rate;
	bool warned_of_timestamp;
	bool after_piece;
	bool in_last_file;
	/* Records that had no room for their original time. */
	uint64_t untimed;

	/* Records that were accepted and then failed, and the first such line. */
	uint64_t failed;
	uint64_t unconfirmed; /* those of them that are stored all the same */
	uint64_t in_doubt; /* and those that may be */
	uint64_t failed_line;
	int failure;
};

static void add_header(struct production *run, const char *name, size_t length, const char *value)
{
	*APPEND(run->headers, run->common.header_count) = (struct weir_header){ name, length, value,
										strlen(value) };
	run->common.headers = run->headers;
}

static void parse_header(struct production *run, const char *text)
{
	const char *equals = strchr(text, '=');

	if (!equals || equals == text)
		usage_error("-H takes NAME=VALUE, not '%s'", text);
	add_header(run, text, equals - text, equals + 1);
}

static void parse_delimiter(struct production *run, char *text)
{
	const char *rest = text;

	if (!*text)
		usage_error("-K needs a delimiter that is not empty");
	run->delimiter = text;
	run->delimiter_length = 0;
	while (*rest)
		text[run->delimiter_length++] = take_escaped(&rest);
}

static void parse_due_time(struct production *run, const char *text)
{
	run->common.due_time = parse_time("--at", text);
	run->common.flags |= WEIR_AT_TIME;
	if (run->common.due_time > (int64_t)WEIR_AT_MS_MAX * NS_PER_MS)
		usage_error("--at takes a time before 2100, not '%s'", text);
	/* 09:00 is today's, even in the evening. */
	if (run->common.due_time < wall_time() - NS_PER_SECOND)
		note("--at %s was at %.19sZ, so the jobs are due at once", text,
		     time_words(run->common.due_time).text);
}

static void parse_options(struct production *run, int argc, char **argv)
{
	enum {
		OPTION_TAG = OPTION_OWN,
		OPTION_ACKS,
		OPTION_STAGED,
		OPTION_TRANSACTION,
		OPTION_NAME,
		OPTION_START_OVER,
		OPTION_DELETE,
		OPTION_ATOMIC,
		OPTION_PRODUCER_ID,
		OPTION_SEQUENCE,
		OPTION_DELAY,
		OPTION_AT
	};
	static const char *const acks[] = { "none", "appended", "synced", "replicated", NULL };
	static const struct option options[] = {
		{ "partition", required_argument, NULL, 'p' },
		{ "key", required_argument, NULL, 'k' },
		{ "key-delimiter", required_argument, NULL, 'K' },
		{ "header", required_argument, NULL, 'H' },
		{ "null", no_argument, NULL, '0' },
		{ "tag", required_argument, NULL, OPTION_TAG },
		{ "acks", required_argument, NULL, OPTION_ACKS },
		{ "staged", no_argument, NULL, OPTION_STAGED },
		{ "transaction", no_argument, NULL, OPTION_TRANSACTION },
		{ "name", required_argument, NULL, OPTION_NAME },
		{ "start-over", no_argument, NULL, OPTION_START_OVER },
		{ "delete", no_argument, NULL, OPTION_DELETE },
		{ "atomic", no_argument, NULL, OPTION_ATOMIC },
		{ "producer-id", required_argument, NULL, OPTION_PRODUCER_ID },
		{ "sequence", required_argument, NULL, OPTION_SEQUENCE },
		{ "delay", required_argument, NULL, OPTION_DELAY },
		{ "at", required_argument, NULL, OPTION_AT },
		{ 0 },
	};
	int option;

	while ((option = next_option(argc, argv, "p:k:K:H:0", options)) != -1) {
		switch (option) {
		case 'p':
			run->common.partition = parse_number("-p", optarg, 0, UINT32_MAX);
			run->common.flags |= WEIR_TO_PARTITION;
			break;
		case 'k':
			run->common.key = optarg;
			run->common.key_length = strlen(optarg);
			break;
		case 'K':
			parse_delimiter(run, optarg);
			break;
		case 'H':
			parse_header(run, optarg);
			break;
		case '0':
			run->separator = '\0';
			break;
		case OPTION_TAG:
			add_header(run, "tag", strlen("tag"), optarg);
			break;
		case OPTION_ACKS:
			run->options.acks = parse_choice("--acks", optarg, acks);
			break;
		case OPTION_STAGED:
			run->options.flags |= WEIR_PRODUCER_STAGED;
			break;
		case OPTION_TRANSACTION:
			run->transaction = true;
			break;
		case OPTION_NAME:
			if (!weir_name_valid(optarg, WEIR_NAME_MAX + 1))
				usage_error("--name takes 1 to %d of A-Z a-z 0-9 . _ -",
					    WEIR_NAME_MAX);
			run->options.name = optarg;
			break;
		case OPTION_START_OVER:
			run->start_over = true;
			break;
		case OPTION_DELETE:
			run->deletes = true;
			break;
		case OPTION_ATOMIC:
			run->is_atomic = true;
			break;
		case OPTION_PRODUCER_ID:
			run->atomic.producer_id = parse_number("--producer-id", optarg, 1,
							       INT64_MAX);
			run->is_atomic = true;
			break;
		case OPTION_SEQUENCE:
			run->atomic.sequence = parse_number("--sequence", optarg, 0,
							    WEIR_SEQUENCE_MAX);
			break;
		case OPTION_DELAY:
			run->common.delay_ms = parse_duration("--delay", optarg, WEIR_DELAY_MS_MAX);
			run->common.flags |= WEIR_AFTER_DELAY;
			break;
		case OPTION_AT:
			parse_due_time(run, optarg);
			break;
		default:
			run->json = true;
		}
	}
	if (run->json && (run->delimiter || run->common.key))
		usage_error("-%c does not go with --json, whose objects have a \"key\"",
			    run->delimiter ? 'K' : 'k');
	if ((run->common.flags & DELAY_FLAGS) == DELAY_FLAGS)
		usage_error("give either --delay or --at");
	if (run->deletes && (run->json || run->delimiter || run->common.key || run->options.name))
		usage_error("--delete takes each line for a key, and goes with none of %s",
			    "-k, -K, --json and --name");
	if (run->start_over && !run->options.name)
		usage_error("--start-over needs --name");
	if (run->atomic.sequence && !run->atomic.producer_id)
		usage_error("--sequence needs --producer-id");
	if (run->is_atomic && (run->transaction || run->options.name))
		usage_error("--atomic and --producer-id go with neither --transaction nor --name");
	expect_operands(argc, argv, 1, INT_MAX);
	run->topic = argv[optind++];
}

static bool is_compacted(const struct production *run)
{
	return run->info.flags & WEIR_TOPIC_COMPACT;
}

static void on_receipt(const struct weir_receipt *receipt, void *context)
{
	struct production *run = context;

	if (!receipt->error)
		sent_offsets_add(&run->offsets, receipt);
	/* A transaction fails as a whole, and is reported so. */
	if (!receipt->error || run->transaction)
		return;
	run->unconfirmed += receipt->error == -ENOLINK;
	run->in_doubt += receipt->error == -EIO;
	/*
	 * A line over the rate limit does not stop the run, unless a named producer would be left
	 * with a gap in its sequence.
	 */
	if (receipt->error == -ENOSR && !run->options.name) {
		run->over_rate++;
	} else if (!run->failed++) {
		run->failure = receipt->error;
		run->failed_line = (uintptr_t)receipt->cookie;
	}
}

static bool is_queue(const struct production *run)
{
	return run->info.flags & WEIR_TOPIC_FREE_FINISHED;
}

static bool may_drop(const struct production *run)
{
	return run->options.acks == WEIR_ACKS_NONE && run->info.flags & WEIR_TOPIC_DROP;
}

/* A failure that came by receipt is left for wait_for_receipts() to report. */
static int send_batch(struct production *run)
{
	size_t count = run->batched, done = 0;

	run->batched = 0;
	for (; run->is_atomic && done < count; done++)
		if (atomic_add(&run->atomic, &run->batch[done]))
			return EXIT_FAILURE;
	while (done < count && !run->failed) {
		int sent = weir_producer_send_batch(run->producer, run->batch + done, count - done);

		if (sent >= 0) {
			done += sent;
			run->sent += sent;
			if (sent)
				run->last_sent_line = (uintptr_t)run->batch[done - 1].cookie;
		} else if (sent == -ENOBUFS && may_drop(run)) {
			done++;
			run->dropped++;
		} else if (sent != -EINTR) {
			return refuse_line(run->topic, &run->info, run->file,
					   (uintptr_t)run->batch[done].cookie, sent);
		}
	}
	return run->failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

static struct weir_message *add_message(struct production *run, const struct weir_message *message,
					uint64_t line)
{
	struct weir_message *added = &run->batch[run->batched++];

	*added = *message;
	if (run->options.name)
		added->sequence = resume_sequence(&run->resume);
	added->cookie = (void *)(uintptr_t)line; /* NOLINT(performance-no-int-to-ptr) */
	return added;
}

static bool skip_if(struct production *run, bool committed)
{
	committed = committed || resume_skips(&run->resume);
	run->skipped += committed;
	return committed;
}

static bool starts_with(const struct line *line, const char *prefix)
{
	return line->length >= strlen(prefix) && !memcmp(line->bytes, prefix, strlen(prefix));
}

/* Files that were joined with cat(1) have byte order marks on later lines too. */
static struct line without_bom(const struct line *line)
{
	static const char bom[] = "\xef\xbb\xbf";
	struct line rest = *line;

	if (starts_with(line, bom)) {
		rest.bytes += strlen(bom);
		rest.length -= strlen(bom);
	}
	return rest;
}

/* The line is a key. A list of keys may have blank lines, and end its lines with CR LF. */
static int take_key(struct production *run, const struct line *line, uint64_t number)
{
	size_t length = line->length;
	struct weir_message *message;

	if (run->separator && length && line->bytes[length - 1] == '\r')
		length--;
	if (run->separator && !length)
		return EXIT_SUCCESS;
	message = add_message(run, &run->common, number);
	message->key = line->bytes;
	message->key_length = length;
	return run->batched == BATCH_MAX ? send_batch(run) : EXIT_SUCCESS;
}

/* An earlier run stored the first @old bytes. If that was part of the line, the rest follows. */
static int take_plain(struct production *run, const struct line *line, uint64_t number, size_t old)
{
	const char *value = line->bytes, *key_end = NULL;
	/* In a compacted topic, a mark that nobody can see would make the key another one. */
	struct line text = run->separator && is_compacted(run) ? without_bom(line) : *line;
	struct weir_message *message;

	if (run->deletes)
		return take_key(run, &text, number);
	/*
	 * If only the newline is new, store an empty record for --raw, except in a queue, where it
	 * would be an empty job.
	 */
	if (skip_if(run, old && old >= line->length + (!line->unterminated && !is_queue(run))))
		return EXIT_SUCCESS;
	if (line->unterminated && run->options.name && run->in_last_file && is_queue(run)) {
		note("%s: line %" PRIu64 " has no end yet, so it is held back for the next run",
		     run->file, number);
		return EXIT_SUCCESS;
	}
	message = add_message(run, &run->common, number);
	if (run->delimiter)
		key_end = memmem(text.bytes, text.length, run->delimiter, run->delimiter_length);
	if (key_end) {
		message->key = text.bytes;
		message->key_length = key_end - text.bytes;
		value = key_end + run->delimiter_length;
	}
	value = MAX(value, line->bytes + old);
	message->value = value;
	message->value_length = line->bytes + line->length - value;
	if (line->unterminated)
		message->flags |= WEIR_UNTERMINATED;
	return run->batched == BATCH_MAX ? send_batch(run) : EXIT_SUCCESS;
}

static bool is_blank(const struct line *line)
{
	for (size_t i = 0; i < line->length; i++)
		if (!line->bytes[i] || !strchr(" \t\r\n", line->bytes[i]))
			return false;
	return true;
}

static bool fits(const struct production *run, const struct weir_message *message)
{
	uint64_t delay_length = message->flags & DELAY_FLAGS ? DELAY_HEADER_MAX : 0;

	return message_extras_length(message) + delay_length + message->value_length <=
	       run->info.max_record;
}

static int send_parsed(struct production *run, struct parsed_message *parsed, uint64_t number)
{
	struct weir_message *message = &parsed->message;
	bool in_split_line = run->after_piece || message->flags & WEIR_CONTINUED;

	if (message->flags & WEIR_CONTINUED && is_queue(run))
		return fail("%s: line %" PRIu64
			    " is a piece of a longer line, and '%s' is a queue, %s",
			    run->file, number, run->topic, "where each record is a whole job");
	if (parsed->unread_timestamp && !run->warned_of_timestamp) {
		note("%s: line %" PRIu64 ": \"timestamp\" is left out wherever it is not %s",
		     run->file, number, "a time like \"2025-03-01T14:00:00Z\"");
		run->warned_of_timestamp = true;
	}
	for (size_t i = 0; i < run->common.header_count; i++)
		add_parsed_header(parsed, &run->headers[i]);
	message->flags |= run->common.flags & DELAY_FLAGS;
	message->delay_ms = run->common.delay_ms;
	message->due_time = run->common.due_time;
	/*
	 * Leave out the original timestamp if it would make the record too large. A piece of a
	 * split line fills max_record, and must still fit a topic with the same limit.
	 */
	if (parsed->kept_timestamp && !fits(run, message)) {
		message->flags &= ~WEIR_HAS_EVENT_TIME;
		run->untimed += fits(run, message);
	}
	run->after_piece = message->flags & WEIR_CONTINUED;
	if (run->common.flags & WEIR_TO_PARTITION) {
		message->partition = run->common.partition;
		message->flags |= WEIR_TO_PARTITION;
	} else if (in_split_line) {
		/* Only pieces in one partition can be joined again. */
		message->partition %= run->info.partitions;
		message->flags |= WEIR_TO_PARTITION;
	} else if (message->partition >= run->info.partitions || is_compacted(run)) {
		/* Only in its own partition can a key be replaced or deleted later. */
		message->partition = 0;
		message->flags &= ~WEIR_TO_PARTITION;
	}
	add_message(run, message, number);
	return send_batch(run);
}

static int take_json(struct production *run, struct line *line, uint64_t number, size_t old)
{
	struct parsed_message parsed;
	int status = EXIT_SUCCESS;

	if (starts_with(line, "\xff\xfe") || starts_with(line, "\xfe\xff"))
		return fail("%s is UTF-16; convert it with 'iconv -f UTF-16 -t UTF-8'", run->file);
	*line = without_bom(line);
	if (is_blank(line))
		return EXIT_SUCCESS;

	if (!message_from_json(&parsed, line->bytes, line->length))
		status = fail("%s: line %" PRIu64 ": %s", run->file, number, parsed.problem);
	else if (!skip_if(run, old))
		status = send_parsed(run, &parsed, number);
	release_parsed(&parsed);
	return status;
}

static int refuse_other_input(struct production *run)
{
	run->skipped = 0;
	return fail("nothing was stored: the name '%s' has committed other input, %s; %s",
		    run->options.name, "or to another topic",
		    "use a new --name, or add --start-over to send all of this");
}

static int take_line(struct production *run, struct line *line, uint64_t number)
{
	int64_t old = run->options.name ? resume_take(&run->resume, line) : 0;

	if (old == -ESTALE)
		return refuse_other_input(run);
	if (old < 0)
		return send_batch(run) ?:
					 fail("%s: line %" PRIu64
					      " is past the 1 TiB that one --name can take",
					      run->file, number);
	return run->json ? take_json(run, line, number, old) : take_plain(run, line, number, old);
}

/* Sends every line that has been read, so that none waits behind a slow pipe. */
static int send_lines(struct production *run, struct lines *lines)
{
	const struct weir_topic_info *info = weir_producer_topic(run->producer, 0);
	struct line line;
	int found;

	/* The topic may be altered during a long run. */
	if (info)
		run->info = *info;
	lines->limit = run->json ? JSON_LINE_LIMIT(run->info.max_record) :
				   run->info.max_record + run->delimiter_length;

	while ((found = lines_next(lines, &line)) > 0)
		if (take_line(run, &line, lines->number))
			return EXIT_FAILURE;
	if (send_batch(run))
		return EXIT_FAILURE;
	return found ? refuse_line(run->topic, &run->info, run->file, lines->number, found) :
		       EXIT_SUCCESS;
}

/* Lines are sent ahead of their receipts, so some may have followed the one that failed. */
static void report_later_lines(const struct production *run)
{
	uint64_t succeeded = run->sent - run->failed - run->over_rate;
	struct words confirmed = format_words(", and %" PRIu64 " of those confirmed", succeeded);

	if (run->last_sent_line > run->failed_line)
		note("by then it had sent up to line %" PRIu64 "; in all, %s%" PRIu64 " %s%s",
		     run->last_sent_line, run->in_doubt ? "at least " : "",
		     succeeded + run->unconfirmed, "of the records that it sent were stored",
		     run->unconfirmed ? confirmed.text : "");
}

/* Waits for all that was sent, while the file that it came from can still be named. */
static int wait_for_receipts(struct production *run)
{
	int error;

	do {
		error = weir_producer_flush(run->producer, -1);
	} while (error == -EINTR);

	if (error == -ENOSR && run->over_rate)
		error = 0;
	if (!run->failed)
		return error ? explain_node(run->topic, error, "produce to") : EXIT_SUCCESS;
	refuse_line(run->topic, &run->info, run->file, run->failed_line, run->failure);
	report_later_lines(run);
	return EXIT_FAILURE;
}

/* Reading the topic's own node would never end, and would overwrite the topic with copies. */
static bool is_own_node(const struct production *run, const struct stat *file)
{
	char *path = node_path(run->topic);
	struct stat node;
	bool same = S_ISCHR(file->st_mode) && !stat(path, &node) && node.st_rdev == file->st_rdev;

	free(path);
	return same;
}

static int send_stream(struct production *run, int fd)
{
	struct lines lines = { .fd = fd, .separator = run->separator };
	int status = EXIT_SUCCESS;
	bool typed = isatty(fd);
	struct stat file = { 0 };

	if (!fstat(fd, &file) && is_own_node(run, &file))
		return fail("%s is the topic itself, which cannot be its own input", run->file);
	if (!S_ISREG(file.st_mode))
		file.st_size = 0;
	while (!status && !lines.at_end) {
		int error = lines_fill(&lines);

		if (error)
			status = fail("cannot read %s: %s", run->file, strerror(-error));
		else
			status = send_lines(run, &lines);
		if (!typed)
			progress_show(run->sent, lines.bytes_read, file.st_size);
	}
	free(lines.buffer);
	return wait_for_receipts(run) ?: status;
}

static int send_file(struct production *run, const char *path)
{
	int fd, status;

	if (!strcmp(path, "-")) {
		run->file = "standard input";
		return send_stream(run, STDIN_FILENO);
	}
	run->file = path;
	fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return fail("cannot read %s: %s", path, strerror(errno));
	status = send_stream(run, fd);
	close(fd);
	return status;
}

static int end_transaction(struct production *run, int status)
{
	int error;

	if (status)
		return fail("the transaction was aborted, and nothing was stored");
	do {
		error = weir_transaction_commit(run->producer, -1);
	} while (error == -EINTR);
	if (error == -ENOLINK)
		return fail("it is in '%s', but too few followers confirmed it", run->topic);
	if (error == -EIO)
		return fail("the transaction may or may not be in '%s', whole: %s", run->topic,
			    "its disk failed; see 'sudo weir doctor'");
	if (error == -ETIME)
		return fail("nothing was stored: for one job, the age limit of '%s' %s", run->topic,
			    OUTLASTS_AGE_LIMIT);
	if (error == -EFBIG)
		return fail(
			"nothing was stored: a transaction may fill at most half of %s '%s'; %s",
			"each partition of", run->topic, "raise that with 'weir alter --size'");
	return error ? fail("nothing was stored in '%s': %s", run->topic, weir_strerror(error)) : 0;
}

static int start_over(struct production *run)
{
	int error = weir_producer_forget(run->producer);

	run->producer = NULL;
	if (!error)
		error = weir_producer_open(&run->producer, run->topic, &run->options);
	return error ? explain_node(run->topic, error, "produce to") : EXIT_SUCCESS;
}

static int send_files(struct production *run, char **paths)
{
	int status = EXIT_SUCCESS;

	run->info = *weir_producer_topic(run->producer, 0);
	if (run->common.partition >= run->info.partitions)
		return explain_partition(run->topic, run->common.partition, run->info.partitions);
	if (run->common.flags & DELAY_FLAGS && run->info.flags & WEIR_TOPIC_DIRECT)
		return refuse_delay(run->topic);
	if (run->deletes && !is_compacted(run))
		return explain_not_compacted(run->topic, "delete keys from");
	/* Check every file first, so that a misspelt name does not leave half of them sent. */
	for (char **path = paths; *path; path++)
		if (strcmp(*path, "-") != 0 && access(*path, R_OK))
			return fail("cannot read %s: %s", *path, strerror(errno));

	if (run->is_atomic && atomic_begin(&run->atomic, &run->info, &run->common))
		return EXIT_FAILURE;
	if (run->start_over && start_over(run))
		return EXIT_FAILURE;
	if (run->options.name)
		resume_start(&run->resume, run->info.id,
			     weir_producer_progress(run->producer)->sequence);
	if (run->transaction && run->info.flags & WEIR_TOPIC_DIRECT)
		return refuse_direct(run->topic);
	if (run->transaction && weir_transaction_begin(run->producer))
		return fail("cannot begin a transaction on '%s'", run->topic);

	run->in_last_file = !*paths;
	if (!*paths)
		status = send_file(run, "-");
	for (; *paths && !status; paths++) {
		run->in_last_file = !paths[1];
		status = send_file(run, *paths);
	}
	if (!status && !resume_has_caught_up(&run->resume))
		status = refuse_other_input(run);
	if (run->transaction)
		status = end_transaction(run, status);
	if (run->is_atomic)
		status = atomic_end(&run->atomic, run->producer, run->topic, status);
	if (run->info.when_full == WEIR_FULL_OVERWRITE && !is_queue(run))
		warn_of_overwritten(&run->offsets, run->topic);
	if (run->skipped)
		note("skipped %" PRIu64 " records that '%s' had committed already", run->skipped,
		     run->options.name);
	if (run->untimed)
		note("%" PRIu64 " record%s had no room for the original time; %s", run->untimed,
		     run->untimed == 1 ? "" : "s", "a --max-record above the original's keeps it");
	if (run->dropped)
		note("%" PRIu64 " records were dropped for lack of room; %s", run->dropped,
		     "--acks appended would wait");
	if (run->over_rate)
		note("the --rate of '%s' dropped %" PRIu64 " of %" PRIu64 " records; %s",
		     run->topic, run->over_rate, run->sent,
		     "send more slowly, or raise it with 'weir alter --rate'");
	return run->over_rate && run->options.acks != WEIR_ACKS_NONE ? EXIT_FAILURE : status;
}

static int run_produce(int argc, char **argv)
{
	struct production run = {
		.common = WEIR_INIT(weir_message),
		.options = WEIR_INIT(weir_producer_options, .acks = WEIR_ACKS_APPENDED,
				     .on_receipt = on_receipt, .context = &run),
		.separator = '\n',
	};
	int error, status;

	parse_options(&run, argc, argv);
	error = weir_producer_open(&run.producer, run.topic, &run.options);
	if (error == -EOPNOTSUPP && run.options.name && run.options.acks != WEIR_ACKS_SYNCED) {
		status = refuse_direct(run.topic);
	} else if (error == -EOPNOTSUPP && run.options.acks == WEIR_ACKS_SYNCED) {
		status = refuse_synced(run.topic, run.options.name);
	} else if (error) {
		status = explain_node(run.topic, error, "produce to");
	} else {
		status = send_files(&run, argv + optind);
		/* wait_for_receipts() has seen every result. */
		weir_producer_close(run.producer);
	}
	free(run.offsets.ranges);
	free(run.headers);
	return status;
}

const struct command produce_command = {
	.name = "produce",
	.operands = "TOPIC [FILE...]",
	.summary = "Append a record for each line of the files, or of standard input",
	.help = "Lines with no key take the partitions in turn; -p keeps them in one, in order.\n\n"
		"  -p, --partition N          send everything to this partition\n"
		"  -k, --key KEY              the key of every line that -K gives none\n"
		"  -K, --key-delimiter TEXT   what comes before TEXT in a line is its key\n"
		"  --delete                   each line is a key to delete from a compacted topic\n"
		"  -H, --header NAME=VALUE    add a header to every record; may be repeated\n"
		"  --tag TAG                  the same as -H tag=TAG\n"
		"  --delay DURATION           a queue's workers get each job only after this long, or\n"
		"  --at TIME                  at this time\n"
		"  --acks LEVEL               none, appended (the default), synced or replicated\n"
		"  -0, --null                 records end with NUL, not with a newline\n"
		"  --json                     each line is an object, as consume --json prints\n"
		"  --atomic                   give all of the input consecutive offsets, or store none\n"
		"  --producer-id N            the same, and store nothing if this is a repeat\n"
		"  --sequence N               with that: how many records the id has appended before\n"
		"  --transaction              store all of the input, up to 128 MiB, or none\n"
		"  --name NAME                resume the same input after what NAME has committed\n"
		"  --start-over               with --name: this is new input, as after a rotation\n"
		"  --staged                   do not write in place, even on a direct topic\n",
	.run = run_produce,
};
