#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The completion offers the topics and groups that exist.
# shellcheck source=selftests/common/tap.sh
. "$(dirname "$0")/../common/tap.sh"
# shellcheck source=selftests/cli/complete.sh
. "$(dirname "$0")/complete.sh"

test_topics_and_groups_complete() {
	weir create svc.a --size 1M
	weir create svc.b --size 1M
	weir create jobs --size 1M
	weir reset crew jobs --to earliest
	same 'svc.a svc.b' "$(completions consume -f jobs sv)"
	same crew "$(completions consume jobs -g '')"
	same crew "$(completions reset '')"
	same jobs "$(completions reset crew j)"
}

run_tests
