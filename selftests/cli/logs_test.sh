#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Logs come back byte for byte through each way in and out, also after a reload.
# Every *.log in the directory $WEIR_LOGS is tried too.
# shellcheck source=selftests/common/tap.sh
. "$(dirname "$0")/../common/tap.sh"

export LC_ALL=C
readonly ways=(write staged direct)

make_logs() {
	local line bytes

	RANDOM=2024
	for ((line = 0; line < 500; line++)); do
		printf '%d host app[%d]: %*s\r\n' $line $RANDOM $((RANDOM % 300)) message
	done >"$scratch/crlf.log"
	for ((line = 0; line < 500; line++)); do
		printf -v bytes '\\x%02x' $((line % 256)) $((RANDOM % 256)) $((RANDOM % 256))
		printf '\0%b\xff\xc0\x80\n\n' "$bytes"
	done >"$scratch/binary.log"
	printf '%70000s\nno final newline' long >"$scratch/unterminated.log"
}

# Busybox starts ten times faster in a guest than the host's programs do.
cmp() {
	/run/vm/busybox cmp "$@"
}

# read() ends every line. It waits at the end, so only the log's length is asked for.
check_read() {
	/run/vm/busybox head -c "$(/run/vm/busybox stat -c %s "$2")" "/dev/weir/$1" | cmp "$2"
}

check_all() {
	local way index

	for index in "${!logs[@]}"; do
		for way in "${ways[@]}"; do
			weir consume "$way.$index" --raw | cmp "${logs[index]}"
			check_read "$way.$index" "$scratch/ended.$index"
		done
	done
}

test_1_every_way_in() {
	local index

	for index in "${!logs[@]}"; do
		# shellcheck disable=SC1003
		sed '$a\' "${logs[index]}" >"$scratch/ended.$index"
		weir create "write.$index" --size 64M
		weir create "staged.$index" --size 64M --preset log
		weir create "direct.$index" --size 64M --direct
		/run/vm/busybox dd if="${logs[index]}" of="/dev/weir/write.$index" bs=1021
		weir produce "staged.$index" "${logs[index]}"
		weir produce "direct.$index" "${logs[index]}"
	done
	check_all
	has "$(weir consume direct.0 -c 1 --json)" '"attested":false'
}

test_2_lines_over_the_limit_rejoin() {
	weir create split --size 4M --max-record 1K
	cat "$scratch/unterminated.log" >/dev/weir/split
	weir consume split --raw | cmp "$scratch/unterminated.log"
}

test_3_copy_as_json() {
	weir create copy --size 4M
	weir consume write.1 --json | weir produce copy --json
	weir consume split --json | weir produce copy --json
	weir consume copy --raw | cmp <(cat "$scratch"/{binary,unterminated}.log)
}

test_4_after_a_reload() {
	eventually rmmod weir
	insmod "$WEIR_KO"
	check_all
}

make_logs
logs=("$scratch"/{crlf,binary,unterminated}.log)
[[ -z ${WEIR_LOGS:-} ]] || logs+=("$WEIR_LOGS"/*.log)
run_tests </dev/null
