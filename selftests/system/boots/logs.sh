#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# An operator follows the guide to a host's logs. Then logrotate runs, weir restarts, and the
# receiver goes down, all under requests.
# shellcheck source=selftests/system/common.sh
. /opt/test/common.sh

patience=180

test_1_collects_searches_and_ships() {
	booted_well
	systemctl start receiver
	traffic early
	guide Topics host-logs
	guide Collect host-logs
	guide Ship host-logs
	traffic started
	eventually accounts_for early started
	guide Search host-logs >"$scratch/found"
	has "$(<"$scratch/found")" 'Started nginx.service' 'err: started 20'
	has "$(weir logs -t kernel -o cat)" 'Linux version'
	has "$(weir logs -u nginx.service -o cat)" "$(journalctl -u nginx -o cat -n 1)"
}

test_2_logrotate() {
	traffic unrotated &
	logrotate --force /etc/logrotate.d/nginx
	wait $!
	traffic rotated
	logrotate --force /etc/logrotate.d/nginx
	[[ -s /var/log/nginx/access.log.2.gz ]]
	eventually accounts_for unrotated rotated
}

test_3_a_restart_of_weir() {
	traffic restart &
	systemctl restart weir
	wait $!
	eventually is_settled
	eventually accounts_for restart
}

test_4_an_outage() {
	systemctl stop receiver
	traffic outage
	eventually sh -c 'weir metrics | grep "^weir_ship_failures_total.* [1-9]"'
	systemctl start receiver
	eventually accounts_for outage
	same 3 "$(weir metrics | grep -c -E '^weir_(collect|ship)_running.* 1$')"
}

# These are shipped after the reboot, and the second lot is collected only then.
test_5_leaves_a_backlog() {
	systemctl stop receiver
	traffic unshipped
	systemctl stop weir-collect-journal weir-collect-file@nginx
	traffic uncollected
	logrotate --force /etc/logrotate.d/nginx
}

run_tests
