#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# An operator follows the guide on a host that has just got the packages.
# shellcheck source=selftests/system/common.sh
. /opt/test/common.sh

readonly drop_ins=/etc/systemd/system/billing.service.d

test_1_boots_with_the_module_that_dkms_built() {
	booted_well
	has "$(modinfo -n weir)" /updates/dkms/
	same /dev/vdb "$(findmnt -n -o SOURCE /var/lib/weir)"
	same disabled "$(systemctl is-enabled weir-syslog.socket || :)"
	same disabled "$(systemctl is-enabled weir-serve.socket || :)"
}

test_2_first_set_up() {
	guide 'First set-up'
	[[ -c /dev/weir/syslog && -c /dev/weir/svc.nginx ]]
}

test_3_a_missing_topic_leaves_no_stray_file() {
	systemctl stop billing
	mkdir $drop_ins
	ln -s /usr/share/weir/output.conf $drop_ins/
	systemctl daemon-reload
	refused 1 'Assertion failed' systemctl start billing
	[[ ! -e /dev/weir/svc.billing ]]
}

test_4_the_device_policy_needs_its_drop_in() {
	weir create svc.billing
	systemctl start billing
	eventually systemctl --quiet is-failed billing
	same 209 "$(systemctl show -P ExecMainStatus billing)"
	weir delete svc.billing
	rm -r $drop_ins
}

test_5_nginx_and_a_hardened_unit_log_to_nodes() {
	guide "A service's output"
	request first
	eventually served first
	eventually spoke svc.billing billing.service first 100
}

test_6_syslog_arrives_through_journald() {
	systemctl stop chatty
	guide 'Beside journald'
	systemctl start chatty
	eventually spoke syslog chatty.service first 100
	has "$(weir consume syslog --where 'severity <= 3')" 'disk almost full'
}

test_7_permissions() {
	local reader=(setpriv --reuid nobody --regid adm --clear-groups weir consume svc.billing -c 1)

	refused 1 svc.billing "${reader[@]}"
	guide Permissions
	same 'first 1' "$("${reader[@]}")"
}

test_8_the_gateway_serves_only_the_listed() {
	useradd alice
	weir quota alice --size 1G
	printf '[Serve]\nAllow=alice\nTopicSize=16M\n' >/etc/weir/serve/gateway.conf
	systemctl enable --now weir-serve.socket
	same inactive "$(systemctl is-active weir-serve.service || :)"
	echo paid | kcat_as alice -P -t orders -m 120
	same "paid $(id -u alice) weir-serve.service" \
		"$(weir consume orders --json | jq -r '"\(.value) \(.sender.uid) \(.sender.unit)"')"
	same paid "$(kcat_as alice -G shop -X auto.offset.reset=earliest -q -c 1 orders)"
	refused 1 'Failed to acquire metadata' kcat_as root -L -m 3
	eventually sh -c 'journalctl -u weir-serve | grep Allow=root'
	systemctl reload weir-serve
	has "$(weir metrics)" "worker_starts_total{listen=\"127.0.0.1:9092\",owner=\"0\",uid=\"$(id -u alice)\"} 1"
}

test_9_is_healthy() {
	weir doctor
	systemd-analyze verify --man=no weir{,-apply,-syslog,-serve}.service weir-{syslog,serve}.socket
	epochs >/var/tmp/epochs
}

run_tests
