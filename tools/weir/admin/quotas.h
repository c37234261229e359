/* SPDX-License-Identifier: GPL-2.0 */
/* Quotas as netlink reports them, kept beyond the callback. */
#ifndef WEIR_ADMIN_QUOTAS_H
#define WEIR_ADMIN_QUOTAS_H

#include "../../common/util.h"
#include "../cli/json.h"

/* By uid. */
struct quotas {
	struct weir_quota_status *all;
	size_t count;
};

/* Those that the caller may see. Returns a negative errno; either way, quotas_free() follows. */
int quotas_take(struct quotas *quotas, struct weir_admin *admin);
void quotas_free(struct quotas *quotas);
/* NULL if there is none. */
const struct weir_quota_status *quota_find(const struct quotas *quotas, uint32_t uid);
/* Do its topics take more than it allows? */
bool quota_is_exceeded(const struct weir_quota_status *quota);
json_t *quota_json(const struct weir_quota_status *quota);

#endif /* WEIR_ADMIN_QUOTAS_H */
