#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# weir quota, and quotas in the other commands.
# shellcheck source=selftests/common/command.sh
. "$(dirname "$0")/../common/command.sh"

test_1_grant_use_and_show() {
	refused 1 "weir quota" as_nobody weir create my.a
	refused 1 "needs --size" weir quota 65534 --topics 1
	refused 2 "--prefix takes" weir quota 65534 --size 1M --prefix a/b
	weir quota 65534 --prefix my. --size 2M --topics 1 --creations 1
	refused 1 "start with 'my.'" as_nobody weir create other --size 1M
	as_nobody weir create my.a --size 1M
	refused 1 "only root may set a quota" as_nobody weir quota 65534 --renew
	has "$(as_nobody weir quota | tr -s ' ')" "my. 1M 2M 1/1 1/4096 1/1"
	has "$(weir describe my.a)" "Creator: " "1M of 2M and 1 of 1 topics"
	has "$(weir metrics)" 'weir_quota_used_bytes{uid="65534"} 1048576' \
		'weir_topic_creator_uid{topic="my.a"} 65534'
	has "$(weir doctor --json || :)" '"quota-full"' '"creations"'
}

test_2_salvage_carries_quotas_and_creators_over() {
	weir stop
	weir salvage /var/lib/weir "$scratch/salvaged"
	weir verify "$scratch/salvaged"
	weir start "$scratch/salvaged"
	has "$(weir quota --json | tr -d ' ')" '"prefix":"my."' '"used_topics":1' '"used_creations":1'
}

test_3_apply_sets_a_quota_and_never_renews_it() {
	printf '[Quota 65534]\nSize=4M\nPrefix=my.\n' >quota.conf
	has "$(weir apply quota.conf)" "alter the quota of 65534 (Size 2M -> 4M, Topics 1 -> 1024"
	same "" "$(weir apply quota.conf | grep quota || :)"
	has "$(weir quota 65534)" " 1/65536"
	has "$(weir quota 65534 --renew --json | tr -d ' ')" '"used_creations":0'
	printf '[Quota 7]\nTopics=1\n[Quota root]\nSize=1M\n' >bad.conf
	refused 1 "needs Size=" weir apply --check bad.conf
	holds "$scratch/err" "root needs no quota"
}

test_4_a_user_applies_its_own_topics_and_root_does_not_adopt_them() {
	printf '[Topic my.b]\nSize=1M\n' >topic.conf
	has "$(as_nobody weir apply topic.conf)" "create topic my.b"
	same "65534:65534 600" "$(stat -c '%u:%g %a' /dev/weir/my.b)"
	refused 1 "created: name that user in Owner=" weir apply topic.conf
	weir apply --recreate topic.conf
	refused 1 "only root may change" as_nobody weir delete my.b
}

test_5_remove() {
	weir quota 65534 --remove
	refused 1 "has no quota" weir quota 65534
	as_nobody weir delete my.a
}

run_tests
