#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The host is back from its power cut, and gets the new packages while its services run.
# shellcheck source=selftests/system/release.sh
. /opt/test/release.sh

test_1_installing_disturbs_nothing() {
	local before

	booted_well
	BACKUP=$old_backup old_guide Snapshot backup
	before=$(systemctl show -P MainPID nginx billing)
	DEBIAN_FRONTEND=noninteractive apt-get -y install /opt/test/new/*.deb
	same "$before" "$(systemctl show -P MainPID nginx billing)"
	same no "$(systemctl show -P NeedDaemonReload weir)"
	is_loaded $old/weir
	services_log installed
}

test_2_the_new_tools_work_with_the_old_module() {
	has_all_from_before_the_cut
	has "$(weir doctor 2>&1)" "the loaded module is version $(</sys/module/weir/version)"
}

test_3_the_guide_changes_over() {
	guide Upgrading
	eventually is_settled
	is_loaded weir
	has_all_from_before_the_cut
	services_log changed
	served installed
}

test_4_old_programs_work() {
	local linked

	goes_on
	for linked in shared static; do
		$old/weir create $linked && $old/weir create $linked.copy
		$old/$linked/producer $linked one two
		$old/$linked/exactly_once $linked $linked.copy
		same $'0:0 one\n0:1 two' "$($old/$linked/consumer $linked.copy)"
		same $'9\n16' "$($old/$linked/request_reply 3 4)"
		has "$($old/$linked/frames)" 'arrived whole'
	done
}

test_5_the_old_guides_commands_work() {
	local method

	old_guide 'Archiving old records' >"$scratch/archived"
	same "$(weir consume svc.nginx)" "$(<"$scratch/archived")"
	for method in 'Live copy' Snapshot Stopped; do
		export BACKUP=/var/tmp/backup
		rm -rf $BACKUP
		old_guide "$method" backup
		old_guide Verify backup
	done
	old_guide Salvage backup
	old_guide Restore backup
	served changed
	services_log restored
}

run_tests
