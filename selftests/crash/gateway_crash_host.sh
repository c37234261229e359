#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Kafka clients lose and repeat nothing that was acknowledged, under kills of the gateway and power
# cuts; and the judge can fail.
#
# WEIR_KILLS and WEIR_CUTS are how many, and WEIR_SEED picks their order and their moments. With
# WEIR_FAULT=no-ids the producers are not idempotent, which the judge must notice in a long run.
# This suite boots guests.
# shellcheck disable=SC2317 # the tests are called by name
# shellcheck source=selftests/common/tap.sh
. "$(dirname "$0")/../common/tap.sh"

top=$(realpath "$(dirname "$0")/../..")
readonly clients=$top/selftests/clients kept=$top/build/gateway-crash

# doctored SED_SCRIPT FINDING
doctored() {
	sed -E "$1" "$kept/history" >"$scratch/doctored"
	refused 1 "" "$clients/crash_judge.py" "$scratch/doctored"
	has "$(<"$scratch/out")" "$2"
}

test_1_nothing_acknowledged_is_lost_or_repeated() {
	echo "the history, the disk and the logs are in build/gateway-crash"
	rm -rf "$kept"
	mkdir -p "$kept"
	"$clients/crash_load.py" "$kept" "${WEIR_KILLS:-3}" "${WEIR_CUTS:-1}" "${WEIR_SEED:-1}" \
		${WEIR_FAULT:+"$WEIR_FAULT"} 2>"$kept/clients.log" || { tail "$kept/clients.log" && false; }
	"$clients/crash_judge.py" "$kept/history" | tee "$scratch/verdict"
	rm "$kept/disk"
}

test_2_the_judge_sees_each_kind_of_fault() {
	doctored '/^\["found".*"a:0"/d' "not at its offset"
	doctored '/^\["found".*"a:0"/{p;s/, [0-9]+, "a/, 99999999, "a/}' "stored twice"
	doctored '/^\["read", "eager".*"a:0"/d' "never read by a group"
	doctored '/^\["read".*"a:0"/p' "read again"
	doctored '/^\["fetched", "eager"/s/-?[0-9]+, ""/-1, ""/' "commit is gone"
	doctored '/^\["fetched"/s/"at /"near /' "wrong metadata"
}

run_tests </dev/null
status=$?
[[ ! -f $scratch/verdict ]] || sed 's/^/# /' "$scratch/verdict"
exit $status
