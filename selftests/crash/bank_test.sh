#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# A pipeline of bank transfers under kills and stalls, and that its judge can fail.
#
# WEIR_KILLS is how many, over the two runs, and WEIR_SEED picks the victims and the moments.
# shellcheck disable=SC2317 # the tests are called by name
# shellcheck source=selftests/common/tap.sh
. "$(dirname "$0")/../common/tap.sh"

readonly kills=$(((${WEIR_KILLS:-30} + 1) / 2)) seed=${WEIR_SEED:-1}

# audit members|workers
audit() {
	bank-run "$1" transactions "$seed" "$kills" >>"$scratch/$1"
	bank-judge <"$scratch/$1" | tee -a "$scratch/verdicts"
}

# caught HISTORY FINDING...
caught() {
	refused 1 "" bank-judge <"$1"
	has "$(<"$scratch/out")" "${@:2}"
}

# doctored SED_SCRIPT FINDING...
doctored() {
	sed -E "$1" "$scratch/members" >"$scratch/doctored"
	caught "$scratch/doctored" "${@:2}"
}

test_1_members_post_and_workers_book_exactly_once() {
	audit members
}

test_2_workers_post_and_members_book_exactly_once() {
	audit workers
}

test_3_the_same_steps_without_transactions_are_caught() {
	bank-run members plain "$seed" 15 >>"$scratch/plain"
	caught "$scratch/plain" "applied more than once" "a wrong balance"
}

test_4_the_judge_sees_each_kind_of_fault() {
	local first='^found [0-3] [0-9] 1 '

	doctored "/$first.* -/d" "half a transfer" "a wrong balance"
	doctored "/$first/d" "fed and never applied"
	doctored "/$first/p" "applied more than once"
	doctored "/$first/s/$/0/" "not what was fed"
	doctored '/^found 3 /d' "acknowledged and then gone"
	doctored '/^closed/d' "never closed"
}

run_tests
status=$?
[[ ! -f $scratch/verdicts ]] || sed 's/^/# /' "$scratch/verdicts"
exit $status
