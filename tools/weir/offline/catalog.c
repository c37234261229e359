// SPDX-License-Identifier: GPL-2.0
/* Loading a store's and its topics' settings, with the same decisions as the module's attach. */
#include <fcntl.h>
#include <sys/file.h>

#include <weir/quota.h>

#include "../../common/report.h"
#include "catalog.h"

static uint64_t generation_of(const struct blob *file)
{
	return weir_le64(((const struct weir_meta_header *)file->bytes)->generation);
}

static void load_meta_file(struct meta_file *meta, int dir, const char *name,
			   enum weir_meta_kind kind)
{
	int *errors = meta->copy_errors, best;
	struct weir_span payloads[2] = {};
	struct blob files[2] = {};

	for (int i = 0; i < 2; i++) {
		char file[WEIR_FILE_NAME_SIZE];

		snprintf(file, sizeof(file), "%s.%d", name, i);
		errors[i] = read_file(dir, file, WEIR_META_MAX, &files[i]);
		if (!errors[i])
			errors[i] = weir_meta_parse(files[i].bytes, files[i].size, kind,
						    &payloads[i]);
	}
	best = errors[0] || (!errors[1] && generation_of(&files[1]) > generation_of(&files[0]));
	meta->error = errors[best];
	if (errors[0] == -ENOENT && errors[1] == -EBADMSG)
		meta->error = -ENOENT;
	else if (errors[0] && errors[1] == -ENOENT)
		meta->error = errors[0];
	if (errors[!best] == -EPROTONOSUPPORT)
		meta->error = errors[!best];
	blob_free(&files[!best]);
	meta->file = files[best];
	if (!meta->error)
		meta->payload = payloads[best];
}

static void check_meta_file(struct findings *findings, const struct meta_file *meta,
			    const char *name, struct finding what)
{
	char file[WEIR_FILE_NAME_SIZE];

	what.file = file;
	for (int i = 0; i < 2; i++) {
		if (!meta->copy_errors[i])
			continue;
		snprintf(file, sizeof(file), "%s.%d", name, i);
		found(findings, what, "%s%s", file_trouble(meta->copy_errors[i]),
		      meta->error ? "" : "; the other copy is whole");
	}
}

#define set_state(topic, to, ...) \
	((topic)->state = (to), snprintf((topic)->problem, sizeof((topic)->problem), __VA_ARGS__))

static bool parse_trims(struct stored_topic *topic, struct weir_span payload, uint32_t partitions)
{
	const struct weir_disk_trim *disk;

	while ((disk = weir_section_take(&payload, WEIR_SECTION_TRIM, sizeof(*disk)))) {
		if (!weir_trim_valid(disk, partitions))
			return false;
		topic->partitions[weir_le32(disk->partition)].trim = disk;
	}
	return true;
}

static void parse_settings(struct stored_topic *topic)
{
	struct weir_span payload = topic->meta.payload;
	const struct weir_disk_topic *disk = weir_topic_parse(&payload);
	struct weir_config config;
	char why[128];

	if (!disk || weir_le64(disk->id) != topic->id || !disk->minor ||
	    weir_le32(disk->minor) > WEIR_MINOR_MAX) {
		set_state(topic, TOPIC_LOST, "has settings that make no sense");
		return;
	}
	config = weir_config_read(disk);
	if (!weir_config_valid(&config, why, sizeof(why))) {
		set_state(topic, TOPIC_LOST, "has settings that make no sense: %s", why);
		return;
	}
	topic->partitions = must(calloc(config.partitions, sizeof(*topic->partitions)));
	for (uint32_t i = 0; i < config.partitions; i++) {
		struct stored_partition *part = &topic->partitions[i];

		part->disk = weir_partition_parse(&payload, &part->epochs);
		if (!part->disk) {
			set_state(topic, TOPIC_LOST, "has no usable settings for partition %u", i);
			return;
		}
	}
	if (!parse_trims(topic, payload, config.partitions)) {
		set_state(topic, TOPIC_LOST, "has a trim that makes no sense");
		return;
	}
	topic->disk = disk;
	topic->config = config;
	topic->clean = weir_le32(disk->state) == WEIR_DISK_CLOSED;
	strcpy(topic->name, disk->name);
	if (weir_le32(disk->state) == WEIR_DISK_DELETED)
		set_state(topic, TOPIC_LEFTOVER, "is what remains of a deleted topic");
}

static int look_for_segments(struct stored_topic *topic, int dir)
{
	struct weir_segment_name name;
	struct listing listing;
	int error = list_directory(dir, &listing);

	for (int i = 0; i < listing.count; i++)
		topic->has_segments |= weir_segment_name_parse(listing.entries[i]->d_name, &name);
	listing_free(&listing);
	return error;
}

static void make_up_name(struct stored_topic *topic)
{
	snprintf(topic->name, sizeof(topic->name), "salvaged-%016" PRIx64, topic->id);
}

static void load_topic(struct stored_topic *topic, int root)
{
	int dir = open_directory(root, topic->directory);
	int error = dir < 0 ? dir : look_for_segments(topic, dir);
	bool deleted = !error && !faccessat(dir, WEIR_DELETED_FILE, F_OK, AT_SYMLINK_NOFOLLOW);

	make_up_name(topic);
	if (!error)
		load_meta_file(&topic->meta, dir, "topic", WEIR_META_TOPIC);
	if (dir >= 0)
		close(dir);
	if (deleted)
		set_state(topic, TOPIC_LEFTOVER, "is what remains of a deleted topic");
	else if (error)
		set_state(topic, TOPIC_LOST, "%s", file_trouble(error));
	else if (topic->meta.error == -EPROTONOSUPPORT)
		set_state(topic, TOPIC_UNSUPPORTED, "%s", file_trouble(topic->meta.error));
	else if (topic->meta.error == -ENOENT && !topic->has_segments)
		set_state(topic, TOPIC_LEFTOVER, "is what remains of a creation or a deletion");
	else if (topic->meta.error)
		set_state(topic, TOPIC_LOST, "has no whole copy of its settings");
	else
		parse_settings(topic);
}

static int by_name(const void *left, const void *right)
{
	const struct stored_topic *a = left, *b = right;

	return strcmp(a->name, b->name) ?: strcmp(a->directory, b->directory);
}

static void find_clashes(struct catalog *catalog)
{
	bool *minor_taken = must(calloc(WEIR_MINOR_MAX + 1, sizeof(*minor_taken)));
	const char *last_name = "";

	for (size_t i = 0; i < catalog->count; i++) {
		struct stored_topic *topic = &catalog->topics[i];
		uint32_t minor;

		if (topic->state != TOPIC_SOUND)
			continue;
		minor = weir_le32(topic->disk->minor);
		if (!strcmp(topic->name, last_name)) {
			set_state(topic, TOPIC_CLASHING, "is a second topic named %s", last_name);
			make_up_name(topic);
		} else if (minor_taken[minor]) {
			set_state(topic, TOPIC_CLASHING, "is a second topic with minor %u", minor);
		} else {
			minor_taken[minor] = true;
		}
		last_name = topic->disk->name;
	}
	free(minor_taken);
}

bool is_topic_directory(const char *name, uint64_t *id)
{
	__u64 parsed;
	const char *rest = weir_id_parse(name, &parsed);

	*id = parsed;
	return rest && !*rest;
}

static int load_topics(struct catalog *catalog)
{
	struct listing listing;
	int error = list_directory(catalog->dir, &listing);

	catalog->topics = must(calloc(listing.count + 1, sizeof(*catalog->topics)));
	for (int i = 0; i < listing.count; i++) {
		struct stored_topic *topic = &catalog->topics[catalog->count];

		if (!is_topic_directory(listing.entries[i]->d_name, &topic->id))
			continue;
		snprintf(topic->directory, sizeof(topic->directory), "%016" PRIx64, topic->id);
		load_topic(topic, catalog->dir);
		catalog->count++;
	}
	listing_free(&listing);
	qsort(catalog->topics, catalog->count, sizeof(*catalog->topics), by_name);
	find_clashes(catalog);
	return error;
}

/* The lock also keeps the module from attaching the store while it is read. */
static void share_lock(struct catalog *catalog)
{
	uint64_t size;

	catalog->lock = open_regular(catalog->dir, "lock", &size);
	if (catalog->lock >= 0 && flock(catalog->lock, LOCK_SH | LOCK_NB) && errno == EWOULDBLOCK)
		note("%s is attached, so what changes meanwhile may look damaged; %s",
		     catalog->path, "'sudo weir stop' detaches it");
}

static int load_store(struct catalog *catalog)
{
	const int *errors = catalog->meta.copy_errors;
	struct weir_span payload, body;
	int error;

	load_meta_file(&catalog->meta, catalog->dir, "store", WEIR_META_STORE);
	error = catalog->meta.error;
	if (error == -EPROTONOSUPPORT || error == -EACCES)
		return fail("%s %s", catalog->path, file_trouble(error));
	payload = catalog->meta.payload;
	if (weir_section_next(&payload, WEIR_SECTION_STORE, &body))
		catalog->disk = weir_take(&body, sizeof(*catalog->disk));
	if (catalog->disk && weir_le32(catalog->disk->next_minor) > WEIR_MINOR_MAX + 1)
		catalog->disk = NULL;

	error = load_topics(catalog);
	if (error)
		return fail("%s %s", catalog->path, file_trouble(error));
	if (!catalog->count && errors[0] == -ENOENT && errors[1] == -ENOENT)
		return fail("%s is not a store: it has no store.0, no store.1 and no topic",
			    catalog->path);
	return EXIT_SUCCESS;
}

int catalog_open(struct catalog *catalog, const char *path, struct findings *findings)
{
	int status;

	*catalog = (struct catalog){ .path = path, .findings = findings };
	catalog->dir = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (catalog->dir < 0)
		return fail("cannot open the store %s: %s%s", path, strerror(errno),
			    errno == EACCES ? "" :
					      "; name its directory first, such as /var/lib/weir");
	share_lock(catalog);
	commits_load(&catalog->commits, catalog->dir);
	status = load_store(catalog);
	if (status)
		catalog_close(catalog);
	return status;
}

void catalog_close(struct catalog *catalog)
{
	for (size_t i = 0; i < catalog->count; i++) {
		blob_free(&catalog->topics[i].meta.file);
		free(catalog->topics[i].partitions);
	}
	free(catalog->topics);
	blob_free(&catalog->commits.places);
	blob_free(&catalog->meta.file);
	if (catalog->lock >= 0)
		close(catalog->lock);
	close(catalog->dir);
}

static void check_quotas(const struct catalog *catalog, struct finding what)
{
	struct weir_span payload = catalog->meta.payload, body;

	while (weir_section_next(&payload, WEIR_SECTION_QUOTA, &body))
		if (!weir_quota_parse(body))
			found(catalog->findings, what,
			      "have a quota that makes no sense, which an attach removes");
}

void catalog_check(const struct catalog *catalog)
{
	const struct finding what = { FOUND_DAMAGE, .file = "store.*" };

	check_meta_file(catalog->findings, &catalog->meta, "store", what);
	if (!catalog->meta.error && !catalog->disk)
		found(catalog->findings, what, "make no sense");
	if (catalog->disk)
		check_quotas(catalog, what);
}

void catalog_check_topic(const struct catalog *catalog, const struct stored_topic *topic)
{
	struct finding what = in_topic(FOUND_DAMAGE, topic, NULL);

	if (topic->state == TOPIC_UNSUPPORTED)
		what.kind = FOUND_UNSUPPORTED;
	else if (topic->state == TOPIC_LEFTOVER)
		what.kind = FOUND_NOTE;
	else if (topic->state == TOPIC_SOUND && !topic->clean && !topic->has_segments &&
		 generation_of(&topic->meta.file) == 1)
		/* The power failed between writing the two copies of a new topic's settings. */
		check_meta_file(catalog->findings, &topic->meta, "topic",
				in_topic(FOUND_TORN, topic, NULL));
	else
		check_meta_file(catalog->findings, &topic->meta, "topic", what);

	if (topic->state != TOPIC_SOUND)
		found(catalog->findings, what, "%s", topic->problem);
	else if (!topic->clean)
		found(catalog->findings, in_topic(FOUND_NOTE, topic, NULL),
		      "was not stopped cleanly");
}
