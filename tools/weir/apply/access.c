// SPDX-License-Identifier: GPL-2.0
/*
 * apply runs at each boot, and must not undo a chmod that shut somebody out. So it keeps a copy
 * of each section's Owner=, Mode= and Allow= beside the topic, and widens access only when the
 * section differs from that copy.
 */
#include <fcntl.h>

#include <weir/settings.h>

#include "../../common/report.h"
#include "access.h"

#define COPY_NAME "applied.json"

static struct words subject(const struct weir_grant *grant)
{
	return format_words("%s:%u", grant->is_group ? "group" : "user", grant->id);
}

static json_t *access_json(const struct weir_settings *settings)
{
	json_t *allow = must(json_object());

	for (uint32_t i = 0; i < settings->grant_count; i++)
		json_put(allow, subject(&settings->grants[i]).text,
			 json_string(access_name(settings->grants[i].access)));
	return must(json_pack("{sIsIsIso}", "uid", (json_int_t)settings->uid, "gid",
			      (json_int_t)settings->gid, "mode", (json_int_t)settings->mode,
			      "allow", allow));
}

static int open_directory(const char *store, uint64_t id)
{
	char *path = format_text("%s/%016" PRIx64, store, id);
	int directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	int error = errno;

	free(path);
	return directory < 0 ? -error : directory;
}

/* NULL with *@error set if there is no copy, or it cannot be read. */
static json_t *read_copy(int directory, int *error)
{
	int fd = openat(directory, COPY_NAME, O_RDONLY | O_CLOEXEC);
	json_t *copy;

	*error = errno;
	if (fd < 0)
		return NULL;
	copy = json_loadfd(fd, 0, NULL);
	close(fd);
	*error = copy ? 0 : EBADMSG;
	return copy;
}

static int write_copy(int directory, const json_t *copy)
{
	struct words name = format_words(COPY_NAME ".%d", getpid());
	int fd = openat(directory, name.text, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	int error = 0;

	if (fd < 0)
		return errno;
	if (json_dumpfd(copy, fd, JSON_COMPACT) || fsync(fd) ||
	    renameat(directory, name.text, directory, COPY_NAME) || fsync(directory)) {
		error = errno;
		unlinkat(directory, name.text, 0);
	}
	close(fd);
	return error;
}

int access_remember(const struct weir_settings *settings, uint64_t id, const char *store)
{
	int directory = open_directory(store, id), error;
	json_t *old, *copy;

	if (directory < 0)
		return -directory;
	old = read_copy(directory, &error);
	copy = access_json(settings);
	error = json_equal(old, copy) ? 0 : write_copy(directory, copy);
	json_decref(copy);
	json_decref(old);
	close(directory);
	return error;
}

/* Whether the section's access differs from the saved copy, which is left in *@copy, or NULL. */
static bool has_changed(const struct weir_settings *settings, const struct topic *topic,
			const char *store, json_t **copy)
{
	int directory = open_directory(store, topic->status.id), error;
	json_t *now;
	bool changed;

	*copy = NULL;
	/* A user's dry run cannot look, and shows the most that root's run would do. */
	if (directory < 0)
		return directory == -EACCES;
	*copy = read_copy(directory, &error);
	close(directory);
	if (!*copy)
		return error == ENOENT;
	now = access_json(settings);
	changed = !json_equal(now, *copy);
	json_decref(now);
	return changed;
}

static uint32_t access_in(const struct weir_grant *grants, uint32_t count,
			  const struct weir_grant *grant)
{
	for (uint32_t i = 0; i < count; i++)
		if (grants[i].id == grant->id && !grants[i].is_group == !grant->is_group)
			return grants[i].access;
	return 0;
}

static bool add_grant(struct desired *desired, struct weir_grant grant, uint32_t access)
{
	if (desired->settings.grant_count == WEIR_GRANTS_MAX)
		return false;
	grant.access = access;
	desired->grants[desired->settings.grant_count++] = grant;
	return true;
}

/* Keep of @wanted only what gives nobody more than @topic does now. */
static void only_narrow(struct desired *wanted, const struct topic *topic)
{
	struct weir_settings *settings = &wanted->settings;
	uint32_t count = settings->grant_count;

	/* Root has every right, whoever owns the node. */
	if (settings->uid)
		settings->uid = topic->settings.uid;
	settings->gid = topic->settings.gid;
	settings->mode &= topic->settings.mode;
	settings->grant_count = 0;
	for (uint32_t i = 0; i < count; i++) {
		struct weir_grant grant = wanted->grants[i];
		uint32_t now = access_in(topic->grants, topic->settings.grant_count, &grant);

		if (now || grant.access == WEIR_ACCESS_NONE)
			add_grant(wanted, grant, (grant.access & now) ?: WEIR_ACCESS_NONE);
	}
}

bool access_limit(struct desired *wanted, const struct topic *topic, const char *store)
{
	const struct weir_settings *settings = &wanted->settings;
	bool fits = true;
	json_t *copy;

	if (!has_changed(settings, topic, store, &copy))
		only_narrow(wanted, topic);
	for (uint32_t i = 0; i < topic->settings.grant_count; i++) {
		const struct weir_grant *grant = &topic->grants[i];
		uint32_t remnant = weir_access_remnant(grant->access,
						       topic->settings.mode & settings->mode);
		const char *was = json_string_value(
			json_object_get(json_object_get(copy, "allow"), subject(grant).text));

		/*
		 * Keep a denial, unless the saved copy shows that it was just removed from the
		 * file.
		 */
		if (remnant && !access_in(wanted->grants, settings->grant_count, grant) &&
		    (!was || strcmp(was, access_name(grant->access)) != 0))
			fits &= add_grant(wanted, *grant, remnant);
	}
	json_decref(copy);
	return fits;
}

bool access_name_removals(struct desired *wanted, const struct topic *topic)
{
	bool fits = true;

	for (uint32_t i = 0; i < topic->settings.grant_count; i++) {
		const struct weir_grant *grant = &topic->grants[i];

		if (weir_access_remnant(grant->access,
					topic->settings.mode & wanted->settings.mode) &&
		    !access_in(wanted->grants, wanted->settings.grant_count, grant))
			fits &= add_grant(wanted, *grant, WEIR_ACCESS_UNSET);
	}
	return fits;
}
