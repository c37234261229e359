#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The syslog parser needs no module, so it is tested natively, under the sanitizers.
# shellcheck source=selftests/common/tap.sh
. "$(dirname "$0")/../common/tap.sh"

test_forms() {
	"$scratch/cases" forms
}

test_garbage_keeps_its_tail() {
	"$scratch/cases" garbage
}

cd "$(dirname "$0")/../.." || exit
# The leak checker needs ptrace, which containers often forbid.
export ASAN_OPTIONS=${ASAN_OPTIONS:-detect_leaks=0}
# Of parse_time.c only read_date() is wanted; the rest would need the whole command.
gcc -std=gnu11 -D_GNU_SOURCE= -Wall -Wextra -Werror -g -fsanitize=address,undefined \
	-fno-sanitize-recover=all -ffunction-sections -Wl,--gc-sections -Iinclude -Iinclude/uapi \
	-Ilib/include -Iselftests -o "$scratch/cases" selftests/native/syslog-cases.c \
	selftests/common/check.c tools/weir/syslog/parse.c tools/common/{parse_time,local_time}.c \
	lib/core/error.c || exit
run_tests </dev/null
