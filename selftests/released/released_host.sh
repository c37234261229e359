#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# What has been released stays: the ABI, and stores as the offline tools read them.
# shellcheck source=selftests/common/tap.sh
. "$(dirname "$0")/../common/tap.sh"
# shellcheck source=selftests/released/store.sh
. "$(dirname "$0")/store.sh"

export LC_ALL=C
readonly released=selftests/released/abi.txt

describe() {
	/usr/bin/python3 selftests/released/describe_abi.py "$@"
}

test_all_that_was_released_is_still_so() {
	holds $released 'field weir_fetch.extent at 56'
	same '' "$(comm -23 $released "$scratch/now")"
}

test_every_addition_is_pinned() {
	same '' "$(comm -13 $released "$scratch/now")" || { echo 'run make abi-additions' && false; }
}

test_the_uapi_is_the_same_on_every_architecture() {
	local target

	describe x86_64-linux-gnu >"$scratch/usual"
	holds "$scratch/usual" 'number WEIR_IOC_FETCH'
	for target in i386-linux-gnu armv7-linux-gnueabihf aarch64-linux-gnu s390x-linux-gnu; do
		describe $target | diff "$scratch/usual" -
	done
}

# Padding would carry whatever the kernel's stack held, and could never be given a meaning.
test_no_uapi_struct_has_padding() {
	local header

	for header in include/uapi/linux/*.h; do
		gcc -fsyntax-only -Wpadded -Werror -Iinclude/uapi -xc "$header"
	done
}

test_the_offline_tools_read_each_format_whole() {
	local format store

	for format in 1 2; do
		unpack_stores $format
		for store in stopped crashed; do
			has "$(weir verify "$scratch/$store")" sound
		done
		weir dump "$scratch/stopped" --json | agrees records
	done
}

cd "$(dirname "$0")/../.." || exit
PATH=$PWD/build/bin:$PATH
describe >"$scratch/now" || exit
run_tests </dev/null
