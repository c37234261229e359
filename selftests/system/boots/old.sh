#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# An operator follows the last release's guide, and uses all that it can store. Then the power fails.
# shellcheck source=selftests/system/release.sh
. /opt/test/release.sh
# shellcheck source=selftests/released/features.sh
. /opt/test/features.sh

test_1_follows_the_old_guide() {
	booted_well
	is_loaded $old/weir
	old_guide 'First set-up'
	old_guide "A service's output"
	systemctl stop chatty
	old_guide 'Beside journald'
	systemctl start chatty
	old_guide Permissions
	request old
	eventually served old
	eventually spoke svc.billing billing.service old 100
	eventually spoke syslog chatty.service old 100
}

test_2_uses_every_feature() {
	use_release_1
	weir create replayed "${small[@]}"
	exactly_once named replayed
	write_expected
	cp -r "$scratch/expected" /var/tmp
	# That release counts drops only since the load. Their notices are among the records.
	jq 'del(.. | .dropped?)' "$scratch/expected/topics.json" >/var/tmp/expected/topics.json
	has_all_from_before_the_cut
}

run_tests
# The store's file system is left as it is, but the test's own files must last.
sync -f /
echo b >/proc/sysrq-trigger
