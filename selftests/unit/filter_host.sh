#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The filter language needs no module, so it is tested natively, under the sanitizers.
# shellcheck source=selftests/common/tap.sh
. "$(dirname "$0")/../common/tap.sh"

readonly seed=${WEIR_SEED:-1} expressions=${WEIR_EXPRESSIONS:-4000}
readonly library=(lib/core/{array,crc32c,error,record}.c lib/ext/filter/*.c)
# make coverage names a compiler that counts lines.
read -ra compiler <<<"${WEIR_NATIVE_CC:-gcc}"
readonly flags=(-std=gnu11 -D_GNU_SOURCE= -Wall -Wextra -Werror -g -pthread
	'-fsanitize=address,undefined' -fno-sanitize-recover=all
	-Iinclude -Iinclude/uapi -Ilib/include -Ilib -Iselftests
	-ffunction-sections '-Wl,--gc-sections')

# build PROGRAM SOURCE...: a source can stand in for one of the library's.
build() {
	"${compiler[@]}" "${flags[@]}" -o "$scratch/$1" "${@:2}" "$scratch/filter.a" -lsqlite3 -lpcre2-8
}

build_all() {
	local source

	for source in "${library[@]}" selftests/common/check.c; do
		"${compiler[@]}" "${flags[@]}" -c -o "$scratch/${source##*/}.o" "$source" || return
	done
	ar rcs "$scratch/filter.a" "$scratch"/*.o &&
		build cases selftests/native/filter-cases.c &&
		build oracle selftests/native/filter-oracle.c
}

test_answers() {
	"$scratch/cases" answers
}

test_severities_have_names() {
	"$scratch/cases" severities
}

test_a_filter_is_named_by_its_text() {
	"$scratch/cases" names
}

test_errors_point_at_their_columns() {
	"$scratch/cases" errors
}

test_limits() {
	"$scratch/cases" limits
}

test_garbage_is_refused_or_runs() {
	"$scratch/cases" garbage
}

test_bytes_that_change_underfoot() {
	"$scratch/cases" changing
}

test_agrees_with_sqlite() {
	"$scratch/oracle" "$seed" "$expressions"
}

test_sqlite_notices_a_wrong_operator() {
	sed '/"<="/s/WEIR_LESS | WEIR_EQUAL/WEIR_LESS/' lib/ext/filter/scan.c >"$scratch/wrong.c"
	build wrong -Ilib/ext/filter selftests/native/filter-oracle.c "$scratch/wrong.c"
	refused 1 "SQLite says" "$scratch/wrong" "$seed" "$expressions"
	holds "$scratch/err" ' <= '
}

cd "$(dirname "$0")/../.." || exit
# The leak checker needs ptrace, which containers often forbid.
export ASAN_OPTIONS=${ASAN_OPTIONS:-detect_leaks=0}
build_all || exit
run_tests </dev/null
