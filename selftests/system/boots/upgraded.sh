#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The new packages meet the store as the power cut left it. Then the old module is tried on it.
# shellcheck source=selftests/system/release.sh
. /opt/test/release.sh

# Every name, mode, time and byte.
fingerprint() {
	tar -C $store --sort=name --sparse -c . | sha256sum
}

test_1_the_new_module_recovers_the_old_store() {
	booted_well
	is_loaded weir
	has_all_from_before_the_cut
	goes_on
}

test_2_the_old_drop_ins_and_the_relay_still_work() {
	eventually spoke svc.billing billing.service upgraded 100
	eventually spoke syslog chatty.service upgraded 100
	services_log upgraded
}

test_3_the_old_module_refuses_the_store_and_changes_nothing() {
	local before

	systemctl stop nginx billing weir
	before=$(fingerprint)
	insmod $old/weir.ko dir=
	is_loaded $old/weir
	refused 1 'a later version' $old/weir start $store
	same '' "$(ls /dev/weir 2>/dev/null)"
	rmmod weir
	same "$before" "$(fingerprint)"
	systemctl start weir
	served upgraded
}

test_4_the_changelog_leads_back() {
	systemctl stop weir
	find $store -mindepth 1 -delete
	cp -a $old_backup/. $store
	DEBIAN_FRONTEND=noninteractive apt-get -y --allow-downgrades install $old/*.deb
	rm /etc/systemd/journald.conf.d/weir.conf
}

run_tests
