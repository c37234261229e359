// SPDX-License-Identifier: MIT
/*
 * The topics that this worker's user may read or write, cached by name.
 *
 * Only root gets netlink's events, but anyone can watch the nodes' directory. A topic is read from
 * the kernel when it is first asked for, and again at each event for its node.
 */
#include <dirent.h>
#include <endian.h>
#include <fcntl.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "../base/log.h"
#include "../base/loop.h"
#include "../base/map.h"
#include "../state/state.h"
#include "cache.h"
#include "settings.h"

#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-"
#define OFFSETS_TOPIC "__consumer_offsets"

static struct map by_name, by_id;
static int inotify = -1;

struct weir_admin *topic_admin(void)
{
	static struct weir_admin *admin;

	if (!admin)
		weir_admin_open(&admin);
	return admin;
}

bool store_is_running(struct weir_admin *admin)
{
	const struct weir_store_status *store;

	return !weir_admin_store(admin, &store) && store->attached && store->id;
}

struct topic *topic_get(struct topic *topic)
{
	cached(topic)->references++;
	return topic;
}

void topic_put(struct topic *topic)
{
	struct cached_topic *entry = cached(topic);

	if (!entry || --entry->references)
		return;
	for (uint32_t i = 0; i < entry->epoch_partitions; i++)
		free(entry->epochs[i].items);
	free(entry->epochs);
	free((char *)entry->settings.annotation);
	free(entry);
}

void topic_watch(struct topic *topic, struct topic_watch *watch)
{
	watch->topic = topic;
	LIST_INSERT_HEAD(&cached(topic)->watches, watch, link);
}

void topic_unwatch(struct topic_watch *watch)
{
	if (!watch->topic)
		return;
	LIST_REMOVE(watch, link);
	watch->topic = NULL;
}

static struct bytes id_key(const uint64_t *id)
{
	return (struct bytes){ (const char *)id, sizeof(*id) };
}

static void evict(struct cached_topic *entry)
{
	struct topic *topic = &entry->topic;
	struct topic_watch *watch;

	map_remove(&by_name, bytes_of(topic->name));
	map_remove(&by_id, id_key(&topic->id));
	topic->gone = true;
	while ((watch = LIST_FIRST(&entry->watches))) {
		topic_unwatch(watch);
		watch->on_gone(watch, topic);
	}
	topic_put(topic);
}

/* A callback may unwatch any watch, so each is back on the topic's list before its own runs. */
static void announce_change(struct cached_topic *entry)
{
	LIST_HEAD(, topic_watch) waiting = LIST_HEAD_INITIALIZER(waiting);
	struct topic_watch *watch;

	while ((watch = LIST_FIRST(&entry->watches))) {
		LIST_REMOVE(watch, link);
		LIST_INSERT_HEAD(&waiting, watch, link);
	}
	while ((watch = LIST_FIRST(&waiting))) {
		LIST_REMOVE(watch, link);
		LIST_INSERT_HEAD(&entry->watches, watch, link);
		if (watch->on_change)
			watch->on_change(watch, &entry->topic);
	}
}

static void take_configs(struct cached_topic *entry)
{
	struct topic *topic = &entry->topic;
	struct configs configs;

	configs_in_force(&configs, &entry->settings);
	topic->max_message_bytes = batch_limit(&configs, &entry->settings);
	topic->keeps_codec = !strcmp(configs_text(&configs, CONFIG_COMPRESSION_TYPE), "producer");
	topic->log_append_time = !strcmp(configs_text(&configs, CONFIG_TIMESTAMP_TYPE),
					 "LogAppendTime");
	topic->timestamp_before_max_ms = configs_number(&configs, CONFIG_TIMESTAMP_BEFORE_MAX_MS);
	topic->timestamp_after_max_ms = configs_number(&configs, CONFIG_TIMESTAMP_AFTER_MAX_MS);
	topic->always_sync = configs_number(&configs, CONFIG_FLUSH_MESSAGES) < INT64_MAX ||
			     !configs_number(&configs, CONFIG_FLUSH_MS);
	entry->may_grow = configs.chosen_size && topic_is_own(topic);
	entry->byte_limit = byte_limit_of(&configs);
}

static int take_settings(const struct weir_topic_status *status, void *context)
{
	const struct weir_settings *settings = status->settings;
	struct cached_topic *entry = context;
	struct topic *topic = &entry->topic;

	if (entry->settings.size && status->id != topic->id)
		return -ENOENT;
	free((char *)entry->settings.annotation);
	entry->settings = *settings;
	entry->settings.annotation = must(strdup(settings->annotation));
	entry->settings.holds = NULL;
	entry->settings.followers = NULL;
	entry->settings.grants = NULL;
	entry->creator = status->creator;
	topic->id = status->id;
	topic->partitions = settings->partitions;
	topic->flags = settings->flags;
	topic->transaction_ms = settings->transaction_ms;
	topic->followers = settings->follower_count;
	take_configs(entry);
	return 0;
}

static int take_epochs(const struct weir_partition_status *status, void *context)
{
	struct cached_topic *entry = context;
	size_t size = status->epoch_count * sizeof(*status->epochs);

	if (status->index == entry->epoch_partitions && status->index < entry->topic.partitions)
		entry->epochs[entry->epoch_partitions++] = (struct topic_epochs){
			memcpy(must(malloc(size + 1)), status->epochs, size), status->epoch_count
		};
	return 0;
}

static int read_epochs(struct weir_admin *admin, struct cached_topic *entry)
{
	const struct topic *topic = &entry->topic;

	if (!(topic->access & TOPIC_READ) || entry->epoch_partitions == topic->partitions)
		return 0;
	entry->epochs =
		must(reallocarray(entry->epochs, topic->partitions, sizeof(*entry->epochs)));
	return weir_admin_partitions(admin, topic->name, take_epochs, entry);
}

static int read_node(struct cached_topic *entry)
{
	char path[sizeof(NODE_DIRECTORY "/") + WEIR_NAME_MAX];
	unsigned int rights = 0;
	struct stat node;

	snprintf(path, sizeof(path), NODE_DIRECTORY "/%s", entry->topic.name);
	if (stat(path, &node))
		return -errno;
	if (!faccessat(AT_FDCWD, path, R_OK, AT_EACCESS))
		rights |= TOPIC_READ;
	if (!faccessat(AT_FDCWD, path, W_OK, AT_EACCESS))
		rights |= TOPIC_WRITE;
	if (!rights)
		return errno == ENOENT ? -ENOENT : -EACCES;
	if (entry->settings.size && (node.st_ino != entry->inode || rights != entry->topic.access))
		return -ESTALE;
	entry->inode = node.st_ino;
	entry->topic.access = rights;
	return 0;
}

static int watch_nodes(void);

/* Fill in a new @entry, or update one. An error means that it no longer stands for a topic. */
static int read_topic(struct cached_topic *entry)
{
	/* The watch comes first, so that no change after the reading goes unnoticed. */
	int error = watch_nodes() ?: read_node(entry);
	struct weir_admin *admin = error ? NULL : topic_admin();

	if (!admin)
		return error ?: -ENOPKG;
	return weir_admin_settings(admin, entry->topic.name, take_settings, entry) ?:
		       read_epochs(admin, entry);
}

static void refresh(struct cached_topic *entry)
{
	if (!entry)
		return;
	if (read_topic(entry))
		evict(entry);
	else
		announce_change(entry);
}

static bool has_ended_handle(const struct cached_topic *entry)
{
	struct topic_watch *watch;

	LIST_FOREACH(watch, &entry->watches, link) {
		int handle = watch->get_handle(watch);

		if (handle >= 0 && ioctl(handle, WEIR_IOC_INFO, &(struct weir_topic_info){}))
			return true;
	}
	return false;
}

/*
 * Only a handle can tell of a stop whose event was lost. A topic whose handles work must stay,
 * since any user can cause an overflow, and closing them would end a group's hold on it.
 */
static void recover_from_lost_events(struct cached_topic *entry)
{
	if (LIST_EMPTY(&entry->watches) || has_ended_handle(entry))
		evict(entry);
	else
		refresh(entry);
}

static void take_event(const struct inotify_event *event)
{
	struct cached_topic *entry = event->len ? map_get(&by_name, bytes_of(event->name)) : NULL;

	/* A node that is open outlives a stop, which the module then tells of like this. */
	if (entry && (event->mask & IN_MODIFY)) {
		evict(entry);
	} else if (event->len) {
		refresh(entry);
	} else if (event->mask & (IN_Q_OVERFLOW | IN_IGNORED)) {
		map_for_each(each, &by_name)
			recover_from_lost_events(each->value);
	}
}

/* False once nothing is left. */
static bool take_events(void)
{
	char events[4096] __attribute__((aligned(__alignof__(struct inotify_event))));
	ssize_t length = inotify < 0 ? 0 : read(inotify, events, sizeof(events));

	for (ssize_t at = 0; at < length;) {
		const struct inotify_event *event = (void *)(events + at);

		take_event(event);
		at += (ssize_t)(sizeof(*event) + event->len);
	}
	return length > 0;
}

void topics_sync(void)
{
	/* Another user can make events without end, which must not keep the loop here. */
	for (int reads = 0; reads < 16 && take_events(); reads++)
		;
}

static void on_events(int fd, short what, void *context)
{
	take_events();
}

/* The directory goes with its last topic, and the watch with it. Adding it twice does nothing. */
static int watch_nodes(void)
{
	const uint32_t changes = IN_ATTRIB | IN_CREATE | IN_DELETE | IN_MODIFY | IN_MOVE;

	if (inotify < 0) {
		inotify = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
		if (inotify < 0)
			return -errno;
		event_add(must(event_new(event_loop, inotify, EV_READ | EV_PERSIST, on_events,
					 NULL)),
			  NULL);
	}
	return inotify_add_watch(inotify, NODE_DIRECTORY, changes) < 0 ? -errno : 0;
}

int topic_check_name(struct bytes name, struct refusal *why)
{
	bool valid = name.length && name.length <= WEIR_NAME_MAX && !bytes_are(name, ".") &&
		     !bytes_are(name, "..");

	for (size_t i = 0; valid && i < name.length; i++)
		valid = name.data[i] && strchr(NAME_CHARACTERS, name.data[i]);
	if (valid)
		return 0;
	return refuse(why, KAFKA_INVALID_TOPIC_EXCEPTION,
		      "A topic's name is 1 to 249 of A-Z a-z 0-9 . _ -, and not . or ..");
}

static int load(struct bytes name, struct cached_topic **loaded)
{
	struct cached_topic *entry;
	struct refusal ignored;
	int error;

	if (topic_check_name(name, &ignored))
		return KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
	entry = must(calloc(1, sizeof(*entry)));
	memcpy(entry->topic.name, name.data, name.length);
	entry->topic.internal = state_is_topic_name(name);
	entry->references = 1;
	error = read_topic(entry);
	if (!error) {
		map_put(&by_name, name, entry);
		map_put(&by_id, id_key(&entry->topic.id), entry);
		*loaded = entry;
		return 0;
	}
	topic_put(&entry->topic);
	if (error == -ENOENT)
		return KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
	if (error == -EACCES)
		return KAFKA_TOPIC_AUTHORIZATION_FAILED;
	note_limited("cannot watch and look up topic '%.*s': %s", BYTES_ARGS(name),
		     error == -ENOPKG ? weir_strerror(error) : strerror(-error));
	return KAFKA_STORAGE_ERROR;
}

const char *topic_shown_name(const char *name)
{
	return state_own_name() && !strcmp(name, state_own_name()) ? OFFSETS_TOPIC : name;
}

int topic_find(struct bytes name, enum topic_access access, struct topic **topic)
{
	struct cached_topic *entry;
	int error;

	if (bytes_are(name, OFFSETS_TOPIC) && state_own_name())
		name = bytes_of(state_own_name());
	entry = map_get(&by_name, name);
	error = entry ? 0 : load(name, &entry);
	if (error)
		return error;
	if (access & ~entry->topic.access)
		return KAFKA_TOPIC_AUTHORIZATION_FAILED;
	if ((access & TOPIC_WRITE) && entry->topic.internal)
		return KAFKA_INVALID_TOPIC_EXCEPTION;
	*topic = &entry->topic;
	return 0;
}

int topic_find_partition(struct bytes name, int32_t partition, enum topic_access access,
			 struct topic **topic)
{
	int error = topic_find(name, access, topic);

	if (!error && (uint32_t)partition >= (*topic)->partitions)
		return KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
	return error;
}

bool topic_is_out_of_reach(int error)
{
	static int64_t asked_at = -1;
	static bool is_running;

	if (error != KAFKA_UNKNOWN_TOPIC_OR_PARTITION)
		return error == KAFKA_STORAGE_ERROR;
	/* One request can name 200,000 unknown topics, so ask at most once a millisecond. */
	if (asked_at != loop_now()) {
		is_running = topic_admin() && store_is_running(topic_admin());
		asked_at = loop_now();
	}
	return !is_running;
}

int16_t topic_error_for_coordinator(int error)
{
	return topic_is_out_of_reach(error) ? KAFKA_COORDINATOR_NOT_AVAILABLE : (int16_t)error;
}

int topic_check_reach(int error, struct refusal *why)
{
	if (!topic_is_out_of_reach(error))
		return 0;
	return refuse(why, KAFKA_STORAGE_ERROR, "The topic cannot be looked up; see %s",
		      error == KAFKA_STORAGE_ERROR ? "the gateway's log" : "'weir start'");
}

bool topic_is_own(const struct topic *topic)
{
	return !topic->internal && (!geteuid() || geteuid() == cached(topic)->creator);
}

int topic_find_own(struct bytes name, struct topic **topic, struct refusal *why)
{
	int error = topic_find(name, TOPIC_DESCRIBE, topic);

	if (topic_check_reach(error, why))
		return why->code;
	if (error == KAFKA_UNKNOWN_TOPIC_OR_PARTITION)
		return refuse(why, error, "There is no topic '%.*s'", BYTES_ARGS(name));
	if (!error && (*topic)->internal)
		return refuse(why, KAFKA_TOPIC_AUTHORIZATION_FAILED,
			      "The topic holds the gateway's state, and clients cannot change it");
	if (error || !topic_is_own(*topic))
		return refuse(why, KAFKA_TOPIC_AUTHORIZATION_FAILED,
			      "Only root, and a user who created it under a 'weir quota', %s",
			      "may change a topic");
	return 0;
}

struct topic_names topics_list(struct arena *arena)
{
	struct topic_names names = {};
	struct dirent **files = NULL;
	int count = scandir(NODE_DIRECTORY, &files, NULL, NULL);

	RESERVE_ITEMS(arena, names, count < 0 ? 0 : count);
	for (int i = 0; i < count; i++) {
		const char *name = files[i]->d_name;

		/* A native topic of that name is hidden, or two would have it. */
		if (files[i]->d_type == DT_CHR &&
		    !(state_own_name() && !strcmp(name, OFFSETS_TOPIC)))
			names.items[names.count++] = arena_copy(arena,
								bytes_of(topic_shown_name(name)));
		free(files[i]);
	}
	free(files);
	return names;
}

/* Kafka shows these in base 64, where the first three bytes spell "weir". */
struct uuid uuid_of(uint64_t id)
{
	struct uuid uuid = { { 0xc1, 0xe8, 0xab } };

	id = htobe64(id);
	memcpy(uuid.bytes + 8, &id, sizeof(id));
	return uuid;
}

bool uuid_is_null(struct uuid uuid)
{
	return !memcmp(&uuid, &(struct uuid){}, sizeof(uuid));
}

struct topic *topic_by_uuid(struct uuid uuid)
{
	struct uuid ours = uuid_of(0);
	uint64_t id;

	memcpy(&id, uuid.bytes + 8, sizeof(id));
	id = be64toh(id);
	return memcmp(&uuid, &ours, 8) ? NULL : map_get(&by_id, id_key(&id));
}

const struct topic_epochs *topic_epochs(const struct topic *topic, uint32_t partition)
{
	static const struct topic_epochs none;
	const struct cached_topic *entry = cached(topic);

	return partition < entry->epoch_partitions ? &entry->epochs[partition] : &none;
}

int32_t topic_leader_epoch(const struct topic *topic, uint32_t partition)
{
	const struct topic_epochs *epochs = topic_epochs(topic, partition);

	return epochs->count ? (int32_t)epochs->items[epochs->count - 1].epoch : -1;
}

int topic_check_epoch(const struct topic *topic, uint32_t partition, int32_t epoch)
{
	int32_t current = topic_leader_epoch(topic, partition);

	if (epoch == -1 || current == -1 || epoch == current)
		return 0;
	return epoch < current ? KAFKA_FENCED_LEADER_EPOCH : KAFKA_UNKNOWN_LEADER_EPOCH;
}

struct found_quota {
	struct weir_quota_status status;
	char prefix[WEIR_NAME_MAX + 1];
};

static int take_quota(const struct weir_quota_status *status, void *context)
{
	struct found_quota *found = context;

	if (status->uid != found->status.uid)
		return 0;
	snprintf(found->prefix, sizeof(found->prefix), "%s", status->prefix);
	found->status = *status;
	found->status.prefix = found->prefix;
	return 1;
}

const struct weir_quota_status *quota_of(uint32_t uid)
{
	static struct found_quota found;
	struct weir_admin *admin = uid ? topic_admin() : NULL;

	found.status.uid = uid;
	return admin && weir_admin_quotas(admin, take_quota, &found) == 1 ? &found.status : NULL;
}
