// SPDX-License-Identifier: GPL-2.0
/* The quotas and their use, for every command that shows them. */
#include "../../common/system.h"
#include "quotas.h"

static int add_quota(const struct weir_quota_status *status, void *context)
{
	struct quotas *quotas = context;
	struct weir_quota_status *kept = APPEND(quotas->all, quotas->count);

	*kept = *status;
	kept->prefix = must(strdup(status->prefix));
	return 0;
}

int quotas_take(struct quotas *quotas, struct weir_admin *admin)
{
	int error;

	*quotas = (struct quotas){ 0 };
	error = weir_admin_quotas(admin, add_quota, quotas);
	/* An older module has none. */
	return error == -EOPNOTSUPP ? 0 : error;
}

void quotas_free(struct quotas *quotas)
{
	for (size_t i = 0; i < quotas->count; i++)
		free((char *)quotas->all[i].prefix);
	free(quotas->all);
	*quotas = (struct quotas){ 0 };
}

const struct weir_quota_status *quota_find(const struct quotas *quotas, uint32_t uid)
{
	for (size_t i = 0; i < quotas->count; i++)
		if (quotas->all[i].uid == uid)
			return &quotas->all[i];
	return NULL;
}

bool quota_is_exceeded(const struct weir_quota_status *quota)
{
	return quota->used_budget > quota->budget || quota->used_topics > quota->topics ||
	       quota->used_partitions > quota->partitions;
}

json_t *quota_json(const struct weir_quota_status *quota)
{
	const char *user = user_name(quota->uid);
	json_t *object = must(json_object());

	json_put(object, "user", json_bytes(user, strlen(user)));
	json_put_number(object, "uid", quota->uid);
	json_put(object, "prefix", json_string(quota->prefix));
	json_put_number(object, "size", quota->budget);
	json_put_number(object, "topics", quota->topics);
	json_put_number(object, "partitions", quota->partitions);
	json_put_number(object, "creations", quota->creations);
	json_put_number(object, "used_size", quota->used_budget);
	json_put_number(object, "used_topics", quota->used_topics);
	json_put_number(object, "used_partitions", quota->used_partitions);
	json_put_number(object, "used_creations", quota->used_creations);
	return object;
}
