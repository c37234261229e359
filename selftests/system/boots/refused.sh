#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The kernel refuses the module.
# shellcheck source=selftests/system/common.sh
. /opt/test/common.sh

test_1_the_host_boots_without_weir() {
	same degraded "$(systemctl is-system-running --wait || :)"
	systemctl is-failed weir
	systemctl is-active multi-user.target
	systemctl is-active chatty
	[[ ! -e /sys/module/weir && ! -e /dev/weir ]]
}

test_2_doctor_names_the_cause_and_the_fix() {
	local status=0 findings

	findings=$(weir doctor 2>&1) || status=$?
	has "$findings" sign mokutil
	same 1 $status
}

test_3_the_store_was_stopped_cleanly_and_can_be_read() {
	same '[]' "$(weir verify /var/lib/weir --json | jq -c .findings)"
	same "$(seq -f 'first %g' 101)" "$(weir dump /var/lib/weir svc.billing)"
}

run_tests
