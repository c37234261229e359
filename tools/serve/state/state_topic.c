// SPDX-License-Identifier: MIT
/*
 * Finding and making a user's state topic.
 *
 * Any user with a quota may be able to take any name. So a state topic is known by its owner and
 * its creator, which only root can forge, and a name that is taken only makes us choose another.
 * If a user has several, the oldest counts, so two gateways always agree.
 */
#include <sys/random.h>

#include "state.h"
#include "state_name.h"
#include "state_topic.h"

#define BUDGET (32 << 20)

struct search {
	uid_t uid;
	struct state_topic *topic;
	uint32_t minor; /* of the oldest so far */
	int result;
};

bool state_is_topic_name(struct bytes name)
{
	return name.data && memmem(name.data, name.length, STATE_MARK, strlen(STATE_MARK));
}

static bool is_named_for(const char *name, uid_t uid)
{
	uint32_t named = 0;

	return state_topic_user(name, &named) && named == uid;
}

static int consider(const struct weir_topic_status *status, void *context)
{
	struct search *search = context;

	if (!is_named_for(status->name, search->uid) ||
	    !state_topic_belongs_to(search->uid, status->settings, status->creator) ||
	    status->minor >= search->minor)
		return 0;
	snprintf(search->topic->name, sizeof(search->topic->name), "%s", status->name);
	search->topic->id = status->id;
	search->topic->budget = status->settings->budget;
	search->minor = status->minor;
	search->result = state_topic_is_as_made(status->settings) ? 0 : -EPERM;
	return 0;
}

static PRINTF_LIKE(3) int refuse(struct state_topic *topic, int error, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(topic->fault, sizeof(topic->fault), format, arguments);
	va_end(arguments);
	return error;
}

/* A topic that could not be loaded has no owner to go by, but may well be the real one. */
static int consider_broken(const struct weir_broken_status *status, void *context)
{
	struct search *search = context;

	if (is_named_for(status->name, search->uid))
		search->result = refuse(search->topic, -EIO, "'%s' is broken; see 'weir doctor'",
					status->name);
	return 0;
}

static int take_epoch(const struct weir_partition_status *status, void *context)
{
	struct state_topic *topic = context;

	if (!status->index && status->epoch_count)
		topic->epoch_start = status->epochs[status->epoch_count - 1].start;
	return 0;
}

static int find(struct weir_admin *admin, uid_t uid, struct state_topic *topic)
{
	struct search search = { uid, topic, UINT32_MAX, -ENOENT };
	const struct weir_store_status *store;
	int error = weir_admin_topics(admin, NULL, consider, &search);

	if (!error && search.result == -ENOENT) {
		error = weir_admin_store(admin, &store);
		if (!error && !store->id)
			error = -ENOMEDIUM;
		error = error ?: weir_admin_broken(admin, consider_broken, &search);
	}
	if (!error && !search.result)
		error = weir_admin_partitions(admin, topic->name, take_epoch, topic);
	if (error == -ENOMEDIUM || error == -ENOPKG)
		return refuse(topic, -ESHUTDOWN, "%s", state_strerror(-ESHUTDOWN));
	if (error)
		return refuse(topic, error, "%s", weir_admin_error(admin));
	if (search.result == -EPERM)
		return refuse(topic, -EPERM, "'%s' must be %s; see 'weir describe'", topic->name,
			      "compacted, on disk, of mode 0600, with no --allow and no --retain");
	return search.result;
}

/* Root gets every user's quota, and needs none. */
static int take_prefix(const struct weir_quota_status *quota, void *prefix)
{
	if (geteuid())
		snprintf(prefix, WEIR_NAME_MAX + 1, "%s", quota->prefix);
	return 0;
}

static int create(struct weir_admin *admin, uid_t uid, char name[WEIR_NAME_MAX + 64])
{
	const struct weir_settings settings = WEIR_INIT(
		weir_settings,
		.set = WEIR_SET_BUDGET | WEIR_SET_MAX_RECORD | WEIR_SET_UID | WEIR_SET_MODE |
		       WEIR_SET_TOMBSTONES,
		.flags = WEIR_TOPIC_COMPACT, .budget = BUDGET, .max_record = STATE_ENTRY_MAX + 64,
		.uid = uid, .mode = 0600,
		/* Tombstones take room, and the only readers are gateways, which keep up. */
		.tombstone_ms = 60 * 1000);
	int error = weir_admin_quotas(admin, take_prefix, name);
	char *end = name + strlen(name);
	uint64_t random;

	end += sprintf(end, STATE_MARK "%u", uid);
	error = error ?: weir_admin_create(admin, name, &settings);
	if (error != -EEXIST || find(admin, uid, &(struct state_topic){}) != -ENOENT)
		return error;
	if (getrandom(&random, sizeof(random), 0) < 0)
		return -errno;
	sprintf(end, ".%016" PRIx64, random);
	return weir_admin_create(admin, name, &settings);
}

static int make(struct weir_admin *admin, uid_t uid, struct state_topic *topic)
{
	char name[WEIR_NAME_MAX + 64] = "";
	int made = create(admin, uid, name), error;

	if (made == -EPERM || made == -EDQUOT)
		made = refuse(topic, -EDQUOT, "it needs %d MiB of a quota: %s", BUDGET >> 20,
			      weir_admin_error(admin));
	else if (made)
		refuse(topic, made, "cannot create '%s': %s", name, weir_admin_error(admin));
	/* Another gateway may have made one meanwhile. */
	error = find(admin, uid, topic);
	if (!made && !error && strcmp(name, topic->name))
		weir_admin_delete(admin, name);
	return error == -ENOENT && made ? made : error;
}

static int open_admin(struct weir_admin **admin, struct state_topic *topic)
{
	int error = weir_admin_open(admin);

	*topic = (struct state_topic){};
	return error ? refuse(topic, error == -ENOPKG ? -ESHUTDOWN : error, "%s",
			      weir_strerror(error)) :
		       0;
}

int state_topic_find(uid_t uid, struct state_topic *topic)
{
	struct weir_admin *admin;
	int error = open_admin(&admin, topic) ?: find(admin, uid, topic);

	weir_admin_close(admin);
	return error;
}

int state_topic_make(uid_t uid, struct state_topic *topic)
{
	struct weir_admin *admin;
	int error = open_admin(&admin, topic) ?: find(admin, uid, topic);

	if (error == -ENOENT)
		error = make(admin, uid, topic);
	weir_admin_close(admin);
	return error;
}

void state_prepare(uid_t uid)
{
	struct state_topic topic;

	if (state_topic_make(uid, &topic))
		note("cannot prepare the state topic of uid %u: %s", uid, topic.fault);
}

int state_topic_open(const char *name, uint64_t id, struct weir_producer **producer)
{
	int error = weir_producer_open(producer, name,
				       &WEIR_INIT(weir_producer_options, .staging_bytes = 4096,
						  .flags = WEIR_PRODUCER_STAGED));

	return error ?: weir_producer_topic(*producer, 0)->id == id ? 0 : -ENODEV;
}
