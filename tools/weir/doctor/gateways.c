// SPDX-License-Identifier: GPL-2.0
/* What is wrong with a running "weir serve", and with its users' state topics. */
#include "../../common/system.h"
#include "../../serve/state/state_name.h"
#include "../admin/gateways.h"
#include "doctor.h"

#define DAY_SECONDS (24 * 60 * 60)
#define CERTIFICATE_WARNING_DAYS 14

static void examine_certificate(struct doctor *doctor, const struct gateway *gateway,
				const char *name)
{
	uint64_t end = gateway->status.totals.certificate_end, now = wall_time() / NS_PER_SECOND;
	/* What another user says must not decide the caller's exit status. */
	enum level grave = gateway->owner == geteuid() ? LEVEL_ERROR : LEVEL_WARNING;

	if (!end || end > now + CERTIFICATE_WARNING_DAYS * DAY_SECONDS)
		return;
	diagnose(doctor, end <= now ? grave : LEVEL_WARNING, "certificate",
		 format_text("the certificate of %s %s at %.19sZ", name,
			     end <= now ? "expired" : "expires",
			     time_words((int64_t)end * NS_PER_SECOND).text),
		 format_text("renew it, and then run 'kill -HUP %d'", gateway->pid));
}

static void examine_totals(struct doctor *doctor, const struct gateway *gateway, const char *name)
{
	const struct gateway_totals *totals = &gateway->status.totals;

	if (!gateway->user_count)
		diagnose(doctor, LEVEL_WARNING, "gateway-users",
			 format_text("%s refuses every client, since it lists no user", name),
			 format_text("add Allow=USER to its settings file, and restart it"));
	else if (totals->refused_users)
		diagnose(doctor, LEVEL_NOTE, "gateway-refusals",
			 format_text("%s has refused %" PRIu64 " connections, the last from %s",
				     name, totals->refused_users,
				     user_name(totals->last_refused_uid)),
			 format_text(
				 "if that user is to be served, list it with --allow or Allow="));
	examine_certificate(doctor, gateway, name);
}

/* The oldest counts. NULL if the user has none. */
static const struct topic *find_state_topic(const struct snapshot *snapshot, uint32_t uid)
{
	const struct topic *oldest = NULL;

	for (size_t i = 0; i < snapshot->count; i++) {
		const struct topic *topic = &snapshot->topics[i].topic;
		uint32_t named = 0;

		if (state_topic_user(topic->name, &named) && named == uid &&
		    state_topic_belongs_to(uid, &topic->settings, topic->status.creator) &&
		    (!oldest || topic->status.minor < oldest->status.minor))
			oldest = topic;
	}
	return oldest;
}

/* Only the worker knows what is live: the topic's own figure counts replaced records too. */
static void examine_state_room(struct doctor *doctor, const struct snapshot *snapshot,
			       const struct user_status *user)
{
	const struct topic *topic = find_state_topic(snapshot, user->uid);

	if (!topic || user->counters.state_bytes < state_room(topic->settings.budget) / 10 * 9)
		return;
	diagnose(doctor, LEVEL_WARNING, "state-full",
		 format_text("'%s' is nearly full, and then %s can have no more Kafka groups",
			     topic->name, user_name(user->uid)),
		 format_text("delete groups that are not needed, or run %s %s --size %s'",
			     "'sudo weir alter", topic->name,
			     size_words(2 * topic->settings.budget).text));
}

static void examine_user(struct doctor *doctor, const struct snapshot *snapshot,
			 const struct user_status *user, const char *name)
{
	const char *who = user_name(user->uid);

	if (user->worker_stopped)
		diagnose(doctor, LEVEL_WARNING, "gateway-worker",
			 format_text("in %s, the worker of %s is stopped", name, who),
			 format_text("run 'kill -CONT %" PRIu64 "', if that is its weir-serve",
				     user->worker_pid));
	else if (user->waiting && user->worker_pid)
		diagnose(doctor, LEVEL_WARNING, "gateway-worker",
			 format_text("in %s, %" PRIu64 " connections wait for the worker of %s",
				     name, user->waiting, who),
			 format_text("if that lasts, kill that weir-serve (pid %" PRIu64 "); %s",
				     user->worker_pid, "another takes its place"));
	if (user->uid && !quota_find(&snapshot->quotas, user->uid))
		diagnose(doctor, LEVEL_NOTE, "gateway-quota",
			 format_text("%s serves %s, who has no quota and so can create no topic",
				     name, who),
			 format_text("if its clients should, run 'sudo weir quota %s --size SIZE'",
				     who));
}

static void examine_gateway(struct doctor *doctor, const struct snapshot *snapshot,
			    const struct gateway *gateway)
{
	const char *owner = user_name(gateway->owner);
	char *name;

	if (!gateway->answered) {
		diagnose(doctor, LEVEL_WARNING, "gateway-silent",
			 format_text("the gateway of %s (pid %d) gives no answer that can be read",
				     owner, gateway->pid),
			 format_text("if it is stopped, continue it; if it is older, restart it"));
		return;
	}
	name = format_text("the gateway of %s on %s", owner, gateway->status.address);
	diagnose(doctor, LEVEL_OK, "gateway",
		 format_text("%s is running, as pid %d", name, gateway->pid), NULL);
	if (gateway_told_all(gateway))
		examine_totals(doctor, gateway, name);
	for (size_t i = 0; i < gateway->user_count; i++) {
		examine_user(doctor, snapshot, &gateway->users[i], name);
		examine_state_room(doctor, snapshot, &gateway->users[i]);
	}
	free(name);
}

static void examine_state_topic(struct doctor *doctor, const struct topic *topic, uint32_t uid)
{
	const struct weir_settings *settings = &topic->settings;
	const char *name = topic->name;

	if (!state_topic_belongs_to(uid, settings, topic->status.creator))
		diagnose(doctor, LEVEL_WARNING, "state-topic",
			 format_text("'%s' is named as the gateway's state for %s, %s", name,
				     user_name(uid), "but is another's, and so is not used"),
			 format_text("run 'weir describe %s', and delete it or restore its --owner",
				     name));
	else if (!state_topic_is_as_made(settings))
		diagnose(doctor, LEVEL_WARNING, "state-topic",
			 format_text("'%s' was altered, so the gateway refuses the commits of %s",
				     name, user_name(uid)),
			 format_text("make it compacted and on disk, %s",
				     "with --mode 0600, no --allow and no --retain"));
}

void examine_gateways(struct doctor *doctor, const struct snapshot *snapshot)
{
	struct gateways gateways;

	gateways_take(&gateways);
	for (size_t i = 0; i < gateways.count; i++)
		examine_gateway(doctor, snapshot, &gateways.all[i]);
	gateways_free(&gateways);

	for (size_t i = 0; i < snapshot->count; i++) {
		const struct topic *topic = &snapshot->topics[i].topic;
		uint32_t uid;

		if (state_topic_user(topic->name, &uid))
			examine_state_topic(doctor, topic, uid);
	}
}
