// SPDX-License-Identifier: GPL-2.0
/* weir describe */
#include "../../common/explain.h"
#include "../../common/group.h"
#include "../../common/system.h"
#include "../admin/settings.h"
#include "../admin/snapshot.h"
#include "../cli/table.h"
#include "commands.h"

#define SENDERS_SHOWN 20

struct description {
	struct table partitions;
	/* What deserves a sentence: a partition's number, then the sentence. */
	struct table remarks;
};

static void print_holds(const struct topic *topic)
{
	for (uint32_t i = 0; i < topic->settings.hold_count; i++) {
		const char *user = user_name(topic->holds[i].uid);

		fputs(i ? ", " : "Held for:    ", stdout);
		put_escaped(stdout, user, strlen(user));
		printf(":%s", topic->holds[i].group);
	}
	if (topic->settings.hold_count)
		putchar('\n');
	if (holds_by_default(topic))
		printf("Held for:    the %sgroups of its owner and of root\n",
		       topic->settings.flags & WEIR_TOPIC_FREE_FINISHED ? "queue " : "");
}

static void print_grants(const struct topic *topic)
{
	struct desired desired;
	char *grants;

	if (!topic->settings.grant_count)
		return;
	desired_copy(&desired, topic);
	grants = setting_text(setting_find("allow"), &desired.settings);
	fputs("\nAllowed:     ", stdout);
	put_escaped(stdout, grants, strlen(grants));
	free(grants);
}

static void print_follower(struct table *table, const struct topic_snapshot *topic,
			   const struct weir_group_status *part)
{
	if (part->partition >= topic->partition_count)
		return;
	table_add(table, "%s:%s", user_name(part->uid), part->name);
	table_add(table, "%u", part->partition);
	table_add(table, "%s", part->in_sync ? "yes" : "NO");
	table_add(table, "%" PRIu64, part->offset == WEIR_NO_OFFSET ? 0 : part->offset);
	table_add(table, "%" PRIu64, part->lag);
	table_add(table, "%" PRIu64, topic->partitions[part->partition].high_watermark);
}

static void print_followers(const struct topic_snapshot *topic)
{
	struct table table = { .alignment = "lrlrrr" };

	if (!topic->topic.settings.follower_count)
		return;
	table_add_headings(&table, "FOLLOWER PARTITION IN-SYNC LOG-END LAG HIGH-WATERMARK");
	for (size_t i = 0; i < topic->group_part_count; i++)
		if (topic->group_parts[i].follower)
			print_follower(&table, topic, &topic->group_parts[i]);
	putchar('\n');
	table_print(&table);
}

static void print_delayed(const struct topic_snapshot *topic)
{
	struct group_sum sum = { 0 };
	bool any = false;

	while (snapshot_next_group(topic, &sum)) {
		if (!sum.delayed)
			continue;
		printf("%sGroup '%s' has %" PRIu64 " delayed job%s\n", any ? "" : "\n",
		       sum.parts->name, sum.delayed, sum.delayed == 1 ? "" : "s");
		any = true;
	}
}

static json_t *delayed_json(const struct topic_snapshot *topic)
{
	json_t *array = must(json_array());
	struct group_sum sum = { 0 };

	while (snapshot_next_group(topic, &sum))
		if (sum.delayed)
			json_push(array, must(json_pack("{sssIsI}", "group", sum.parts->name, "uid",
							(json_int_t)sum.parts->uid, "jobs",
							(json_int_t)sum.delayed)));
	return array;
}

static json_t *followers_json(const struct topic_snapshot *topic)
{
	json_t *array = must(json_array());

	for (size_t i = 0; i < topic->group_part_count; i++) {
		const struct weir_group_status *part = &topic->group_parts[i];
		uint64_t end = part->offset == WEIR_NO_OFFSET ? 0 : part->offset;

		if (part->follower)
			json_push(array, json_pack("{sssIsIsbsI}", "group", part->name, "uid",
						   (json_int_t)part->uid, "partition",
						   (json_int_t)part->partition, "in_sync",
						   part->in_sync, "log_end", (json_int_t)end));
	}
	return array;
}

static void print_labelled(const struct weir_settings *settings)
{
	for (const struct setting *setting = all_settings; setting->name; setting++) {
		char *text;

		if (!setting->number.label)
			continue;
		text = setting_text(setting, settings);
		printf("%-12s %s\n", format_words("%s:", setting->number.label).text, text);
		free(text);
	}
}

static void print_creator(const struct topic *topic, const struct quotas *quotas)
{
	const struct weir_quota_status *quota = quota_find(quotas, topic->status.creator);
	const char *user = user_name(topic->status.creator);

	if (!topic->status.creator)
		return;
	fputs("\nCreator:     ", stdout);
	put_escaped(stdout, user, strlen(user));
	if (quota)
		printf(", whose quota has %s of %s and %u of %u topics in use",
		       size_words(quota->used_budget).text, size_words(quota->budget).text,
		       quota->used_topics, quota->topics);
}

static void print_compaction(const struct weir_settings *settings)
{
	printf("Tombstones:  kept for %s\n", duration_words(settings->tombstone_ms).text);
	if (settings->compact_after_ms)
		printf("Compacts:    after %s\n", duration_words(settings->compact_after_ms).text);
	if (settings->compact_within_ms)
		printf("Compacts:    within %s\n",
		       duration_words(settings->compact_within_ms).text);
}

static void print_annotation(const char *text)
{
	if (!*text)
		return;
	fputs("Annotation:  ", stdout);
	put_escaped(stdout, text, strlen(text));
	putchar('\n');
}

static void print_settings(const struct topic *topic, const struct quotas *quotas)
{
	const struct weir_settings *settings = &topic->settings;
	char *owner = owner_name(settings->uid, settings->gid), *options = topic_options(topic);

	printf("Topic:       %s (id %016" PRIx64 ")\n", topic->name, topic->status.id);
	printf("Node:        %s/%s, mode %04o, ", NODE_DIRECTORY, topic->name, settings->mode);
	put_escaped(stdout, owner, strlen(owner));
	print_grants(topic);
	print_creator(topic, quotas);
	printf("\nStorage:     %s, %s of %s used, in segments of %s\n", storage_name(topic),
	       size_words(topic->status.bytes).text, size_words(settings->budget).text,
	       size_words(topic->status.segment_size).text);
	printf("Records:     %" PRIu64 " kept, %" PRIu64 " dropped, up to %s each\n",
	       topic->status.records, topic->status.dropped, size_words(settings->max_record).text);
	printf("Retain:      %s\n",
	       settings->retain_ms ? duration_words(settings->retain_ms).text : "forever");
	if (settings->flags & WEIR_TOPIC_COMPACT)
		print_compaction(settings);
	printf("When full:   %s\n", when_full_name(topic));
	print_holds(topic);
	if (settings->transaction_ms)
		printf("Open:        a transaction may hold readers for %s\n",
		       duration_words(settings->transaction_ms).text);
	if (settings->follower_count)
		printf("Followers:   %u; at least %u in sync, which may lag for %s\n",
		       settings->follower_count, settings->min_in_sync,
		       duration_words(settings->lag_ms).text);
	if (settings->rate)
		printf("Rate limit:  %u/s for each %s, in bursts of up to %u\n", settings->rate,
		       settings->flags & WEIR_TOPIC_RATE_BY_UID ? "uid" : "cgroup",
		       settings->burst ?: settings->rate);
	printf("Options:     %s\n", options);
	if (!(settings->flags & WEIR_TOPIC_MEMORY))
		printf("Flush:       within %s\n", duration_words(settings->flush_ms).text);
	if (settings->flags & WEIR_TOPIC_DIRECT)
		printf("Stall limit: %s\n", duration_words(settings->stall_ms).text);
	print_labelled(settings);
	print_annotation(topic->annotation);
	putchar('\n');
	free(options);
	free(owner);
}

PRINTF_LIKE(3)
static void remark(struct table *remarks, const struct weir_partition_status *status,
		   const char *format, ...)
{
	va_list arguments;
	char *sentence;

	va_start(arguments, format);
	sentence = vformat_text(format, arguments);
	va_end(arguments);
	table_add(remarks, "Partition %u:", status->index);
	table_add(remarks, "%s", sentence);
	free(sentence);
}

static void remark_on_process(struct table *remarks, const struct weir_partition_status *status,
			      uint32_t pid, const char *role)
{
	const char *name;

	if (!pid)
		return;
	name = process_name(pid);
	remark(remarks, status, "pid %u (%s) %s", pid, *name ? name : "gone", role);
}

static void remark_on_compaction(struct table *remarks, const struct weir_partition_status *status)
{
	if (status->keys || status->compactions)
		remark(remarks, status, "had %" PRIu64 " key%s when it was last compacted",
		       status->keys, status->keys == 1 ? "" : "s");
	if (!status->compaction_error)
		return;
	if (status->compaction_error == ENOBUFS)
		remark(remarks, status, "is full of live keys, and takes only tombstones");
	else
		remark(remarks, status, "is not fully compacted; 'weir doctor' says why");
}

static int add_row(const struct weir_partition_status *status, void *context)
{
	struct description *description = context;
	struct table *table = &description->partitions, *remarks = &description->remarks;

	table_add(table, "%u", status->index);
	table_add(table, "%" PRIu64, status->start);
	table_add(table, "%" PRIu64, status->end);
	table_add(table, "%" PRIu64, status->flushed);
	table_add(table, "%s", size_words(status->bytes).text);
	table_add(table, "%u", status->segments);
	table_add(table, "%u", status->epoch);
	table_add(table, "%u", status->readers);
	table_add(table, "%u", status->writers);
	table_add(table, "%" PRIu64, status->dropped);
	table_add(table, "%" PRIu64, status->overrun);
	table_add(table, "%" PRIu64, status->fences);

	remark_on_process(remarks, status, status->claim_pid, "holds the claim");
	remark_on_process(remarks, status, status->fenced_pid, "was the last to be fenced");
	if (status->holding_group)
		remark(remarks, status, "group '%s' holds the ring", status->holding_group);
	remark_on_compaction(remarks, status);
	if (status->trimmed)
		remark(remarks, status, "was trimmed before offset %" PRIu64, status->trimmed);
	if (status->transaction)
		remark(remarks, status,
		       "readers wait at offset %" PRIu64
		       " for %s's transaction '%s', for up to %s more",
		       status->stable, user_name(status->transaction_uid), status->transaction,
		       seconds_words(status->transaction_left_ms).text);
	if (status->producer_ids || status->duplicates)
		remark(remarks, status,
		       "remembers %u producer id%s, and has answered %" PRIu64 " duplicate%s",
		       status->producer_ids, status->producer_ids == 1 ? "" : "s",
		       status->duplicates, status->duplicates == 1 ? "" : "s");
	if (status->unclaimed)
		remark(remarks, status, "lost %" PRIu64 " records while it had no group",
		       status->unclaimed);
	remark_on_process(remarks, status, status->holding_pid,
			  status->holding_group ? "reads for that group" :
						  "is the reader that holds the ring");
	if (status->error)
		remark(remarks, status, "takes no records: %s", strerror((int)status->error));
	if (status->bad_end > status->bad_start)
		remark(remarks, status, "a flush failed for offsets %" PRIu64 " to %" PRIu64,
		       status->bad_start, status->bad_end - 1);
	if (status->damaged)
		remark(remarks, status, "readers lost %" PRIu64 " records to damage",
		       status->damaged);
	if (status->missing)
		remark(remarks, status,
		       "the files of %" PRIu64 " records were removed or truncated",
		       status->missing);
	return 0;
}

static int by_drops(const void *left, const void *right)
{
	const struct weir_sender_status *a = &((const struct sender *)left)->status;
	const struct weir_sender_status *b = &((const struct sender *)right)->status;

	return COMPARE(b->dropped, a->dropped) ?: COMPARE(b->records, a->records);
}

static void print_senders(struct topic_snapshot *topic)
{
	struct table table = { .alignment = "rrrrll" };

	if (!topic->sender_count)
		return;
	qsort(topic->senders, topic->sender_count, sizeof(*topic->senders), by_drops);
	table_add_headings(&table, "RECORDS BYTES DROPPED PID COMMAND SENDER");
	for (size_t i = 0; i < topic->sender_count && i < SENDERS_SHOWN; i++) {
		const struct sender *sender = &topic->senders[i];

		table_add(&table, "%" PRIu64, sender->status.records);
		table_add(&table, "%s", size_words(sender->status.bytes).text);
		table_add(&table, "%" PRIu64, sender->status.dropped);
		table_add(&table, "%u", sender->status.pid);
		table_add(&table, "%s", sender->status.comm);
		table_add(&table, "%s", sender->name);
	}
	putchar('\n');
	table_print(&table);
	if (topic->sender_count > SENDERS_SHOWN)
		printf("and %zu more, which --json lists\n", topic->sender_count - SENDERS_SHOWN);
}

static int print_description(struct weir_admin *admin, struct topic_snapshot *snapshot,
			     const struct quotas *quotas)
{
	const struct topic *topic = &snapshot->topic;
	struct description description = { { .alignment = "rrrrrrrrrrrr" }, { .alignment = "ll" } };
	int error;

	table_add_headings(&description.partitions, "PARTITION START END FLUSHED USED SEGMENTS");
	table_add_headings(&description.partitions, "EPOCH READERS WRITERS DROPPED OVERRUN FENCES");
	error = weir_admin_partitions(admin, topic->name, add_row, &description);
	print_settings(topic, quotas);
	table_print(&description.partitions);
	if (description.remarks.count)
		putchar('\n');
	table_print(&description.remarks);
	print_followers(snapshot);
	print_delayed(snapshot);
	print_senders(snapshot);
	return error;
}

static json_t *process_json(uint32_t pid)
{
	const char *name;

	if (!pid)
		return json_null();
	name = process_name(pid);
	return json_pack("{sIso}", "pid", (json_int_t)pid, "comm",
			 json_bytes(*name ? name : NULL, strlen(name)));
}

static json_t *transaction_json(const struct weir_partition_status *status)
{
	json_t *object;
	char *label;

	if (!status->transaction)
		return json_null();
	object = json_object();
	label = escape_text(status->transaction, strlen(status->transaction));
	json_put(object, "label", json_string(label));
	json_put_number(object, "uid", status->transaction_uid);
	json_put_number(object, "age_ms", status->transaction_age_ms);
	json_put_number(object, "left_ms", status->transaction_left_ms);
	free(label);
	return object;
}

static int add_object(const struct weir_partition_status *status, void *array)
{
	json_t *object = must(json_object()), *epochs = must(json_array()), *bad = json_null();

	for (uint32_t i = 0; i < status->epoch_count; i++)
		json_push(epochs, json_pack("{sIsI}", "epoch", (json_int_t)status->epochs[i].epoch,
					    "start", (json_int_t)status->epochs[i].start));
	if (status->bad_end > status->bad_start)
		bad = json_pack("{sIsI}", "start", (json_int_t)status->bad_start, "end",
				(json_int_t)status->bad_end);

	json_put_number(object, "partition", status->index);
	json_put_number(object, "start", status->start);
	json_put_number(object, "end", status->end);
	json_put_number(object, "flushed", status->flushed);
	json_put_number(object, "records", status->records);
	json_put_number(object, "unclaimed", status->unclaimed);
	json_put_number(object, "trimmed_before", status->trimmed);
	json_put_number(object, "keys", status->keys);
	json_put_number(object, "compactions", status->compactions);
	json_put_number(object, "compaction_bytes", status->compaction_bytes);
	json_put_number(object, "compaction_errno", status->compaction_error);
	json_put_number(object, "high_watermark", status->high_watermark);
	json_put_number(object, "in_sync", status->in_sync);
	json_put_number(object, "bytes", status->bytes);
	json_put_number(object, "segments", status->segments);
	json_put_number(object, "epoch", status->epoch);
	json_put(object, "epochs", epochs);
	json_put_number(object, "readers", status->readers);
	json_put_number(object, "writers", status->writers);
	json_put_number(object, "dropped", status->dropped);
	json_put_number(object, "overrun", status->overrun);
	json_put_number(object, "damaged", status->damaged);
	json_put_number(object, "missing", status->missing);
	json_put_number(object, "flushes", status->flushes);
	json_put_number(object, "fences", status->fences);
	json_put_number(object, "producer_ids", status->producer_ids);
	json_put_number(object, "duplicates", status->duplicates);
	json_put_number(object, "stable", status->stable);
	json_put(object, "transaction", transaction_json(status));
	json_put(object, "claim_holder", process_json(status->claim_pid));
	json_put(object, "last_fenced", process_json(status->fenced_pid));
	json_put(object, "ring_holder", process_json(status->holding_pid));
	json_put(object, "holding_group",
		 status->holding_group ? json_string(status->holding_group) : json_null());
	json_put(object, "failed_flush", bad);
	json_put(object, "error",
		 status->error ? json_string(strerror((int)status->error)) : json_null());
	json_push(array, object);
	return 0;
}

static int print_object(struct weir_admin *admin, struct topic_snapshot *snapshot)
{
	const struct topic *topic = &snapshot->topic;
	json_t *senders = must(json_array());
	json_t *object = topic_json(topic), *partitions = must(json_array());
	int error = weir_admin_partitions(admin, topic->name, add_object, partitions);

	json_put(object, "partition_status", partitions);
	json_put(object, "follower_status", followers_json(snapshot));
	json_put(object, "delayed", delayed_json(snapshot));
	for (size_t i = 0; i < snapshot->sender_count; i++)
		json_push(senders, sender_json(&snapshot->senders[i]));
	json_put(object, "senders", senders);
	if (error)
		json_decref(object);
	else
		print_json(object);
	return error;
}

static int run_describe(int argc, char **argv)
{
	bool json = parse_json_option(argc, argv);
	struct weir_admin *admin;
	struct snapshot snapshot;
	int error;

	expect_operands(argc, argv, 1, 1);
	admin = connect_admin();
	error = snapshot_take(&snapshot, admin, argv[optind], SNAPSHOT_ALL | SNAPSHOT_QUOTAS);
	if (!error && json)
		error = print_object(admin, snapshot.topics);
	else if (!error)
		error = print_description(admin, snapshot.topics, &snapshot.quotas);
	if (error)
		explain_admin(admin, argv[optind], error, "describe");
	else
		warn_of_stray_file(&snapshot.topics->topic);
	snapshot_free(&snapshot);
	weir_admin_close(admin);
	return error ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct command describe_command = {
	.name = "describe",
	.operands = "TOPIC",
	.summary = "Show a topic's settings, partitions and senders, and who holds it up",
	.help = "  --json   print one object\n",
	.run = run_describe,
};
