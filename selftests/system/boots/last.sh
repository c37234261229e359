#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Everything comes back by itself. Then an upgrade, and the packages' removal.
# shellcheck source=selftests/system/common.sh
. /opt/test/common.sh

test_1_comes_back_with_no_recovery() {
	booted_well
	same "$(</var/tmp/epochs)" "$(epochs)"
	weir doctor
}

test_2_every_line_is_there_under_its_unit() {
	served first
	spoke svc.billing billing.service first 101
	# Its last line, at shutdown, is there, but it may have exited before it could be looked up.
	spoke syslog chatty.service first 100 || spoke syslog chatty.service first 101
	same 2 "$(weir consume syslog | grep -c -E 'first (100|101)$')"
}

test_3_services_log_from_their_start() {
	eventually spoke svc.billing billing.service last 100
	eventually spoke syslog chatty.service last 100
	request last
	eventually served last
}

test_4_permissions_are_kept() {
	same 'first 1' \
		"$(setpriv --reuid nobody --regid adm --clear-groups weir consume svc.billing -c 1)"
}

test_5_archiving() {
	guide 'Archiving old records' >"$scratch/archived"
	same "$(weir consume svc.nginx)" "$(<"$scratch/archived")"
	same '' "$(weir consume 'svc.*' --group archive)"
}

test_5_the_gateway_is_back_and_its_group_goes_on() {
	echo shipped | kcat_as alice -P -t orders -m 120
	same shipped "$(kcat_as alice -G shop -X auto.offset.reset=earliest -q -c 1 orders)"
}

test_6_services_outlive_a_restart() {
	local before

	before=$(systemctl show -P MainPID nginx billing)
	weir stop
	request stopped
	weir start
	eventually served stopped
	systemctl restart weir
	eventually is_settled
	same "$before" "$(systemctl show -P MainPID nginx billing)"
	request restarted
	eventually served restarted
	systemd-run -p Type=oneshot -p User=www-data -p StandardOutput=file:/dev/weir/svc.nginx \
		sh -c 'echo "<3>opened again" >/dev/stderr'
	same 'opened again' "$(weir logs svc.nginx -p err -o cat)"
}

test_6_the_module_is_replaced_once_they_have_stopped() {
	local parameter=/sys/module/weir/parameters/user_names

	echo 77 >$parameter
	# What doctor sees after an upgrade.
	echo 0.0.9 >"$scratch/version"
	mount --bind "$scratch/version" /sys/module/weir/version
	has "$(weir doctor 2>&1)" 'the loaded module is version 0.0.9' nginx.service billing.service
	umount /sys/module/weir/version
	guide Upgrading
	eventually is_settled
	[[ $(<$parameter) != 77 ]]
	request upgraded
	eventually served upgraded
	logger 'after the upgrade'
	eventually sh -c 'weir consume syslog | grep "after the upgrade"'
	same paid "$(kcat_as alice -C -t orders -m 120 -q -c 1)"
	same "$(</var/tmp/epochs)" "$(epochs)"
}

test_7_purging_the_packages_keeps_the_data() {
	cp /usr/bin/weir "$scratch/"
	systemctl stop nginx billing
	dpkg --purge weir-serve weir weir-dkms libweir1 libweir-admin1
	[[ ! -e /usr/bin/weir && ! -e /sys/module/weir && -f /etc/weir/logs.conf ]]
	same '' "$(find /lib/modules/ -name 'weir.ko*')"
	same '[]' "$("$scratch/weir" verify /var/lib/weir --json | jq -c .findings)"
	same 100 "$("$scratch/weir" dump /var/lib/weir svc.nginx | grep -c GET)"
}

run_tests
