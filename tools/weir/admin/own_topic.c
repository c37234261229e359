// SPDX-License-Identifier: GPL-2.0
/* Such a topic is named __weir_PURPOSE.UID, after the prefix that the user's quota demands. */
#include "../../common/explain.h"
#include "../../common/sources.h"
#include "../../common/system.h"
#include "own_topic.h"

static int take_prefix(const struct weir_quota_status *quota, void *prefix)
{
	if (quota->uid == geteuid())
		snprintf(prefix, WEIR_NAME_MAX + 1, "%s", quota->prefix);
	return 0;
}

/* Another user with a quota could have taken the name, to read or forge what is kept there. */
static int check_owner(const struct weir_topic_status *status, void *context)
{
	(void)context;
	if (status->settings->uid == geteuid() &&
	    (!status->creator || status->creator == geteuid()))
		return 0;
	return -EACCES;
}

static int find_or_make(struct weir_admin *admin, const char *name, struct weir_settings *settings)
{
	int error = weir_admin_settings(admin, name, check_owner, NULL);

	if (error != -ENOENT)
		return error;
	settings->set |= WEIR_SET_UID | WEIR_SET_MODE;
	settings->uid = geteuid();
	settings->mode = 0600;
	error = weir_admin_create(admin, name, settings);
	return error == -EEXIST ? weir_admin_settings(admin, name, check_owner, NULL) : error;
}

char *find_own_topic(const char *purpose, struct weir_settings settings, const char *option)
{
	char prefix[WEIR_NAME_MAX + 1] = "", *name;
	struct weir_admin *admin;
	int error = weir_admin_open(&admin);

	if (error) {
		note("cannot look for a topic of its own: %s; name one with %s",
		     weir_strerror(error), option);
		return NULL;
	}
	weir_admin_quotas(admin, take_prefix, prefix);
	name = format_text("%s" INTERNAL_TOPIC_MARK "%s.%u", prefix, purpose, geteuid());
	error = find_or_make(admin, name, &settings);
	if (error == -EACCES)
		note("'%s' belongs to another user; have root delete it, or name a topic with %s",
		     name, option);
	else if (error == -ENOMEDIUM)
		note("the store is not attached; attach it with 'sudo weir start'");
	else if (error)
		note("cannot make its topic '%s': %s; ask for room with 'sudo weir quota %s --size 1G', %s %s",
		     name, weir_admin_error(admin), user_name(geteuid()), "or name a topic with",
		     option);
	weir_admin_close(admin);
	if (!error)
		return name;
	free(name);
	return NULL;
}
