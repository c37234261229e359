// SPDX-License-Identifier: MIT
/* Changing and listing topics and their partitions. */
#include <linux/weir_format.h>

#include "admin.h"

static int change_topic(struct weir_admin *admin, uint8_t command, const char *topic,
			const struct weir_settings *settings)
{
	struct request request;
	int error;

	weir_request_init(&request, command, 0);
	put_string(&request, WEIR_A_TOPIC_NAME, topic);
	error = settings ? weir_request_put_settings(admin, &request, settings,
						     command == WEIR_CMD_TOPIC_NEW) :
			   0;
	if (error) {
		nlmsg_free(request.message);
		return error;
	}
	return weir_request_send(admin, &request);
}

int weir_admin_create(struct weir_admin *admin, const char *topic,
		      const struct weir_settings *settings)
{
	return change_topic(admin, WEIR_CMD_TOPIC_NEW, topic, settings);
}

int weir_admin_alter(struct weir_admin *admin, const char *topic,
		     const struct weir_settings *settings)
{
	return change_topic(admin, WEIR_CMD_TOPIC_SET, topic, settings);
}

int weir_admin_delete(struct weir_admin *admin, const char *topic)
{
	return change_topic(admin, WEIR_CMD_TOPIC_DEL, topic, NULL);
}

int weir_admin_trim(struct weir_admin *admin, const char *topic, uint32_t partition,
		    uint32_t whence, uint64_t value)
{
	struct request request;

	weir_request_init(&request, WEIR_CMD_TOPIC_TRIM, 0);
	put_string(&request, WEIR_A_TRIM_TOPIC, topic);
	put_u32(&request, WEIR_A_TRIM_PARTITION, partition);
	put_u32(&request, WEIR_A_TRIM_WHENCE, whence);
	put_u64(&request, WEIR_A_TRIM_VALUE, value);
	return weir_request_send(admin, &request);
}

struct topic_walk {
	int (*each)(const struct weir_topic_status *status, void *context);
	void *context;
};

static int on_topic(struct nlmsghdr *reply, void *context)
{
	struct nlattr *attrs[WEIR_A_TOPIC_MAX + 1];
	const struct topic_walk *walk = context;
	struct weir_hold holds[WEIR_HOLDS_MAX];
	struct weir_grant grants[WEIR_GRANTS_MAX];
	struct weir_topic_status status;
	struct weir_settings settings;

	if (genlmsg_parse(reply, 0, attrs, WEIR_A_TOPIC_MAX, NULL))
		return -EPROTO;
	weir_settings_from_attrs(&settings, attrs);
	weir_settings_read_holds(&settings, holds, reply);
	weir_settings_read_grants(&settings, grants, reply);
	status = (struct weir_topic_status){
		.name = get_string(attrs[WEIR_A_TOPIC_NAME]),
		.settings = &settings,
		.id = get_u64(attrs[WEIR_A_TOPIC_ID]),
		.records = get_u64(attrs[WEIR_A_TOPIC_RECORDS]),
		.bytes = get_u64(attrs[WEIR_A_TOPIC_BYTES]),
		.dropped = get_u64(attrs[WEIR_A_TOPIC_DROPPED]),
		.minor = get_u32(attrs[WEIR_A_TOPIC_MINOR]),
		.segment_size = get_u32(attrs[WEIR_A_TOPIC_SEGMENT_SIZE]),
		.no_node = !!attrs[WEIR_A_TOPIC_NO_NODE],
		.creator = get_u32(attrs[WEIR_A_TOPIC_CREATOR]),
	};
	return status.name ? walk->each(&status, walk->context) : -EPROTO;
}

static int walk_topics(struct weir_admin *admin, uint8_t command, const char *topic,
		       struct topic_walk *walk)
{
	struct request request;

	weir_request_init(&request, command, topic ? 0 : NLM_F_DUMP);
	if (topic)
		put_string(&request, WEIR_A_TOPIC_NAME, topic);
	request.on_reply = walk->each ? on_topic : NULL;
	request.context = walk;
	return weir_request_send(admin, &request);
}

int weir_admin_topics(struct weir_admin *admin, const char *topic,
		      int (*each)(const struct weir_topic_status *status, void *context),
		      void *context)
{
	return walk_topics(admin, WEIR_CMD_TOPIC_GET, topic, &(struct topic_walk){ each, context });
}

int weir_admin_settings(struct weir_admin *admin, const char *topic,
			int (*each)(const struct weir_topic_status *status, void *context),
			void *context)
{
	return walk_topics(admin, WEIR_CMD_SETTINGS_GET, topic ?: "",
			   &(struct topic_walk){ each, context });
}

struct partition_walk {
	int (*each)(const struct weir_partition_status *status, void *context);
	void *context;
};

/* The attribute repeats, so a table of attributes would keep only the last. */
static uint32_t read_epochs(struct nlmsghdr *reply, struct weir_epoch *epochs)
{
	struct nlattr *nest, *attrs[WEIR_A_EPOCH_MAX + 1];
	uint32_t count = 0;
	int left;

	nlmsg_for_each_attr(nest, reply, GENL_HDRLEN, left) {
		if (nla_type(nest) != WEIR_A_PARTITION_EPOCHS || count == WEIR_EPOCHS_MAX ||
		    nla_parse_nested(attrs, WEIR_A_EPOCH_MAX, nest, NULL))
			continue;
		epochs[count].epoch = get_u32(attrs[WEIR_A_EPOCH_EPOCH]);
		epochs[count++].start = get_u64(attrs[WEIR_A_EPOCH_START]);
	}
	return count;
}

static int on_partition(struct nlmsghdr *reply, void *context)
{
	struct nlattr *attrs[WEIR_A_PARTITION_MAX + 1];
	const struct partition_walk *walk = context;
	struct weir_epoch epochs[WEIR_EPOCHS_MAX];
	struct weir_partition_status status;

	if (genlmsg_parse(reply, 0, attrs, WEIR_A_PARTITION_MAX, NULL))
		return -EPROTO;
	status = (struct weir_partition_status){
		.index = get_u32(attrs[WEIR_A_PARTITION_INDEX]),
		.epoch = get_u32(attrs[WEIR_A_PARTITION_EPOCH]),
		.start = get_u64(attrs[WEIR_A_PARTITION_START]),
		.end = get_u64(attrs[WEIR_A_PARTITION_END]),
		.flushed = get_u64(attrs[WEIR_A_PARTITION_FLUSHED]),
		.bytes = get_u64(attrs[WEIR_A_PARTITION_BYTES]),
		.dropped = get_u64(attrs[WEIR_A_PARTITION_DROPPED]),
		.overrun = get_u64(attrs[WEIR_A_PARTITION_OVERRUN]),
		.damaged = get_u64(attrs[WEIR_A_PARTITION_DAMAGED]),
		.missing = get_u64(attrs[WEIR_A_PARTITION_MISSING]),
		.flushes = get_u64(attrs[WEIR_A_PARTITION_FLUSHES]),
		.fences = get_u64(attrs[WEIR_A_PARTITION_FENCES]),
		.duplicates = get_u64(attrs[WEIR_A_PARTITION_DUPLICATES]),
		.producer_ids = get_u32(attrs[WEIR_A_PARTITION_PRODUCER_IDS]),
		.stable = get_u64(attrs[WEIR_A_PARTITION_STABLE]),
		.transaction = get_string(attrs[WEIR_A_PARTITION_TRANSACTION_LABEL]),
		.transaction_uid = get_u32(attrs[WEIR_A_PARTITION_TRANSACTION_UID]),
		.transaction_age_ms = get_u32(attrs[WEIR_A_PARTITION_TRANSACTION_AGE_MS]),
		.transaction_left_ms = get_u32(attrs[WEIR_A_PARTITION_TRANSACTION_LEFT_MS]),
		.bad_start = get_u64(attrs[WEIR_A_PARTITION_BAD_START]),
		.bad_end = get_u64(attrs[WEIR_A_PARTITION_BAD_END]),
		.segments = get_u32(attrs[WEIR_A_PARTITION_SEGMENTS]),
		.readers = get_u32(attrs[WEIR_A_PARTITION_READERS]),
		.writers = get_u32(attrs[WEIR_A_PARTITION_WRITERS]),
		.error = get_u32(attrs[WEIR_A_PARTITION_ERROR]),
		.claim_pid = get_u32(attrs[WEIR_A_PARTITION_CLAIM_PID]),
		.fenced_pid = get_u32(attrs[WEIR_A_PARTITION_FENCED_PID]),
		.holding_pid = get_u32(attrs[WEIR_A_PARTITION_HOLDING_PID]),
		.epoch_count = read_epochs(reply, epochs),
		.epochs = epochs,
		.holding_group = get_string(attrs[WEIR_A_PARTITION_HOLDING_GROUP]),
		.records = get_u64(attrs[WEIR_A_PARTITION_RECORDS]),
		.unclaimed = get_u64(attrs[WEIR_A_PARTITION_UNCLAIMED]),
		.high_watermark = get_u64(attrs[WEIR_A_PARTITION_HIGH_WATERMARK]),
		.in_sync = get_u32(attrs[WEIR_A_PARTITION_IN_SYNC]),
		.trimmed = get_u64(attrs[WEIR_A_PARTITION_TRIMMED]),
		.keys = get_u64(attrs[WEIR_A_PARTITION_KEYS]),
		.compactions = get_u64(attrs[WEIR_A_PARTITION_COMPACTIONS]),
		.compaction_bytes = get_u64(attrs[WEIR_A_PARTITION_COMPACTION_BYTES]),
		.compaction_error = get_u32(attrs[WEIR_A_PARTITION_COMPACTION_ERROR]),
	};
	return walk->each(&status, walk->context);
}

int weir_admin_partitions(struct weir_admin *admin, const char *topic,
			  int (*each)(const struct weir_partition_status *status, void *context),
			  void *context)
{
	struct partition_walk walk = { each, context };
	struct request request;

	weir_request_init(&request, WEIR_CMD_PARTITION_GET, NLM_F_DUMP);
	put_string(&request, WEIR_A_PARTITION_TOPIC, topic);
	request.on_reply = each ? on_partition : NULL;
	request.context = &walk;
	return weir_request_send(admin, &request);
}
