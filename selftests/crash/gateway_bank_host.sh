#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Kafka's transactions are all or nothing, under kills of the gateway and power cuts; and the judge
# can fail.
#
# WEIR_KILLS and WEIR_CUTS are how many, and WEIR_SEED picks their order and their moments.
# This suite boots guests.
# shellcheck disable=SC2317 # the tests are called by name
# shellcheck source=selftests/common/tap.sh
. "$(dirname "$0")/../common/tap.sh"

top=$(realpath "$(dirname "$0")/../..")
readonly clients=$top/selftests/clients kept=$top/build/gateway-bank

# doctored JQ_FILTER FINDING
doctored() {
	jq -c "$1" "$kept/history" >"$scratch/doctored"
	refused 1 "" "$clients/bank_judge.py" "$scratch/doctored"
	has "$(<"$scratch/out")" "$2"
}

test_1_each_transfer_is_booked_once() {
	echo "the history, the disk and the logs are in build/gateway-bank"
	rm -rf "$kept"
	mkdir -p "$kept"
	"$clients/bank_load.py" "$kept" "${WEIR_KILLS:-2}" "${WEIR_CUTS:-1}" "${WEIR_SEED:-1}" \
		2>"$kept/clients.log" || { tail "$kept/clients.log" && false; }
	"$clients/bank_judge.py" "$kept/history" | tee "$scratch/verdict"
	rm "$kept/disk"
}

test_2_the_judge_sees_each_kind_of_fault() {
	local records='select(.[0] == "survey")[1]'

	doctored "($records) |= map(select([.[0], .[3]] != [\"credits\", \"+0\"]))" "without its records"
	doctored "($records) += [[\"book\", 0, 99999999, \"void\"]]" "aborted"
	doctored '(select(.[0] == "acked")[3]) += 1' "not at its offset"
	doctored '(select(.[0] == "followed")[4]) = "void"' "not at its offset"
}

run_tests </dev/null
status=$?
[[ ! -f $scratch/verdict ]] || sed 's/^/# /' "$scratch/verdict"
exit $status
