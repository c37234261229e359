/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* The validator's other half: a store's file names, and the files that describe it. */
#ifndef WEIR_META_H
#define WEIR_META_H

#include <weir/format.h>

#define WEIR_SEGMENT_NAME "%u-%016llx-%016llx.%s"
#define WEIR_GROUP_PREFIX "group-"
#define WEIR_JOB_FILE_PREFIX "tasks-"
#define WEIR_KEY_FILE_PREFIX "keys-"
#define WEIR_JOURNAL_PREFIX "journal-"
#define WEIR_BAD_PREFIX "bad-"
/* An empty file in the directory of a broken topic that is being deleted. */
#define WEIR_DELETED_FILE "deleted"
#define WEIR_FILE_NAME_SIZE 48

struct weir_segment_name {
	__u64 sequence;
	__u64 id;
	__u32 partition;
	const char *suffix;
};

/* Returns what follows the 16 hex digits at @text, or NULL. */
static inline const char *weir_id_parse(const char *text, __u64 *id)
{
	*id = 0;
	for (int i = 0; i < 16; i++, text++) {
		if (*text >= '0' && *text <= '9')
			*id = *id << 4 | (__u64)(*text - '0');
		else if (*text >= 'a' && *text <= 'f')
			*id = *id << 4 | (__u64)(*text - 'a' + 10);
		else
			return NULL;
	}
	return text;
}

static inline bool weir_segment_name_parse(const char *text, struct weir_segment_name *name)
{
	const char *at = text;

	for (name->partition = 0; *at >= '0' && *at <= '9' && at < text + 4; at++)
		name->partition = name->partition * 10 + (__u32)(*at - '0');
	if (at == text || (*text == '0' && at > text + 1) || *at != '-')
		return false;
	at = weir_id_parse(at + 1, &name->sequence);
	if (!at || *at != '-' || name->sequence >= WEIR_OFFSET_MAX)
		return false;
	at = weir_id_parse(at + 1, &name->id);
	if (!at || *at != '.')
		return false;
	name->suffix = at + 1;
	return true;
}

static inline __u32 weir_meta_crc(const struct weir_meta_header *header)
{
	return ~weir_crc32c(~0U, &header->length,
			    sizeof(*header) - offsetof(struct weir_meta_header, length) +
				    weir_le32(header->length));
}

/* Complete a header whose payload of @length bytes follows it. */
static inline void weir_meta_finish(struct weir_meta_header *header, enum weir_meta_kind kind,
				    __u32 length, __u64 generation)
{
	*header = (struct weir_meta_header){
		.magic = weir_to_le64(WEIR_META_MAGIC),
		.length = weir_to_le32(length),
		.version = weir_to_le16(WEIR_FORMAT_VERSION),
		.kind = weir_to_le16(kind),
		.generation = weir_to_le64(generation),
	};
	header->crc = weir_to_le32(weir_meta_crc(header));
}

/*
 * Check a private copy of a file's first @size bytes. Returns 0 and its payload,
 * -EBADMSG if it is damaged, or -EPROTONOSUPPORT if a later weir wrote it.
 */
static inline int weir_meta_parse(const void *file, size_t size, enum weir_meta_kind kind,
				  struct weir_span *payload)
{
	struct weir_span span = { file, size };
	const struct weir_meta_header *header = weir_take(&span, sizeof(*header));

	if (!header || weir_le64(header->magic) != WEIR_META_MAGIC)
		return -EBADMSG;
	payload->left = weir_le32(header->length);
	payload->at = weir_take(&span, payload->left);
	if (!payload->at || weir_le32(header->crc) != weir_meta_crc(header))
		return -EBADMSG;
	if (!header->version || weir_le16(header->version) > WEIR_FORMAT_VERSION ||
	    header->required)
		return -EPROTONOSUPPORT;
	return weir_le16(header->kind) == kind ? 0 : -EBADMSG;
}

/* Take the next section of @type out of @payload, skipping any others. */
static inline bool weir_section_next(struct weir_span *payload, enum weir_section_type type,
				     struct weir_span *body)
{
	const struct weir_section *section;

	do {
		section = weir_take(payload, sizeof(*section));
		if (!section)
			return false;
		body->left = weir_le32(section->length);
		body->at = weir_take(payload, body->left);
		if (!body->at || body->left % 8)
			return false;
	} while (weir_le32(section->type) != type);
	return true;
}

/* The first section of a topic's file, or NULL. */
static inline const struct weir_disk_topic *weir_topic_parse(struct weir_span *payload)
{
	const struct weir_disk_topic *disk;
	struct weir_span body;

	if (!weir_section_next(payload, WEIR_SECTION_TOPIC, &body))
		return NULL;
	disk = weir_take(&body, sizeof(*disk));
	if (!disk || !weir_name_valid(disk->name, sizeof(disk->name)) ||
	    weir_le32(disk->state) < WEIR_DISK_OPEN || weir_le32(disk->state) > WEIR_DISK_DELETED ||
	    weir_le32(disk->partitions) > WEIR_PARTITIONS_MAX)
		return NULL;
	return disk;
}

/* The next partition's section, or NULL. */
static inline const struct weir_disk_partition *weir_partition_parse(
	struct weir_span *payload, const struct weir_disk_epoch **epochs)
{
	const struct weir_disk_partition *disk;
	struct weir_span body;

	if (!weir_section_next(payload, WEIR_SECTION_PARTITION, &body))
		return NULL;
	disk = weir_take(&body, sizeof(*disk));
	if (!disk || weir_le64(disk->floor) >= WEIR_OFFSET_MAX || !disk->epochs ||
	    weir_le32(disk->epochs) > WEIR_EPOCHS_MAX)
		return NULL;
	*epochs = weir_take(&body, weir_le32(disk->epochs) * sizeof(**epochs));
	return *epochs ? disk : NULL;
}

/* The first @size bytes of the next section of @type, or NULL. */
static inline const void *weir_section_take(struct weir_span *payload, enum weir_section_type type,
					    size_t size)
{
	struct weir_span body;

	return weir_section_next(payload, type, &body) ? weir_take(&body, size) : NULL;
}

static inline bool weir_trim_valid(const struct weir_disk_trim *disk, __u32 partitions)
{
	return weir_le32(disk->partition) < partitions &&
	       weir_le64(disk->first) <= weir_le64(disk->end) &&
	       weir_le64(disk->end) < WEIR_OFFSET_MAX;
}

static inline bool weir_group_valid(const struct weir_disk_group *disk)
{
	return weir_name_valid(disk->name, sizeof(disk->name)) && weir_le32(disk->uid) != ~0U &&
	       weir_le32(disk->sharing) <= WEIR_SHARE_QUEUE;
}

/* The next section of each kind, or NULL. */
static inline const struct weir_disk_group *weir_group_parse(struct weir_span *payload,
							     enum weir_section_type type)
{
	const struct weir_disk_group *disk = weir_section_take(payload, type, sizeof(*disk));

	return disk && weir_group_valid(disk) ? disk : NULL;
}

static inline const struct weir_disk_name *weir_name_parse(struct weir_span *payload)
{
	const struct weir_disk_name *disk;
	struct weir_span body;

	if (!weir_section_next(payload, WEIR_SECTION_NAME, &body))
		return NULL;
	disk = weir_take(&body, offsetof(struct weir_disk_name, note));
	if (!disk || !weir_name_valid(disk->name, sizeof(disk->name)) ||
	    (disk->note_length && body.left < sizeof(disk->note)))
		return NULL;
	return weir_le32(disk->uid) != ~0U ? disk : NULL;
}

static inline const struct weir_disk_parcel *weir_parcel_parse(struct weir_span *payload)
{
	return weir_section_take(payload, WEIR_SECTION_PARCEL, sizeof(struct weir_disk_parcel));
}

static inline const struct weir_disk_claim *weir_claim_parse(struct weir_span *payload)
{
	const struct weir_disk_claim *disk;

	disk = weir_section_take(payload, WEIR_SECTION_CLAIM, sizeof(*disk));
	if (!disk || !weir_group_valid(&disk->group) || weir_le64(disk->next) >= WEIR_OFFSET_MAX)
		return NULL;
	return weir_le64(disk->first) < WEIR_OFFSET_MAX ? disk : NULL;
}

/* The next group partition's section, or NULL. */
static inline const struct weir_disk_share *weir_group_partition_parse(
	struct weir_span *payload, const struct weir_disk_task **tasks)
{
	const struct weir_disk_share *disk;
	struct weir_span body;

	if (!weir_section_next(payload, WEIR_SECTION_SHARE, &body))
		return NULL;
	disk = weir_take(&body, sizeof(*disk));
	if (!disk || weir_le64(disk->next) >= WEIR_OFFSET_MAX ||
	    weir_le32(disk->tasks) > WEIR_DISK_TASKS_MAX)
		return NULL;
	*tasks = weir_take(&body, weir_le32(disk->tasks) * sizeof(**tasks));
	return *tasks ? disk : NULL;
}

static inline bool weir_entries_valid(const struct weir_disk_segment *disk,
				      const struct weir_index_entry *entries)
{
	__u32 nr = weir_le32(disk->entries);

	if (weir_le32(disk->entries_crc) != ~weir_crc32c(~0U, entries, nr * sizeof(*entries)))
		return false;
	for (__u32 i = 0; i < nr; i++) {
		__u32 position = weir_le32(entries[i].position);
		__u32 count = weir_le32(entries[i].count);

		if (position % 8 || position >= weir_le32(disk->length) ||
		    count >= weir_le32(disk->count))
			return false;
		if (i && (position <= weir_le32(entries[i - 1].position) ||
			  count <= weir_le32(entries[i - 1].count)))
			return false;
	}
	return true;
}

/* For an index that was parsed. NULL unless its segment is a rewritten one. */
static inline const struct weir_disk_rewrite *weir_index_rewrite(
	const struct weir_disk_segment *disk)
{
	return weir_le32(disk->flags) & WEIR_SEGMENT_REWRITTEN ? (const void *)(disk + 1) : NULL;
}

/* For an index @file that was parsed. NULL unless it has zones. */
static inline const struct weir_disk_zone *weir_index_zones(const struct weir_meta_header *file)
{
	struct weir_span payload = { (const void *)(file + 1), weir_le32(file->length) };

	if (!weir_take(&payload,
		       sizeof(struct weir_disk_segment) + sizeof(struct weir_disk_rewrite)))
		return NULL;
	return weir_take(&payload, WEIR_ZONES_MAX * sizeof(struct weir_disk_zone));
}

/* @rest is what follows @disk in the payload. */
static inline bool weir_index_count_valid(const struct weir_disk_segment *disk,
					  struct weir_span rest)
{
	const struct weir_disk_rewrite *rewrite = weir_index_rewrite(disk);

	if (!rewrite)
		return weir_le32(disk->count) <= WEIR_TAIL_COUNT_MAX;
	return rest.left >= sizeof(*rewrite) && (weir_le32(disk->flags) & WEIR_SEGMENT_SEALED) &&
	       weir_le32(disk->count) <= WEIR_REWRITTEN_COUNT_MAX &&
	       weir_le32(rewrite->records) <= weir_le32(disk->count) && rewrite->generation &&
	       weir_le64(rewrite->generation) < WEIR_OFFSET_MAX &&
	       weir_le64(rewrite->last_sequence) < WEIR_OFFSET_MAX;
}

/*
 * Check a private copy of segment @id's index file, with weir_meta_parse()'s
 * results. @entries is NULL if they are damaged and the rest is not.
 */
static inline int weir_index_parse(const void *file, size_t size, __u64 id,
				   const struct weir_disk_segment **segment,
				   const struct weir_index_entry **entries)
{
	const struct weir_disk_segment *disk;
	struct weir_span payload, rest;
	int err = weir_meta_parse(file, size, WEIR_META_INDEX, &payload);

	if (err)
		return err;
	if (payload.left % 8)
		return -EBADMSG;
	rest.at = payload.at + payload.left;
	rest.left = size - sizeof(struct weir_meta_header) - payload.left;
	disk = weir_take(&payload, sizeof(*disk));
	if (!disk || weir_le64(disk->id) != id || weir_le64(disk->base_offset) >= WEIR_OFFSET_MAX ||
	    weir_le32(disk->length) > WEIR_SEGMENT_MAX || weir_le32(disk->length) % 8 ||
	    !weir_index_count_valid(disk, payload) || weir_le32(disk->entries) > WEIR_INDEX_MAX)
		return -EBADMSG;
	*segment = disk;
	*entries = weir_take(&rest, weir_le32(disk->entries) * sizeof(**entries));
	if (*entries && !weir_entries_valid(disk, *entries))
		*entries = NULL;
	return 0;
}

#define WEIR_PACK_SLICES_MAX (WEIR_SEGMENT_MAX / WEIR_PACK_SLICE)

/* Where in its file the frame of slice @number lies. */
static inline void weir_pack_frame(const struct weir_disk_pack *pack, __u32 number, __u32 *start,
				   __u32 *length)
{
	const __le32 *ends = (const __le32 *)(pack + 1);

	*start = number ? weir_le32(ends[number - 1]) :
			  (__u32)weir_pad(sizeof(struct weir_meta_header) + sizeof(*pack) +
					  weir_le32(pack->slices) * sizeof(*ends));
	*length = weir_le32(ends[number]) - *start;
}

/* Check a private copy of the start of segment @id's pack, with weir_meta_parse()'s results. */
static inline int weir_pack_parse(const void *file, size_t size, __u64 id,
				  const struct weir_disk_pack **found)
{
	const struct weir_disk_pack *pack;
	struct weir_span payload;
	__u32 slices, start, length;
	int err = weir_meta_parse(file, size, WEIR_META_PACK, &payload);

	if (err)
		return err;
	pack = weir_take(&payload, sizeof(*pack));
	if (!pack || weir_le64(pack->id) != id || weir_le32(pack->length) > WEIR_SEGMENT_MAX)
		return -EBADMSG;
	slices = weir_le32(pack->slices);
	if (slices != (weir_le32(pack->length) + WEIR_PACK_SLICE - 1) / WEIR_PACK_SLICE ||
	    payload.left != weir_pad(slices * sizeof(__le32)))
		return -EBADMSG;
	for (__u32 i = 0; i < slices; i++) {
		weir_pack_frame(pack, i, &start, &length);
		if (!length || length > WEIR_PACK_FRAME_MAX)
			return -EBADMSG;
	}
	*found = pack;
	return 0;
}

#endif /* WEIR_META_H */
