// SPDX-License-Identifier: GPL-2.0
/* What the store's attach could not load, and the ways on from there. */
#include "../../common/broken.h"
#include "../../common/report.h"
#include "doctor.h"

static char *fix_for(const struct broken_topic *topic, const char *store)
{
	if (topic->error == EPROTONOSUPPORT)
		return format_text("install the version of weir that wrote it, or %s%s'",
				   "remove it with 'sudo weir delete ", topic->name);
	if (topic->error == EIO || topic->error == EBADMSG)
		return format_text(
			"%s; failing that, copy its records out with 'weir salvage %s', %s%s'",
			ACCEPT_LOSS_FIX, store, "and run 'sudo weir delete ", topic->name);
	return format_text("fix that (%s), then run %s; or remove it with 'sudo weir delete %s'",
			   strerror((int)topic->error), RESTART, topic->name);
}

void examine_broken(struct doctor *doctor, struct weir_admin *admin)
{
	const struct weir_store_status *store;
	struct broken_topics broken;

	if (weir_admin_store(admin, &store))
		return;
	if (store->fault)
		diagnose(doctor, LEVEL_ERROR, "journal",
			 format_text("transactions and named producers are refused: %s",
				     store->fault),
			 format_text(ACCEPT_LOSS_FIX));
	broken = broken_topics(admin);
	for (size_t i = 0; i < broken.count; i++)
		diagnose(doctor, LEVEL_ERROR, "broken-topics",
			 format_text("topic '%s' is broken, and was not loaded: %s",
				     broken.all[i].name, broken.all[i].reason),
			 fix_for(&broken.all[i], store->path));
	/* An older module only counts them. */
	if (store->broken_topics && !broken.count)
		diagnose(doctor, LEVEL_ERROR, "broken-topics",
			 format_text("broken topics, left unloaded: %u", store->broken_topics),
			 format_text("'sudo dmesg' says why"));
	free(broken.all);
}
