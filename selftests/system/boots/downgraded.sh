#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The host has gone back to the last release, with the backup from before the upgrade.
# shellcheck source=selftests/system/release.sh
. /opt/test/release.sh

test_1_the_old_release_has_its_store_again() {
	booted_well
	is_loaded $old/weir
	has_all_from_before_the_cut
}

test_2_services_and_the_relay_log_again() {
	eventually spoke svc.billing billing.service downgraded 100
	eventually spoke syslog chatty.service downgraded 100
	services_log downgraded
}

run_tests
