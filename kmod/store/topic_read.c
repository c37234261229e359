// SPDX-License-Identifier: GPL-2.0
/* Making a topic from its own file. */

#include "log/partition.h"
#include "log/topic_file.h"
#include "store/lifecycle.h"

static bool read_partition(struct weir_span *payload, struct weir_partition *part)
{
	const struct weir_disk_partition *disk;
	const struct weir_disk_epoch *epochs;

	disk = weir_partition_parse(payload, &epochs);
	if (!disk)
		return false;
	part->ring.floor = le64_to_cpu(disk->floor);
	part->ring.floor_stamp = le64_to_cpu(disk->floor_stamp);
	part->counters.dropped = le64_to_cpu(disk->dropped);
	part->ring.nr_epochs = le32_to_cpu(disk->epochs);
	for (u32 i = 0; i < part->ring.nr_epochs; i++) {
		part->ring.epochs[i].start = le64_to_cpu(epochs[i].start);
		part->ring.epochs[i].epoch = le32_to_cpu(epochs[i].epoch);
	}
	return true;
}

static void read_holds(struct weir_span payload, struct weir_holds *holds, enum weir_duty duty)
{
	const struct weir_disk_group *disk;

	while (holds->nr < WEIR_HOLDS_MAX &&
	       (disk = weir_group_parse(&payload, weir_duty_section(duty)))) {
		struct weir_hold *hold = &holds->groups[holds->nr++];

		hold->uid = le32_to_cpu(disk->uid);
		hold->duty = duty;
		strscpy(hold->name, disk->name, sizeof(hold->name));
	}
}

static const char *read_annotation(struct weir_span payload)
{
	struct weir_span body;

	if (!weir_section_next(&payload, WEIR_SECTION_ANNOTATION, &body))
		return NULL;
	return memchr(body.at, '\0', body.left) ? (const char *)body.at : NULL;
}

static void read_unclaimed(struct weir_span payload, struct weir_topic *topic)
{
	const struct weir_disk_unclaimed *disk;

	while ((disk = weir_section_take(&payload, WEIR_SECTION_UNCLAIMED, sizeof(*disk)))) {
		struct weir_partition *part = weir_topic_partition(topic,
								   le32_to_cpu(disk->partition));

		if (part)
			part->retention.unclaimed = le64_to_cpu(disk->offset);
	}
}

static int read_trims(struct weir_span payload, struct weir_topic *topic, u32 partitions,
		      struct weir_reason *why)
{
	const struct weir_disk_trim *disk;

	while ((disk = weir_section_take(&payload, WEIR_SECTION_TRIM, sizeof(*disk)))) {
		struct weir_partition *part;

		if (!weir_trim_valid(disk, partitions))
			return weir_refuse(why, -EBADMSG, "a partition's trim makes no sense");
		part = xa_load(&topic->partitions, le32_to_cpu(disk->partition));
		part->ring.trim.first = le64_to_cpu(disk->first);
		part->ring.trim.end = le64_to_cpu(disk->end);
		part->ring.saved_trim = part->ring.trim;
	}
	return 0;
}

/* Format 1 has no such section. */
static void read_recovery(struct weir_span payload, struct weir_topic *topic,
			  const struct path *dir)
{
	const struct weir_disk_recovery *disk = NULL;
	const __le64 *floor;
	struct weir_span body;

	if (weir_section_next(&payload, WEIR_SECTION_RECOVERY, &body))
		disk = weir_take(&body, sizeof(*disk));
	topic->journaled = weir_topic_on_disk(topic) &&
			   (!disk || (le32_to_cpu(disk->flags) & WEIR_RECOVERY_JOURNALED));
	if (!disk)
		return;
	topic->restored = le64_to_cpu(disk->directory) != weir_directory_identity(dir);
	for (u32 i = 0; i < topic->config.partitions && (floor = weir_take(&body, sizeof(*floor)));
	     i++)
		weir_topic_partition(topic, i)->input_floor = le64_to_cpu(*floor);
}

static struct weir_topic *parse(struct weir_span payload, u64 id, struct mem_cgroup *memcg,
				struct weir_reason *why)
{
	const struct weir_disk_topic *disk = weir_topic_parse(&payload);
	struct weir_config config;
	struct weir_topic *topic;
	int err;

	if (!disk || le64_to_cpu(disk->id) != id || !disk->minor ||
	    le32_to_cpu(disk->minor) > WEIR_MINOR_MAX)
		return ERR_PTR(weir_refuse(why, -EBADMSG, "its settings make no sense"));
	config = weir_config_read(disk);
	err = weir_config_check(&config, why);
	if (err)
		return ERR_PTR(err);
	/* A user's topic must not use up the memory limit of whoever attaches the store. */
	topic = weir_topic_alloc(disk->name, id, le32_to_cpu(disk->minor), config.flags,
				 config.creator ? NULL : memcg);
	if (!topic)
		return ERR_PTR(-ENOMEM);
	topic->disk_state = le32_to_cpu(disk->state);
	err = weir_topic_set_creator(topic, config.creator) ?:
		      weir_topic_grow(topic, config.partitions);
	for (u32 i = 0; i < config.partitions && !err; i++)
		if (!read_partition(&payload, xa_load(&topic->partitions, i)))
			err = weir_refuse(why, -EBADMSG, "partition %u makes no sense", i);
	err = err ?: read_trims(payload, topic, config.partitions, why);
	if (err) {
		weir_topic_put(topic);
		return ERR_PTR(err);
	}
	read_holds(payload, &topic->holds, WEIR_DUTY_HOLD);
	read_holds(payload, &topic->holds, WEIR_DUTY_FOLLOW);
	config.annotation = read_annotation(payload);
	weir_topic_configure(topic, &config);
	read_unclaimed(payload, topic);
	return topic;
}

struct weir_topic *weir_topic_read(const struct path *dir, u64 id, struct mem_cgroup *memcg,
				   struct weir_reason *why)
{
	struct weir_metafile metafile = { .dir = dir, .name = "topic", .kind = WEIR_META_TOPIC };
	struct weir_metabuf buf = {};
	struct weir_topic *topic;
	struct weir_span payload;
	int err = weir_metafile_load(&metafile, &buf, &payload);

	if (err)
		return ERR_PTR(
			weir_refuse(why, err, "its settings %s", weir_metafile_strerror(err)));
	topic = parse(payload, id, memcg, why);
	if (!IS_ERR(topic)) {
		read_recovery(payload, topic, dir);
		topic->restored |= metafile.copied;
		weir_topic_set_dir(topic, dir);
		topic->metafile.generation = metafile.generation;
	}
	weir_metabuf_free(&buf);
	return topic;
}

void weir_topic_read_remains(const struct path *dir, char *name, struct weir_config *config)
{
	const struct weir_metafile metafile = { .dir = dir, .name = "topic" };
	const size_t at = sizeof(struct weir_meta_header) + sizeof(struct weir_section);

	for (int copy = 0; copy < 2 && !name[0]; copy++) {
		const struct weir_disk_topic *disk = NULL;
		struct weir_metabuf buf;

		if (!weir_metafile_read_copy(&metafile, copy, &buf) &&
		    buf.length >= at + sizeof(*disk))
			disk = buf.data + at;
		if (disk && weir_name_valid(disk->name, sizeof(disk->name))) {
			strscpy(name, disk->name, WEIR_NAME_MAX + 1);
			config->creator = le32_to_cpu(disk->creator);
			config->size = le64_to_cpu(disk->size);
			config->partitions = le32_to_cpu(disk->partitions);
		}
		weir_metabuf_free(&buf);
	}
}
