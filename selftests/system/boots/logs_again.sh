#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# After a reboot, every line of logs.sh is stored once and has been shipped.
# shellcheck source=selftests/system/common.sh
. /opt/test/common.sh

patience=180

test_1_every_line_is_accounted_for() {
	booted_well
	systemctl start receiver
	traffic rebooted
	eventually accounts_for early started unrotated rotated restart outage unshipped uncollected rebooted
	same "$(zcat -f /var/log/nginx/*.log* | sort)" "$(weir logs web -o cat | sort)"
}

test_2_the_topic_has_the_whole_journal() {
	local until

	logger 'the last line'
	eventually weir logs journal -g '^the last line'
	until=$(date -d '-1 second' +@%s)
	journalctl -q --until "$until" -o cat -a | sort >"$scratch/journal"
	weir logs journal --until "$until" -o cat | sort | diff "$scratch/journal" -
}

test_3_is_healthy() {
	weir doctor
	systemd-analyze verify --man=no weir-collect-journal.service weir-collect-file@nginx.service \
		weir-ship@central.service
	same 0 "$(weir consume __weir_refused.0 | wc -l)"
}

run_tests
