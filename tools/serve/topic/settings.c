// SPDX-License-Identifier: MIT
/*
 * Translating between Kafka's configs and a topic's settings in the kernel.
 *
 * The settings are the truth, since "weir alter" can change them at any time. A config reads back
 * as it was set for as long as it translates to the setting that the topic has. A change of configs
 * touches only the settings that follow from those that changed.
 */
#include <sys/param.h>

#include "../base/config.h"
#include "../wire/errors.h"
#include "settings.h"
#include "topic.h"

/* The kernel's longest duration is a little more. A longer one stands for "never". */
#define CENTURY_MS (100LL * 365 * 24 * 3600 * 1000)
#define FLUSH_MS_DEFAULT 1000
/* Headers take a few more bytes each in weir's records than in Kafka's. */
#define RECORD_MARGIN (64 << 10)
/* More than either kind of batch adds to its one record. */
#define BATCH_MARGIN 8192
/* A user who has no quota is root, whose topics are limited by the disk, as Kafka's are. */
#define UNLIMITED_SIZE (1ULL << 40)
/* A new topic starts with this fraction of what its quota has left. */
#define QUOTA_SHARE 32

static bool compacts(const struct configs *configs)
{
	return configs_include(configs, CONFIG_CLEANUP_POLICY, "compact");
}

static bool deletes(const struct configs *configs)
{
	return configs_include(configs, CONFIG_CLEANUP_POLICY, "delete");
}

static uint64_t retain_ms_of(const struct configs *configs)
{
	int64_t ms = configs_number(configs, CONFIG_RETENTION_MS);

	return !deletes(configs) || ms < 0 || ms > CENTURY_MS ? 0 : MAX(ms, 1);
}

static uint64_t duration_of(const struct configs *configs, enum config_id id)
{
	return MIN(configs_number(configs, id), CENTURY_MS);
}

/* Kafka compacts a quiet topic when its segment rolls, so segment.ms bounds the wait too. */
static uint64_t compact_within_of(const struct configs *configs)
{
	uint64_t ms = MIN(duration_of(configs, CONFIG_MAX_COMPACTION_LAG_MS),
			  duration_of(configs, CONFIG_SEGMENT_MS));

	return ms < CENTURY_MS ? ms : 0;
}

static uint32_t flush_ms_of(const struct configs *configs)
{
	return MAX(MIN(configs_number(configs, CONFIG_FLUSH_MS), FLUSH_MS_DEFAULT), 1);
}

/* Kafka's limit is on compressed bytes, so a low one says little about the size of a record. */
static uint32_t max_record_of(const struct configs *configs)
{
	int64_t bytes = configs_number(configs, CONFIG_MAX_MESSAGE_BYTES);

	if (configs->made_by_client)
		bytes = MAX(bytes, 1 << 20) + RECORD_MARGIN;
	return MIN(MAX(bytes, 1), WEIR_RECORD_MAX);
}

static bool compresses(const struct configs *configs)
{
	const char *type = configs_text(configs, CONFIG_COMPRESSION_TYPE);

	return strcmp(type, "producer") != 0 && strcmp(type, "uncompressed") != 0;
}

int64_t byte_limit_of(const struct configs *configs)
{
	int64_t bytes = configs_number(configs, CONFIG_RETENTION_BYTES);

	if (!deletes(configs) || compacts(configs) || bytes > (int64_t)UNLIMITED_SIZE)
		return -1;
	return MAX(bytes, -1);
}

static uint64_t least_segment(const struct weir_settings *settings)
{
	return roundup((uint64_t)settings->max_record + BATCH_MARGIN, BATCH_MARGIN);
}

static uint64_t least_size(const struct weir_settings *settings)
{
	return 4 * least_segment(settings) * settings->partitions;
}

/*
 * The size at which each partition keeps at least @bytes. Three segments may hold nothing: the
 * spare, the open one and the last to retire. The extra half is for what records add here.
 */
static uint64_t size_to_keep(uint64_t bytes, const struct weir_settings *settings)
{
	return (bytes + bytes / 2 + 3 * least_segment(settings)) * settings->partitions;
}

static void report_text(struct configs *configs, enum config_id id, const char *text)
{
	snprintf(configs->values[id], CONFIG_VALUE_SIZE, "%s", text);
	configs->set |= 1ULL << id;
	if (!strcmp(text, config_definitions[id].initial))
		configs_unset(configs, id);
}

static void report_number(struct configs *configs, enum config_id id, int64_t number)
{
	char text[24];

	snprintf(text, sizeof(text), "%" PRId64, number);
	report_text(configs, id, text);
}

static void report_retention(struct configs *configs, const struct weir_settings *settings)
{
	bool compacted = settings->flags & WEIR_TOPIC_COMPACT;
	bool by_size = !compacted && !(settings->flags & WEIR_TOPIC_KEEP);
	int64_t limit;

	if (compacted != compacts(configs) ||
	    (!deletes(configs) && (settings->retain_ms || by_size)))
		report_text(configs, CONFIG_CLEANUP_POLICY,
			    !compacted ? "delete" :
					 (settings->retain_ms ? "compact,delete" : "compact"));
	if (retain_ms_of(configs) != settings->retain_ms)
		report_number(configs, CONFIG_RETENTION_MS, (int64_t)settings->retain_ms ?: -1);

	limit = byte_limit_of(configs);
	if (by_size && (limit < 0 || configs->chosen_size != settings->budget))
		report_number(configs, CONFIG_RETENTION_BYTES,
			      (int64_t)(settings->budget / settings->partitions));
	else if (!by_size && (limit >= 0 || (compacted && deletes(configs) &&
					     configs_number(configs, CONFIG_RETENTION_BYTES) >= 0)))
		configs_unset(configs, CONFIG_RETENTION_BYTES);
}

void configs_in_force(struct configs *configs, const struct weir_settings *settings)
{
	bool compressed = settings->flags & WEIR_TOPIC_COMPRESS;

	configs_read(configs, settings->annotation);
	report_retention(configs, settings);
	if (duration_of(configs, CONFIG_DELETE_RETENTION_MS) != settings->tombstone_ms)
		report_number(configs, CONFIG_DELETE_RETENTION_MS, (int64_t)settings->tombstone_ms);
	if (duration_of(configs, CONFIG_MIN_COMPACTION_LAG_MS) != settings->compact_after_ms)
		report_number(configs, CONFIG_MIN_COMPACTION_LAG_MS,
			      (int64_t)settings->compact_after_ms);
	if (compact_within_of(configs) != settings->compact_within_ms)
		report_number(configs, CONFIG_MAX_COMPACTION_LAG_MS,
			      (int64_t)settings->compact_within_ms ?: INT64_MAX);
	if (max_record_of(configs) != settings->max_record)
		report_number(configs, CONFIG_MAX_MESSAGE_BYTES, settings->max_record);
	if (flush_ms_of(configs) != settings->flush_ms)
		report_number(configs, CONFIG_FLUSH_MS, settings->flush_ms);
	if (compresses(configs) != compressed && !(settings->flags & WEIR_TOPIC_MEMORY))
		report_text(configs, CONFIG_COMPRESSION_TYPE, compressed ? "zstd" : "producer");
	if (configs->chosen_size != settings->budget)
		configs->chosen_size = 0;
}

int32_t batch_limit(const struct configs *configs, const struct weir_settings *settings)
{
	if (configs->made_by_client && max_record_of(configs) == settings->max_record)
		return (int32_t)configs_number(configs, CONFIG_MAX_MESSAGE_BYTES);
	/* A native limit is on one record, and must not refuse a batch of several that fit. */
	return (int32_t)MAX(settings->max_record, 1 << 20) + BATCH_MARGIN;
}

static uint64_t quota_left(const struct weir_quota_status *quota)
{
	return quota->budget - MIN(quota->budget, quota->used_budget);
}

static void set_flag(struct weir_settings *settings, uint32_t flag, bool on)
{
	if (on)
		settings->flags |= flag;
	else
		settings->clear_flags |= flag;
}

static void set_size(struct weir_settings *settings, uint64_t size)
{
	settings->budget = MIN(size, PARTITION_SIZE_MAX * settings->partitions);
	settings->set |= WEIR_SET_BUDGET;
}

static void set_when_full(struct weir_settings *settings, enum weir_when_full when_full)
{
	settings->when_full = when_full;
	settings->set |= WEIR_SET_WHEN_FULL;
}

/* Give a topic that has no limit in Kafka's terms its size. It never shrinks. */
static void choose_size(struct weir_settings *settings, struct configs *configs,
			const struct weir_quota_status *quota)
{
	uint64_t size = config.topic_size;

	if (!size)
		size = quota ? quota_left(quota) / QUOTA_SHARE >> 20 << 20 :
			       UNLIMITED_SIZE * settings->partitions;
	set_size(settings, MAX(MAX(size, settings->budget), least_size(settings)));
	configs->chosen_size = quota && !config.topic_size ? settings->budget : 0;
}

/*
 * A topic that has grown to keep its @old retention.bytes keeps that room, or its share of it under
 * a lower limit. Otherwise any change of the limit would discard records that Kafka keeps.
 */
static uint64_t grown_size(const struct weir_settings *now, const struct configs *old,
			   int64_t limit)
{
	int64_t old_limit = old ? byte_limit_of(old) : -1;

	if (old_limit < 0 || old->chosen_size != now->budget ||
	    now->budget <= size_to_keep(old_limit, now))
		return 0;
	if (limit >= old_limit)
		return now->budget;
	return (uint64_t)((double)now->budget * (double)limit / (double)old_limit);
}

static void plan_room(struct weir_settings *settings, const struct weir_settings *now,
		      const struct configs *old, struct configs *configs,
		      const struct weir_quota_status *quota)
{
	int64_t limit = byte_limit_of(configs);

	if (limit >= 0) {
		set_size(settings, MAX(size_to_keep(limit, settings), grown_size(now, old, limit)));
		configs->chosen_size = settings->budget;
		set_flag(settings, WEIR_TOPIC_KEEP, false);
		/* A topic that is held for its groups goes on being held. */
		if ((now->flags & WEIR_TOPIC_KEEP) || configs->made_by_client)
			set_when_full(settings, WEIR_FULL_OVERWRITE);
		return;
	}
	if (!configs->made_by_client)
		configs->chosen_size = 0;
	else if (!(now->flags & WEIR_TOPIC_KEEP))
		choose_size(settings, configs, quota);
	if (!configs->made_by_client && compacts(configs))
		return;
	set_flag(settings, WEIR_TOPIC_KEEP, true);
	if (settings->when_full == WEIR_FULL_OVERWRITE)
		set_when_full(settings, WEIR_FULL_REJECT);
}

/* Start from the values of @now, with none of them marked as set. */
static struct weir_settings *plan_start(struct plan *plan, const struct weir_settings *now)
{
	plan->settings = WEIR_INIT(weir_settings, .partitions = now->partitions,
				   .budget = now->budget, .when_full = now->when_full,
				   .max_record = now->max_record, .annotation = plan->annotation);
	return &plan->settings;
}

static int plan_annotation(struct plan *plan, const struct configs *configs, struct refusal *why)
{
	plan->settings.set |= WEIR_SET_ANNOTATION;
	return configs_write(configs, plan->annotation, why);
}

/* With no @old configs, every one counts as changed. */
static bool changed(const struct configs *old, const struct configs *configs, enum config_id id)
{
	return !old || strcmp(configs_text(old, id), configs_text(configs, id)) != 0;
}

static void plan_numbers(struct weir_settings *settings, const struct configs *old,
			 const struct configs *configs)
{
	static const uint32_t bits[CONFIG_LAST_IN_KERNEL + 1] = {
		[CONFIG_DELETE_RETENTION_MS] = WEIR_SET_TOMBSTONES,
		[CONFIG_MIN_COMPACTION_LAG_MS] = WEIR_SET_COMPACT_AFTER,
		[CONFIG_MAX_COMPACTION_LAG_MS] = WEIR_SET_COMPACT_WITHIN,
		[CONFIG_SEGMENT_MS] = WEIR_SET_COMPACT_WITHIN,
		[CONFIG_MAX_MESSAGE_BYTES] = WEIR_SET_MAX_RECORD,
		[CONFIG_FLUSH_MS] = WEIR_SET_FLUSH,
	};

	for (int id = 0; id <= CONFIG_LAST_IN_KERNEL; id++)
		if (changed(old, configs, id))
			settings->set |= bits[id];
	settings->tombstone_ms = duration_of(configs, CONFIG_DELETE_RETENTION_MS);
	settings->compact_after_ms = duration_of(configs, CONFIG_MIN_COMPACTION_LAG_MS);
	settings->compact_within_ms = compact_within_of(configs);
	settings->flush_ms = flush_ms_of(configs);
	if (settings->set & WEIR_SET_MAX_RECORD)
		settings->max_record = max_record_of(configs);
}

static int plan_changes(struct plan *plan, const struct weir_settings *now,
			const struct configs *old, struct configs *configs,
			const struct weir_quota_status *quota, struct refusal *why)
{
	struct weir_settings *settings = plan_start(plan, now);
	bool resizes;

	if (configs_check(configs, why))
		return why->code;
	plan_numbers(settings, old, configs);
	if (changed(old, configs, CONFIG_COMPRESSION_TYPE) && !(now->flags & WEIR_TOPIC_MEMORY))
		set_flag(settings, WEIR_TOPIC_COMPRESS, compresses(configs));

	/* A client that asks for other retention accepts what it costs, as in Kafka. */
	if (!old || retain_ms_of(old) != retain_ms_of(configs)) {
		settings->retain_ms = retain_ms_of(configs);
		settings->set |= WEIR_SET_RETAIN | WEIR_SET_DISCARD;
	}
	resizes = configs->made_by_client && settings->max_record != now->max_record;
	if (!old || compacts(old) != compacts(configs) ||
	    byte_limit_of(old) != byte_limit_of(configs) ||
	    (resizes && byte_limit_of(configs) >= 0)) {
		set_flag(settings, WEIR_TOPIC_COMPACT, compacts(configs));
		plan_room(settings, now, old, configs, quota);
		settings->set |= WEIR_SET_DISCARD;
	}
	if (resizes && byte_limit_of(configs) < 0 && settings->budget < least_size(settings)) {
		set_size(settings, least_size(settings));
		configs->chosen_size = configs->chosen_size ? settings->budget : 0;
	}
	return plan_annotation(plan, configs, why);
}

int plan_creation(struct plan *plan, struct configs *configs, uint32_t partitions,
		  const struct weir_quota_status *quota, struct refusal *why)
{
	int error;

	configs->made_by_client = true;
	error = plan_changes(plan, &WEIR_INIT(weir_settings, .partitions = partitions), NULL,
			     configs, quota, why);
	plan->settings.transaction_ms = TRANSACTION_TIMEOUT_MAX_MS;
	plan->settings.set |= WEIR_SET_PARTITIONS | WEIR_SET_TRANSACTIONS;
	return error;
}

int plan_configs(struct plan *plan, const struct weir_settings *now, struct configs *configs,
		 const struct weir_quota_status *quota, struct refusal *why)
{
	struct configs old;

	configs_in_force(&old, now);
	return plan_changes(plan, now, &old, configs, quota, why);
}

/* Set the size, and keep the annotation in step if the size is of the gateway's choosing. */
static int plan_size(struct plan *plan, const struct weir_settings *now, uint64_t size,
		     struct refusal *why)
{
	struct configs stored;

	set_size(&plan->settings, size);
	configs_read(&stored, now->annotation);
	if (stored.chosen_size != now->budget)
		return 0;
	stored.chosen_size = plan->settings.budget;
	return plan_annotation(plan, &stored, why);
}

int plan_partitions(struct plan *plan, const struct weir_settings *now, uint32_t partitions,
		    struct refusal *why)
{
	struct weir_settings *settings = plan_start(plan, now);

	settings->partitions = partitions;
	settings->set |= WEIR_SET_PARTITIONS;
	/* Kafka lets keys move to other partitions, which the kernel counts as a loss. */
	if (now->flags & WEIR_TOPIC_COMPACT)
		settings->set |= WEIR_SET_DISCARD;
	return plan_size(plan, now, now->budget / now->partitions * partitions, why);
}

static bool plan_larger(struct plan *plan, const struct weir_settings *now, uint64_t size)
{
	struct refusal ignored;

	plan_start(plan, now);
	return !plan_size(plan, now, size, &ignored) &&
	       (plan->settings.set & WEIR_SET_ANNOTATION) && plan->settings.budget > now->budget;
}

bool plan_growth(struct plan *plan, const struct weir_settings *now,
		 const struct weir_quota_status *quota)
{
	/* It doubles, but always leaves some of the quota to the user's other topics. */
	uint64_t more = quota ? MIN(now->budget, quota_left(quota) / 2) : 0;

	return more >= least_segment(now) * now->partitions &&
	       plan_larger(plan, now, now->budget + more);
}

bool plan_retention(struct plan *plan, const struct weir_settings *now, uint64_t bytes,
		    uint64_t recent)
{
	uint64_t step = 2 * (now->budget + recent * now->partitions);

	/* The size has a margin, so a small excess changes nothing. */
	return size_to_keep(bytes - bytes / 5, now) > now->budget &&
	       plan_larger(plan, now, MIN(size_to_keep(bytes, now), step));
}
