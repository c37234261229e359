// SPDX-License-Identifier: GPL-2.0
/* What libweir-admin refuses by itself, before it asks the module. */
#include "common/harness.h"

#include <sys/resource.h>

#include "common/client.h"

TOPIC_FIXTURE(refusal)

static void expect_refusal(const struct topic *topic, const struct weir_settings *settings,
			   int error, const char *words)
{
	CHECK_EQ(error, weir_admin_alter(admin(), topic->name, settings));
	CHECK(strstr(weir_admin_error(admin()), words));
}

TEST_F(refusal, settings_may_grow_by_zeros_only)
{
	struct {
		struct weir_settings known;
		uint64_t newer;
	} grown = { WEIR_INIT(weir_settings, .set = WEIR_SET_RATE, .rate = 7), 1 };

	topic_create(&self->topic, NULL);
	grown.known.size = sizeof(grown);
	expect_refusal(&self->topic, &grown.known, -E2BIG, "a newer libweir-admin");
	CHECK_EQ(0, topic_status(&self->topic).settings->rate);
	grown.newer = 0;
	CHECK_EQ(0, weir_admin_alter(admin(), self->topic.name, &grown.known));
	CHECK_EQ(7, topic_status(&self->topic).settings->rate);
}

TEST_F(refusal, mistakes_are_named)
{
	struct weir_settings settings = {};
	char annotation[WEIR_ANNOTATION_SIZE + 1] = "";

	topic_create(&self->topic, NULL);
	expect_refusal(&self->topic, &settings, -EINVAL, "lack their size");
	CHECK_EQ(-EINVAL, weir_settings_preset(&settings, "log"));
	settings = WEIR_INIT(weir_settings, .set = 1U << 31);
	expect_refusal(&self->topic, &settings, -EINVAL, "unknown WEIR_SET bit");
	CHECK_EQ(-EINVAL, weir_settings_preset(&settings, "no such preset"));

	memset(annotation, 'a', WEIR_ANNOTATION_SIZE);
	settings = WEIR_INIT(weir_settings, .set = WEIR_SET_ANNOTATION, .annotation = annotation);
	expect_refusal(&self->topic, &settings, -EINVAL, "at most 2047 bytes");
	settings.annotation++;
	CHECK_EQ(0, weir_admin_alter(admin(), self->topic.name, &settings));
}

TEST_F(refusal, a_session_says_when_it_is_out_of_descriptors)
{
	struct weir_admin *session, *other;
	struct rlimit limit, none;
	int events;

	MUST(weir_admin_open(&session));
	MUST(getrlimit(RLIMIT_NOFILE, &limit));
	none = (struct rlimit){ 0, limit.rlim_max };
	MUST(setrlimit(RLIMIT_NOFILE, &none));
	CHECK_EQ(-EMFILE, weir_admin_open(&other));
	CHECK(!other);
	CHECK_EQ(-EMFILE, weir_admin_subscribe(session));
	MUST(setrlimit(RLIMIT_NOFILE, &limit));
	events = MUST(weir_admin_subscribe(session));
	CHECK_EQ(events, weir_admin_subscribe(session));
	weir_admin_close(session);
}

TEST_HARNESS_MAIN
