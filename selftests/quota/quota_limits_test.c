// SPDX-License-Identifier: GPL-2.0
/* What counts against a quota, and that it lasts. */
#include <linux/fs.h>
#include <weir/quota.h>

#include "common/cgroup.h"
#include "common/client.h"
#include "common/disk.h"
#include "quotas.h"

QUOTA_FIXTURE(quota)

static uint32_t next_minor(void)
{
	const struct weir_store_status *store;

	MUST(weir_admin_store(admin(), &store));
	return store->next_minor;
}

TEST_F(quota, size_count_and_partitions_each_bind)
{
	GRANT(self->alice, .budget = 4 * MIB, .topics = 2, .partitions = 4);
	AS_USER(self->alice) {
		struct topic third;

		topic_name(&third, 0);
		REFUSED(EDQUOT, "needs 256M of the quota's size of 4M", CREATE(&self->topic));
		MUST(CREATE(&self->topic, .budget = 3 * MIB, .partitions = 2));
		REFUSED(EDQUOT, "1M is left", CREATE(&self->other, .budget = MIB + 1));
		REFUSED(EDQUOT, "partitions", CREATE(&self->other, .budget = MIB, .partitions = 3));
		MUST(CREATE(&self->other, .budget = MIB / 2));
		REFUSED(EDQUOT, "2 topics", CREATE(&third, .budget = MIB / 2));
		REFUSED(EDQUOT, "size", ALTER(&self->other, .budget = MIB + 1));
		REFUSED(EDQUOT, "partitions", ALTER(&self->topic, .partitions = 4));
		MUST(ALTER(&self->other, .budget = MIB, .partitions = 2));
		MUST(DELETE(&self->topic));
		MUST(CREATE(&third, .budget = 3 * MIB, .partitions = 2));
	}
	/* What was refused took no minor number. */
	ASSERT_EQ(3, quota_of(self->alice).used_creations);
}

TEST_F(quota, memory_topics_also_stay_within_the_users_limit)
{
	unsigned long old = module_set("user_topic_memory", MIB);
	int *results = shared_memory(2 * sizeof(int));

	GRANT(self->alice, .budget = 4 * MIB);
	AS_USER(self->alice) {
		results[0] = CREATE(&self->topic, .budget = MIB, .flags = WEIR_TOPIC_MEMORY);
		results[1] = CREATE(&self->other, .budget = MIB, .flags = WEIR_TOPIC_MEMORY);
	}
	module_set("user_topic_memory", old);
	ASSERT_EQ(0, results[0]);
	ASSERT_EQ(-EDQUOT, results[1]);
}

TEST_F(quota, a_lowered_or_removed_one_stops_only_growth)
{
	GRANT(self->alice, .budget = 4 * MIB);
	AS_USER(self->alice)
		MUST(CREATE(&self->topic, .budget = 4 * MIB));
	GRANT(self->alice, .budget = MIB);
	AS_USER(self->alice) {
		MUST(ALTER(&self->topic, .budget = 3 * MIB));
		REFUSED(EDQUOT, "size", ALTER(&self->topic, .budget = 4 * MIB));
	}
	MUST(weir_admin_remove_quota(admin(), self->alice));
	AS_USER(self->alice) {
		REFUSED(EPERM, "weir quota", CREATE(&self->other, .budget = MIB));
		REFUSED(EPERM, "weir quota", ALTER(&self->topic, .partitions = 2));
		MUST(ALTER(&self->topic, .budget = 2 * MIB));
	}
	GRANT(self->alice, .budget = MIB);
	ASSERT_EQ(2 * MIB, quota_of(self->alice).used_budget);
	MUST(weir_admin_remove_quota(admin(), self->alice));
	AS_USER(self->alice)
		MUST(DELETE(&self->topic));
}

TEST_F(quota, records_that_are_held_count_after_a_shrink)
{
	GRANT(self->alice, .budget = MIB);
	AS_USER(self->alice) {
		MUST(CREATE(&self->topic, .budget = MIB, .max_record = 2 * KIB,
			    .when_full = WEIR_FULL_REJECT));
		fill(&self->topic, 700 * KIB);
		REFUSED(EDQUOT, "size", ALTER(&self->topic, .partitions = 8));
		MUST(ALTER(&self->topic, .budget = 64 * KIB));
		REFUSED(EDQUOT, "size", CREATE(&self->other, .budget = MIB / 2));
		MUST(TRIM(&self->topic));
		WAIT_UNTIL(!CREATE(&self->other, .budget = MIB / 2));
	}
}

TEST_F(quota, what_a_reader_keeps_of_a_deleted_topic_counts)
{
	GRANT(self->alice, .budget = MIB);
	AS_USER(self->alice) {
		struct weir_consumer *consumer;

		MUST(CREATE(&self->topic, .budget = MIB));
		fill(&self->topic, 32 * KIB);
		consumer = CONSUMER(&self->topic, .whence = WEIR_SEEK_EARLIEST);
		CHECK(weir_consumer_poll(consumer, 1, TIMEOUT_MS) > 0);
		MUST(DELETE(&self->topic));
		CHECK_EQ(0, quota_of(self->alice).used_topics);
		CHECK_EQ(1, quota_of(self->alice).used_partitions);
		REFUSED(EDQUOT, "size", CREATE(&self->other, .budget = MIB));
		weir_consumer_close(consumer);
		WAIT_UNTIL(!CREATE(&self->other, .budget = MIB));
	}
}

TEST_F(quota, leases_keep_little_more_than_a_topics_size)
{
	GRANT(self->alice, .budget = MIB);
	AS_USER(self->alice) {
		MUST(CREATE(&self->topic, .budget = MIB, .max_record = 400 * KIB,
			    .flags = WEIR_TOPIC_MEMORY));
		for (int i = 0; i < 8; i++) {
			fill(&self->topic, MIB);
			CHECK(weir_consumer_poll(CONSUMER(&self->topic,
							  .whence = WEIR_SEEK_EARLIEST),
						 1, TIMEOUT_MS) > 0);
		}
		CHECK(quota_of(self->alice).used_budget > MIB);
		CHECK(quota_of(self->alice).used_budget < 2 * MIB);
	}
}

/* What an attach would find in that copy if the power failed now. */
static uint32_t stored_creations(int copy)
{
	struct file_image image = image_load(path_of(STORE "/store.%d", copy));
	struct weir_span payload = {}, body = {};

	MUST(weir_meta_parse(image.bytes, image.size, WEIR_META_STORE, &payload));
	CHECK(weir_section_next(&payload, WEIR_SECTION_QUOTA, &body));
	return weir_le32(weir_quota_parse(body)->used_creations);
}

TEST_F(quota, even_a_failed_create_uses_the_allowance_until_root_renews_it)
{
	int *result = shared_memory(sizeof(int));
	uint32_t minor = next_minor();

	GRANT(self->alice, .budget = 4 * MIB, .creations = 2);
	AS_USER(self->alice) {
		MUST(CREATE(&self->topic, .budget = MIB));
		MUST(DELETE(&self->topic));
	}
	set_attribute(path_of(STORE), FS_IMMUTABLE_FL);
	AS_USER(self->alice)
		*result = CREATE(&self->topic, .budget = MIB);
	set_attribute(path_of(STORE), 0);
	ASSERT_LT(*result, 0);
	ASSERT_EQ(minor + 2, next_minor());
	ASSERT_EQ(2, stored_creations(0));
	ASSERT_EQ(2, stored_creations(1));

	GRANT(self->alice, .budget = 8 * MIB);
	AS_USER(self->alice)
		REFUSED(EDQUOT, "--renew", CREATE(&self->topic, .budget = MIB));
	GRANT(self->alice, .set = WEIR_QUOTA_RENEW);
	AS_USER(self->alice)
		MUST(CREATE(&self->topic, .budget = MIB));
}

static void load_with_next_minor(uint32_t minor)
{
	module_unload();
	for (int copy = 0; copy < 2; copy++) {
		struct path file = path_of(STORE "/quota/store.%d", copy);
		struct file_image image = image_load(file);
		struct weir_disk_store *disk = image_section(image);

		disk->next_minor = weir_to_le32(minor);
		image_save_valid(file, image);
	}
	CHECK_EQ(0, module_load("dir=" STORE "/quota"));
	admin_forget();
}

TEST_F(quota, it_lasts_across_a_reload_and_the_last_quarter_of_the_minors_is_roots)
{
	struct weir_quota_status status;

	/* In a store of its own, since minor numbers never come back. */
	MUST(mkdir(STORE "/quota", 0700));
	MUST(weir_admin_detach(admin()));
	MUST(weir_admin_attach(admin(), STORE "/quota"));
	GRANT(self->alice, .budget = 4 * MIB, .prefix = "test-", .topics = 7, .partitions = 8,
	      .creations = 9);
	AS_USER(self->alice)
		MUST(CREATE(&self->topic, .budget = MIB, .partitions = 2));
	load_with_next_minor(3 * (1 << 18) - 1);

	status = quota_of(self->alice);
	EXPECT_STREQ("test-", status.prefix);
	EXPECT_TRUE(status.budget == 4 * MIB && status.used_budget == MIB);
	EXPECT_TRUE(status.topics == 7 && status.used_topics == 1);
	EXPECT_TRUE(status.partitions == 8 && status.used_partitions == 2);
	EXPECT_TRUE(status.creations == 9 && status.used_creations == 1);
	AS_USER(self->alice) {
		MUST(CREATE(&self->other, .budget = MIB));
		MUST(DELETE(&self->topic));
		REFUSED(ENOSPC, "kept for root", CREATE(&self->topic, .budget = MIB));
	}
	MUST(CREATE(&self->topic, .budget = MIB));
	MUST(DELETE(&self->topic));
	load_with_next_minor((1 << 20) - 1);
	MUST(CREATE(&self->topic, .budget = MIB));
	MUST(DELETE(&self->topic));
	REFUSED(ENOSPC, "used up", CREATE(&self->topic, .budget = MIB));
	module_unload();
	remove_tree(STORE "/quota");
}

TEST_F(quota, a_topic_that_does_not_load_still_counts)
{
	struct path sound, damaged;

	GRANT(self->alice, .budget = 2 * MIB);
	AS_USER(self->alice) {
		MUST(CREATE(&self->topic, .budget = MIB));
		MUST(CREATE(&self->other, .budget = MIB));
	}
	sound = topic_directory(STORE, topic_status(&self->topic).id);
	damaged = topic_directory(STORE, topic_status(&self->other).id);
	MUST(weir_admin_detach(admin()));
	for (int copy = 0; copy < 2; copy++) {
		struct path file = nth_file(damaged, "topic.*", copy);
		struct file_image image = image_load(file);

		((struct weir_meta_header *)image.bytes)->crc ^= 1;
		image_save(file, image);
	}
	/* A directory where a group's file should be keeps a topic with sound settings out. */
	MUST(mkdir(path_of("%s/group-0000000000000001.0", sound.text).text, 0700));
	MUST(mkdir(path_of("%s/group-0000000000000001.1", sound.text).text, 0700));
	MUST(weir_admin_attach(admin(), NULL));

	ASSERT_EQ(ENOENT, ERRNO(access(self->topic.path, F_OK)));
	ASSERT_EQ(2 * MIB, quota_of(self->alice).used_budget);
	ASSERT_EQ(2, quota_of(self->alice).used_topics);
	AS_USER(self->bob)
		REFUSED(EPERM, "only root", DELETE(&self->topic));
	AS_USER(self->alice) {
		REFUSED(EPERM, "only root", DELETE(&self->other));
		MUST(DELETE(&self->topic));
	}
	MUST(DELETE(&self->other));
	ASSERT_EQ(0, quota_of(self->alice).used_budget);
}

TEST_F(quota, after_a_reload_the_creator_pays_for_memory_and_not_whoever_attached)
{
	struct topic attacher, creator;

	cgroup_make(&attacher);
	cgroup_make(&creator);
	GRANT(self->alice, .budget = 8 * MIB);
	AS_USER(self->alice)
		MUST(CREATE(&self->topic, .budget = 8 * MIB, .flags = WEIR_TOPIC_MEMORY));
	AS_USER(0) {
		cgroup_enter(&attacher);
		reattach();
	}
	AS_USER(0) {
		cgroup_enter(&creator);
		become(self->alice);
		close(topic_open(&self->topic, O_RDONLY));
	}
	fill(&self->topic, 3 * MIB);
	WAIT_UNTIL(cgroup_memory(&creator) >= 3 * MIB);
	EXPECT_LT(cgroup_memory(&attacher), 3 * MIB);
}

TEST_HARNESS_MAIN
