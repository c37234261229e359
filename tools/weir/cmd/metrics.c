// SPDX-License-Identifier: GPL-2.0
/* weir metrics: Prometheus's text format, which wants each family's series together. */
#include <weir/format.h>

#include "../../common/explain.h"
#include "../admin/gateways.h"
#include "../admin/service_metrics.h"
#include "../admin/snapshot.h"
#include "commands.h"

struct family {
	/* One that ends in _total is a counter, and any other a gauge. */
	const char *name;
	const char *help;
	size_t offset;
	size_t size;
	uint32_t flag; /* if not 0, the value is whether the field has it */
};

#define FIELD(type, member) \
	.offset = offsetof(struct type, member), .size = sizeof(((struct type *)0)->member)
#define STORE(member) FIELD(weir_store_status, member)
#define TOPIC(member) FIELD(topic, member)
#define PARTITION(member) FIELD(partition_view, member)
#define GROUP(member) FIELD(weir_group_status, member)
#define SENDER(member) FIELD(weir_sender_status, member)
#define QUOTA(member) FIELD(weir_quota_status, member)
#define SERVICE(member) FIELD(service_metrics, member)
#define GATEWAY(member) FIELD(gateway_totals, member)
#define GATEWAY_USER(member) FIELD(user_status, member)

struct partition_view {
	struct weir_partition_status status;
	uint64_t unflushed;
	uint64_t failed;
};

static const struct family store_families[] = {
	{ "store_attached", "Whether the store is attached.", STORE(attached) },
	{ "store_topics", "Topics that are loaded.", STORE(topics) },
	{ "store_broken_topics", "Topics that could not be loaded.", STORE(broken_topics) },
	{ "store_next_minor", "The next topic's minor number.", STORE(next_minor) },
	{ "store_most_producer_ids", "The most producer ids that any one user has.",
	  STORE(most_producer_ids) },
	{ 0 },
};

static const struct family topic_families[] = {
	{ "topic_partitions", "Partitions in the topic.", TOPIC(settings.partitions) },
	{ "topic_records", "Records that the topic holds.", TOPIC(status.records) },
	{ "topic_used_bytes", "Bytes of the budget in use.", TOPIC(status.bytes) },
	{ "topic_budget_bytes", "The topic's size.", TOPIC(settings.budget) },
	{ "topic_rate_limit", "Records a second allowed from each sender; 0 for no limit.",
	  TOPIC(settings.rate) },
	{ "topic_followers", "Declared followers.", TOPIC(settings.follower_count) },
	{ "topic_min_in_sync", "Followers that must confirm a replicated record.",
	  TOPIC(settings.min_in_sync) },
	{ "topic_at_end_eof", "Whether read() on the node ends with its records.",
	  TOPIC(settings.flags), .flag = WEIR_TOPIC_EOF },
	{ "topic_node_missing", "Whether the topic lacks its node.", TOPIC(status.no_node) },
	{ "topic_creator_uid", "The user who created it under a quota, or 0.",
	  TOPIC(status.creator) },
	{ 0 },
};

static const struct family partition_families[] = {
	{ "partition_records_total", "Records ever appended, which is the next offset.",
	  PARTITION(status.end) },
	{ "partition_start_offset", "The oldest record's offset.", PARTITION(status.start) },
	{ "partition_trimmed_offset", "The offset before which it was last trimmed, or 0.",
	  PARTITION(status.trimmed) },
	{ "partition_unflushed_records", "Records that no flush has covered yet.",
	  PARTITION(unflushed) },
	{ "partition_failed_flush_records", "Records in the range where flushes failed.",
	  PARTITION(failed) },
	{ "partition_used_bytes", "Bytes of the budget in use.", PARTITION(status.bytes) },
	{ "partition_high_watermark", "The offset below which all is replicated.",
	  PARTITION(status.high_watermark) },
	{ "partition_in_sync_followers", "Followers that are in sync.", PARTITION(status.in_sync) },
	{ "partition_segments", "Segments in the ring.", PARTITION(status.segments) },
	{ "partition_readers", "Attached readers.", PARTITION(status.readers) },
	{ "partition_direct_writers", "Attached direct producers.", PARTITION(status.writers) },
	{ "partition_errno", "The errno that keeps it from taking records, or 0.",
	  PARTITION(status.error) },
	{ "partition_dropped_records_total", "Records dropped for want of room or by a rate limit.",
	  PARTITION(status.dropped) },
	{ "partition_overrun_records_total", "Records that readers were told they had lost.",
	  PARTITION(status.overrun) },
	{ "partition_unclaimed_records", "Records gone while it waited for its first group.",
	  PARTITION(status.unclaimed) },
	{ "partition_damaged_records_total", "Records that readers were told were damaged.",
	  PARTITION(status.damaged) },
	{ "partition_missing_records", "Records whose files were removed or truncated.",
	  PARTITION(status.missing) },
	{ "partition_flushes_total", "Flushes to the disk.", PARTITION(status.flushes) },
	{ "partition_fences_total", "Direct producers that were fenced.",
	  PARTITION(status.fences) },
	{ "partition_producer_ids", "Producer ids that it remembers.",
	  PARTITION(status.producer_ids) },
	{ "partition_duplicate_appends_total", "Appends that repeated an earlier one.",
	  PARTITION(status.duplicates) },
	{ "partition_stable_offset", "Where readers wait for an open transaction, or else the end.",
	  PARTITION(status.stable) },
	{ 0 },
};

static const struct family compaction_families[] = {
	{ "partition_keys", "Keys that had a value when it was last compacted.",
	  PARTITION(status.keys) },
	{ "partition_compactions_total", "Rounds of compaction.", PARTITION(status.compactions) },
	{ "partition_compaction_bytes_total", "Bytes that compaction wrote.",
	  PARTITION(status.compaction_bytes) },
	{ "partition_compaction_errno", "Why compaction left records or values are refused, or 0.",
	  PARTITION(status.compaction_error) },
	{ 0 },
};

static const struct family group_families[] = {
	{ "group_offset", "The committed offset, where there is one.", GROUP(offset) },
	{ "group_lag_records", "Records that the group has yet to finish.", GROUP(lag) },
	{ "group_leased_records", "Records that a queue's workers have now.", GROUP(leased) },
	{ "group_retrying_jobs", "Jobs that wait to be tried again.", GROUP(retrying) },
	{ "group_delayed_jobs", "Delayed jobs that have yet to be given out.", GROUP(delayed) },
	{ "group_failed_jobs", "Jobs that are kept as failed.", GROUP(failed) },
	{ "group_follower", "Whether the group is a follower.", GROUP(follower) },
	{ "group_in_sync", "Whether it is one that is in sync.", GROUP(in_sync) },
	{ "group_lost_records_total", "Records that the group has lost.", GROUP(lost) },
	{ "group_trimmed_records_total", "Those of its lost records that were trimmed.",
	  GROUP(trimmed) },
	{ 0 },
};

static const struct family sender_families[] = {
	{ "sender_records_total", "Records appended for the sender.", SENDER(records) },
	{ "sender_bytes_total", "Bytes appended for the sender.", SENDER(bytes) },
	{ "sender_dropped_records_total", "Records of the sender's that were dropped.",
	  SENDER(dropped) },
	{ 0 },
};

static const struct family quota_families[] = {
	{ "quota_budget_bytes", "The most for the sizes of the user's topics.", QUOTA(budget) },
	{ "quota_used_bytes", "How much of that they take.", QUOTA(used_budget) },
	{ "quota_topics", "The most topics that the user may have.", QUOTA(topics) },
	{ "quota_used_topics", "Topics that the user has.", QUOTA(used_topics) },
	{ "quota_partitions", "The most partitions in the user's topics.", QUOTA(partitions) },
	{ "quota_used_partitions", "Partitions in the user's topics.", QUOTA(used_partitions) },
	{ "quota_creations", "Creations allowed until the quota is renewed.", QUOTA(creations) },
	{ "quota_used_creations", "Creations since then.", QUOTA(used_creations) },
	{ 0 },
};

static const struct family gateway_families[] = {
	{ "gateway_refused_connections_total", "Local connections of users who are not allowed.",
	  GATEWAY(refused_users) },
	{ "gateway_unidentified_connections_total", "Local connections whose user was not found.",
	  GATEWAY(unidentified) },
	{ "gateway_outside_connections_total", "Connections to addresses other than loopback.",
	  GATEWAY(outside) },
	{ "gateway_outside_dropped_connections_total",
	  "Those that the authenticator was too far behind to take.", GATEWAY(outside_dropped) },
	{ "gateway_authenticated_connections_total", "Those that were given a user.",
	  GATEWAY(authenticated) },
	{ "gateway_certificate_expiry_timestamp_seconds", "When the certificate expires, or 0.",
	  GATEWAY(certificate_end) },
	{ 0 },
};

static const struct family gateway_user_families[] = {
	{ "gateway_open_connections", "Connections that the user's worker has.",
	  GATEWAY_USER(counters.connections) },
	{ "gateway_waiting_connections", "Connections that the supervisor keeps for the worker.",
	  GATEWAY_USER(waiting) },
	{ "gateway_connections_total", "The user's connections.", GATEWAY_USER(accepted) },
	{ "gateway_dropped_connections_total", "Those that the worker was too far behind to take.",
	  GATEWAY_USER(dropped) },
	{ "gateway_bad_connections_total", "Those that the worker closed for a fault or a limit.",
	  GATEWAY_USER(counters.bad_requests) },
	{ "gateway_worker_starts_total", "Workers that were started for the user.",
	  GATEWAY_USER(worker_starts) },
	{ "gateway_received_bytes_total", "Bytes of requests.",
	  GATEWAY_USER(counters.received_bytes) },
	{ "gateway_sent_bytes_total", "Bytes of responses.", GATEWAY_USER(counters.sent_bytes) },
	{ "gateway_produced_records_total", "Records that clients produced.",
	  GATEWAY_USER(counters.produced_records) },
	{ "gateway_fetched_records_total", "Records that clients fetched.",
	  GATEWAY_USER(counters.fetched_records) },
	{ "gateway_groups", "Groups that have members.", GATEWAY_USER(counters.groups) },
	{ "gateway_group_members", "Members of those groups.", GATEWAY_USER(counters.members) },
	{ "gateway_state_bytes", "What the user's state takes, of half its topic's size.",
	  GATEWAY_USER(counters.state_bytes) },
	{ 0 },
};

/* Each of these is the first of an array by API key. */
static const struct family gateway_api_families[] = {
	{ "gateway_requests_total", "Requests.", GATEWAY_USER(counters.requests[0]) },
	{ "gateway_errors_total", "Responses that held an error code.",
	  GATEWAY_USER(counters.errors[0]) },
	{ 0 },
};

static const struct family collect_families[] = {
	{ "collect_running", "Whether the collector runs now.", SERVICE(running) },
	{ "collect_lines_total", "Lines that it has stored.", SERVICE(records) },
	{ "collect_bytes_total", "Bytes of those lines.", SERVICE(bytes) },
	{ "collect_last_success_timestamp_seconds", "When it last had all that it had read stored.",
	  SERVICE(last_success) },
	{ "collect_failures_total", "Commits that failed.", SERVICE(failures) },
	{ "collect_lost_lines_total", "Journal entries that were gone or unreadable.",
	  SERVICE(lost) },
	{ "collect_files", "Files that it follows.", SERVICE(files) },
	{ "collect_unread_bytes", "Bytes of those files that it has yet to store.",
	  SERVICE(unread_bytes) },
	{ 0 },
};

static const struct family ship_families[] = {
	{ "ship_running", "Whether the shipper runs now.", SERVICE(running) },
	{ "ship_lines_total", "Lines that were accepted.", SERVICE(records) },
	{ "ship_bytes_total", "Bytes of the lines in accepted batches.", SERVICE(bytes) },
	{ "ship_last_success_timestamp_seconds", "When a batch was last accepted.",
	  SERVICE(last_success) },
	{ "ship_failures_total", "Attempts that failed.", SERVICE(failures) },
	{ "ship_refused_lines_total", "Lines that were refused for good, and kept.",
	  SERVICE(refused) },
	{ "ship_lost_lines_total", "Records that were gone before they were shipped.",
	  SERVICE(lost) },
	{ 0 },
};

static void print_heading(const struct family *family)
{
	bool counter = !strcmp(strrchr(family->name, '_') ?: "", "_total");

	printf("# HELP weir_%s %s\n# TYPE weir_%s %s\n", family->name, family->help, family->name,
	       counter ? "counter" : "gauge");
}

static uint64_t value_of(const struct family *family, const void *object)
{
	const void *field = (const char *)object + family->offset;

	if (family->size == sizeof(uint64_t))
		return *(const uint64_t *)field;
	if (family->flag)
		return !!(*(const uint32_t *)field & family->flag);
	return *(const uint32_t *)field;
}

/* @value is UTF-8 with no newline. Names of topics and groups need no escaping at all. */
static void print_label(const char *name, const char *value)
{
	printf(",%s=\"", name);
	for (; *value; value++) {
		if (*value == '"' || *value == '\\')
			putchar('\\');
		putchar(*value);
	}
	putchar('"');
}

static void begin_series(const struct family *family, const struct topic_snapshot *topic)
{
	printf("weir_%s{topic=\"%s\"", family->name, topic->topic.name);
}

static void end_series(uint64_t value)
{
	printf("} %" PRIu64 "\n", value);
}

static void print_topic(const struct family *family, const struct topic_snapshot *topic)
{
	begin_series(family, topic);
	end_series(value_of(family, &topic->topic));
}

static void print_partitions(const struct family *family, const struct topic_snapshot *topic)
{
	bool on_disk = !(topic->topic.settings.flags & WEIR_TOPIC_MEMORY);

	for (size_t i = 0; i < topic->partition_count; i++) {
		const struct weir_partition_status *status = &topic->partitions[i];
		struct partition_view view = { .status = *status };

		if (on_disk && status->end > status->flushed)
			view.unflushed = status->end - status->flushed;
		if (status->bad_end > status->bad_start)
			view.failed = status->bad_end - status->bad_start;
		begin_series(family, topic);
		printf(",partition=\"%u\"", status->index);
		end_series(value_of(family, &view));
	}
}

static void print_compacted(const struct family *family, const struct topic_snapshot *topic)
{
	if (topic->topic.settings.flags & WEIR_TOPIC_COMPACT)
		print_partitions(family, topic);
}

static void print_group_parts(const struct family *family, const struct topic_snapshot *topic)
{
	for (size_t i = 0; i < topic->group_part_count; i++) {
		const struct weir_group_status *part = &topic->group_parts[i];

		if (value_of(family, part) == WEIR_NO_OFFSET)
			continue;
		begin_series(family, topic);
		printf(",partition=\"%u\",group=\"%s\",uid=\"%u\"", part->partition, part->name,
		       part->uid);
		end_series(value_of(family, part));
	}
}

static void print_members(const struct family *family, const struct topic_snapshot *topic)
{
	struct group_sum sum = { 0 };

	while (snapshot_next_group(topic, &sum)) {
		begin_series(family, topic);
		printf(",group=\"%s\",uid=\"%u\"", sum.parts->name, sum.parts->uid);
		end_series(sum.members);
	}
}

static void print_senders(const struct family *family, const struct topic_snapshot *topic)
{
	for (size_t i = 0; i < topic->sender_count; i++) {
		const struct sender *sender = &topic->senders[i];

		begin_series(family, topic);
		print_label("sender", sender->key);
		print_label("name", sender->name);
		end_series(value_of(family, &sender->status));
	}
}

static void print_families(const struct family *family, const struct snapshot *snapshot,
			   void (*print)(const struct family *, const struct topic_snapshot *))
{
	for (; family->name; family++) {
		print_heading(family);
		for (size_t i = 0; i < snapshot->count; i++)
			print(family, &snapshot->topics[i]);
	}
}

static void print_quotas(const struct quotas *quotas)
{
	for (const struct family *family = quota_families; family->name; family++) {
		print_heading(family);
		for (size_t i = 0; i < quotas->count; i++) {
			printf("weir_%s{uid=\"%u\"", family->name, quotas->all[i].uid);
			end_series(value_of(family, &quotas->all[i]));
		}
	}
}

static void begin_gateway_series(const struct family *family, const struct gateway *gateway)
{
	printf("weir_%s{listen=\"%s\",owner=\"%u\"", family->name, gateway->status.address,
	       gateway->owner);
}

static void print_gateway_up(const struct family *family, const struct gateway *gateway)
{
	begin_gateway_series(family, gateway);
	end_series(1);
}

static void print_gateway_totals(const struct family *family, const struct gateway *gateway)
{
	if (!gateway_told_all(gateway))
		return;
	begin_gateway_series(family, gateway);
	end_series(value_of(family, &gateway->status.totals));
}

static void print_gateway_users(const struct family *family, const struct gateway *gateway)
{
	for (size_t i = 0; i < gateway->user_count; i++) {
		begin_gateway_series(family, gateway);
		printf(",uid=\"%" PRIu64 "\"", gateway->users[i].uid);
		end_series(value_of(family, &gateway->users[i]));
	}
}

static void print_gateway_apis(const struct family *family, const struct gateway *gateway)
{
	for (size_t i = 0; i < gateway->user_count; i++) {
		const struct user_status *user = &gateway->users[i];

		for (size_t key = 0; key < COUNTED_APIS; key++) {
			const char *api = gateway->status.api_names[key];

			if (!*api || !user->counters.requests[key])
				continue;
			begin_gateway_series(family, gateway);
			printf(",uid=\"%" PRIu64 "\",api=\"%s\"", user->uid, api);
			end_series(value_of(family, (const uint64_t *)user + key));
		}
	}
}

static void print_gateway_families(const struct family *family, const struct gateways *gateways,
				   void (*print)(const struct family *, const struct gateway *))
{
	for (; family->name; family++) {
		print_heading(family);
		for (size_t i = 0; i < gateways->count; i++)
			if (gateways->all[i].answered)
				print(family, &gateways->all[i]);
	}
}

static void print_gateways(void)
{
	static const struct family up_families[] = {
		{ .name = "gateway_up", .help = "1 for each weir serve that answers." },
		{ 0 },
	};
	struct gateways gateways;

	gateways_take(&gateways);
	print_gateway_families(up_families, &gateways, print_gateway_up);
	print_gateway_families(gateway_families, &gateways, print_gateway_totals);
	print_gateway_families(gateway_user_families, &gateways, print_gateway_users);
	print_gateway_families(gateway_api_families, &gateways, print_gateway_apis);
	gateways_free(&gateways);
}

static void print_service(const struct family *family, const struct service_metrics *service)
{
	if (service->kind == SERVICE_SHIP)
		printf("weir_%s{group=\"%s\"", family->name, service->name);
	else
		printf("weir_%s{topic=\"%s\",source=\"%s\"", family->name, service->name,
		       service->kind == SERVICE_COLLECT_FILE ? "file" : "journal");
	printf(",number=\"%u\"", service->instance);
	end_series(value_of(family, service));
}

static void print_services(const struct family *family, bool shippers)
{
	size_t count;
	struct service_metrics *all = service_metrics_list(&count);

	for (; family->name; family++) {
		print_heading(family);
		for (size_t i = 0; i < count; i++)
			if ((all[i].kind == SERVICE_SHIP) == shippers &&
			    weir_name_valid(all[i].name, WEIR_NAME_MAX + 1))
				print_service(family, &all[i]);
	}
	free(all);
}

static void print_metrics(const struct snapshot *snapshot)
{
	static const struct family member_families[] = {
		{ .name = "group_members", .help = "Members that subscribe to the topic." },
		{ 0 },
	};

	for (const struct family *family = store_families; family->name; family++) {
		print_heading(family);
		printf("weir_%s %" PRIu64 "\n", family->name, value_of(family, &snapshot->store));
	}
	print_families(topic_families, snapshot, print_topic);
	print_families(partition_families, snapshot, print_partitions);
	print_families(compaction_families, snapshot, print_compacted);
	print_families(group_families, snapshot, print_group_parts);
	print_families(member_families, snapshot, print_members);
	print_families(sender_families, snapshot, print_senders);
	print_quotas(&snapshot->quotas);
	print_gateways();
	print_services(collect_families, false);
	print_services(ship_families, true);
}

static int run_metrics(int argc, char **argv)
{
	struct weir_admin *admin;
	struct snapshot snapshot;
	int error;

	if (parse_json_option(argc, argv))
		usage_error("metrics prints Prometheus's text; for JSON, see 'weir top --json'");
	expect_operands(argc, argv, 0, 0);
	admin = connect_admin();
	error = snapshot_take(&snapshot, admin, NULL, SNAPSHOT_ALL | SNAPSHOT_QUOTAS);
	if (error)
		explain_admin(admin, NULL, error, "list the topics");
	else
		print_metrics(&snapshot);
	snapshot_free(&snapshot);
	weir_admin_close(admin);
	return error ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct command metrics_command = {
	.name = "metrics",
	.summary = "Print the store, topics, groups and senders as Prometheus metrics",
	.help = "It covers the topics that you may read, once. weir-metrics(1) lists the series.\n",
	.run = run_metrics,
};
