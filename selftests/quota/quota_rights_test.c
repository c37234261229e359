// SPDX-License-Identifier: GPL-2.0
/* Who may create and change which topics, and at whose cost. */
#include <grp.h>
#include <sched.h>

#include "quotas.h"

#define TEAM 4100

QUOTA_FIXTURE(rights)

static void check_cannot_change(const struct topic *topic)
{
	REFUSED(EPERM, "only root", ALTER(topic, .retain_ms = 1000));
	REFUSED(EPERM, "only root", TRIM(topic));
	REFUSED(EPERM, "only root", DELETE(topic));
}

TEST_F(rights, without_a_quota_the_error_names_the_command)
{
	GRANT(self->bob, .budget = MIB);
	AS_USER(self->alice) {
		REFUSED(EPERM, "weir quota", CREATE(&self->topic, .budget = MIB));
		CHECK(!quota_of(0).prefix);
	}
}

TEST_F(rights, only_root_changes_quotas_and_bad_ones_are_refused)
{
	struct weir_quota_settings settings = WEIR_INIT(weir_quota_settings,
							.set = WEIR_QUOTA_RENEW);

	REFUSED(EINVAL, "needs a size", weir_admin_set_quota(admin(), self->alice, &settings));
	REFUSED(ENOENT, "no quota", weir_admin_remove_quota(admin(), self->alice));
	GRANT(self->alice, .budget = MIB);
	REFUSED(EINVAL, "other than root", weir_admin_set_quota(admin(), 0, &settings));
	AS_USER(self->alice) {
		CHECK_EQ(-EPERM, weir_admin_set_quota(admin(), self->alice, &settings));
		CHECK_EQ(-EPERM, weir_admin_remove_quota(admin(), self->alice));
		CHECK_EQ(-EPERM, weir_admin_detach(admin()));
		CHECK_EQ(65536, quota_of(self->alice).creations);
	}
	settings.set = WEIR_QUOTA_SET_PREFIX;
	settings.prefix = "a/b";
	REFUSED(EINVAL, "prefix", weir_admin_set_quota(admin(), self->alice, &settings));
}

TEST_F(rights, the_creator_and_root_may_change_it_and_its_owner_may_not)
{
	struct weir_topic_status status;

	GRANT(self->alice, .budget = 4 * MIB);
	GRANT(self->bob, .budget = 4 * MIB);
	AS_USER(self->alice) {
		MUST(CREATE(&self->topic, .budget = MIB));
		fill(&self->topic, KIB);
	}
	status = topic_status(&self->topic);
	ASSERT_EQ(self->alice, status.creator);
	ASSERT_EQ(self->alice, status.settings->uid);
	ASSERT_EQ(self->alice, status.settings->gid);
	ASSERT_EQ(0600, status.settings->mode);

	MUST(chown(self->topic.path, self->bob, self->bob));
	MUST(CREATE(&self->other, .budget = MIB, .uid = self->alice));
	MUST(ALTER(&self->topic, .budget = 2 * MIB));
	reattach();
	AS_USER(self->bob) {
		check_cannot_change(&self->topic);
		CHECK_EQ(0, quota_of(self->bob).used_budget);
	}
	AS_USER(self->alice) {
		check_cannot_change(&self->other);
		CHECK_EQ(2 * MIB, quota_of(self->alice).used_budget);
		MUST(ALTER(&self->topic, .flush_ms = 500));
		MUST(TRIM(&self->topic));
		MUST(DELETE(&self->topic));
	}
}

TEST_F(rights, a_topic_can_be_shared_but_not_given_away)
{
	const struct weir_grant bob = { self->bob, false, WEIR_ACCESS_READ };
	pid_t pid;

	GRANT(self->alice, .budget = 4 * MIB);
	CHILD(pid) {
		MUST(setgroups(1, &(gid_t){ TEAM }));
		MUST(setgid(self->alice));
		MUST(setuid(self->alice));
		REFUSED(EPERM, "give", CREATE(&self->topic, .budget = MIB, .uid = self->bob));
		REFUSED(EPERM, "give", CREATE(&self->topic, .budget = MIB, .set = WEIR_SET_UID));
		REFUSED(EPERM, "group", CREATE(&self->topic, .budget = MIB, .gid = self->bob));
		MUST(CREATE(&self->topic, .budget = MIB, .gid = TEAM));
		CHECK_EQ(0660, topic_status(&self->topic).settings->mode);
		REFUSED(EPERM, "give", ALTER(&self->topic, .uid = self->bob));
		REFUSED(EPERM, "group", ALTER(&self->topic, .set = WEIR_SET_GID));
		CHECK_EQ(EPERM, ERRNO(chown(self->topic.path, self->bob, -1)));
		MUST(ALTER(&self->topic, .set = WEIR_SET_GRANTS, .grants = &bob, .grant_count = 1));
		REFUSED(EPERM, "stall", ALTER(&self->topic, .stall_ms = 60000));
	}
	join_child(pid);
	AS_USER(self->bob)
		topic_open(&self->topic, O_RDONLY);
}

TEST_F(rights, only_root_declares_another_users_group)
{
	const struct weir_hold both[] = { { "crew", WEIR_TOPIC_OWNER }, { "crew", self->bob } };

	GRANT(self->alice, .budget = 4 * MIB);
	AS_USER(self->alice) {
		REFUSED(EPERM, "limits",
			CREATE(&self->topic, .budget = MIB, .holds = both, .hold_count = 2));
		MUST(CREATE(&self->topic, .budget = MIB, .holds = both, .hold_count = 1));
		REFUSED(EPERM, "limits",
			ALTER(&self->topic, .followers = both, .follower_count = 2));
	}
	/* A group that names no user is the owner's, and root may have changed the owner. */
	MUST(chown(self->topic.path, self->bob, -1));
	AS_USER(self->alice)
		REFUSED(EPERM, "limits", ALTER(&self->topic, .holds = both, .hold_count = 1));
	MUST(ALTER(&self->topic, .uid = self->alice, .holds = both, .hold_count = 2));
	AS_USER(self->alice)
		MUST(ALTER(&self->topic, .retain_ms = 60000, .holds = both, .hold_count = 2));
}

TEST_F(rights, declared_groups_stay_within_the_users_own_limit)
{
	const struct weir_hold holds[] = { { "a", self->alice }, { "b", self->alice } };
	unsigned long old = module_set("user_groups", 1);
	int *results = shared_memory(2 * sizeof(int));

	GRANT(self->alice, .budget = 4 * MIB);
	AS_USER(self->alice) {
		results[0] = CREATE(&self->topic, .budget = MIB, .holds = holds, .hold_count = 2);
		results[1] = CREATE(&self->topic, .budget = MIB, .holds = holds, .hold_count = 1);
	}
	module_set("user_groups", old);
	ASSERT_EQ(-EDQUOT, results[0]);
	ASSERT_EQ(0, results[1]);
}

TEST_F(rights, a_name_needs_the_longest_prefix_that_fits)
{
	struct topic inside = self->topic, taken = self->topic;

	strcat(inside.name, ".in");
	strcat(taken.name, ".root");
	MUST(CREATE(&taken, .budget = MIB));
	GRANT(self->alice, .budget = 4 * MIB, .prefix = self->topic.name);
	GRANT(self->bob, .budget = 4 * MIB);
	AS_USER(self->bob) {
		REFUSED(EPERM, "prefix", CREATE(&inside, .budget = MIB));
		MUST(CREATE(&self->other, .budget = MIB));
	}
	topic_name(&self->other, 0);
	AS_USER(self->alice) {
		REFUSED(EPERM, self->topic.name, CREATE(&self->other, .budget = MIB));
		REFUSED(EEXIST, "exists", CREATE(&taken, .budget = MIB));
		check_cannot_change(&taken);
		MUST(CREATE(&inside, .budget = MIB));
	}
}

TEST_F(rights, a_socket_that_another_opened_lends_nothing)
{
	GRANT(self->alice, .budget = 4 * MIB);
	GRANT(self->bob, .budget = 4 * MIB);
	AS_USER(0) {
		struct nl_sock *socket;
		int family;

		MUST(seteuid(self->alice));
		socket = open_socket(&family);
		admin();
		MUST(seteuid(0));
		send_request(socket, family, WEIR_CMD_TOPIC_NEW, &self->topic);
		CHECK_EQ(EPERM, next_refusal(socket));
		MUST(seteuid(self->bob));
		REFUSED(EPERM, "socket", CREATE(&self->topic, .budget = MIB));
		CHECK(!quota_of(0).prefix);
	}
	AS_USER(0) {
		admin();
		become(self->alice);
		REFUSED(EPERM, "socket", CREATE(&self->topic, .budget = MIB));
	}
}

TEST_F(rights, a_user_namespace_changes_nobodys_rights)
{
	GRANT(self->alice, .budget = 4 * MIB);
	MUST(CREATE(&self->other, .budget = MIB));
	AS_USER(self->alice) {
		MUST(unshare(CLONE_NEWUSER));
		check_cannot_change(&self->other);
		REFUSED(EPERM, "give", CREATE(&self->topic, .budget = MIB, .set = WEIR_SET_UID));
		MUST(CREATE(&self->topic, .budget = MIB));
	}
	ASSERT_EQ(self->alice, topic_status(&self->topic).creator);
}

TEST_HARNESS_MAIN
