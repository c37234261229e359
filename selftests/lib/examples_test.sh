#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The examples, built as a user would build them, and the library's exports.
# shellcheck disable=SC2317 # the tests are called by name
set -u
# shellcheck source=selftests/common/cases.sh
. "$(dirname "$0")/../common/cases.sh"

top=$(realpath "$(dirname "$0")/../..")
work=$(mktemp -d)
topic=examples-$$
trap 'weir delete "$topic" >/dev/null 2>&1; rm -rf "$work"' EXIT
cd "$work" || exit

read -ra cflags < <(pkg-config --cflags weir)

# build NAME [--static]. It compiles only once, since that is slow in an emulated guest.
build() {
	local libs

	read -ra libs < <(pkg-config --libs "${@:2}" weir)
	[[ -f $1.o ]] || cc -Wall -Wextra -Werror "${cflags[@]}" -c "$top/tools/examples/$1.c" || return
	cc "${@:2}" -o "$1" "$1.o" "${libs[@]}"
}

round_trip() {
	weir create "$topic" --size 1M &&
		./producer "$topic" one '' $'a\eb' &&
		[[ $(./consumer "$topic") == $'0:0 one\n0:1 \n0:2 a.b' ]] &&
		weir delete "$topic"
}

shared() {
	build producer && build consumer && readelf -d consumer | grep -q 'libweir\.so\.' &&
		round_trip
}

static() {
	build producer --static && build consumer --static &&
		! readelf -d consumer | grep -q NEEDED && round_trip
}

missing_topic_is_named() {
	local message

	! message=$(./producer "$topic" x 2>&1) && [[ $message == "$topic: no such topic" ]] &&
		! message=$(./consumer "$topic" 2>&1) && [[ $message == "$topic: no such topic" ]]
}

# These two need no topic and no privilege, and check what they receive.
unprivileged() {
	local program=$work/$1

	chmod 755 "$work" && install "$top/build/examples/$1" "$program" &&
		setpriv --reuid 65534 --regid 65534 --clear-groups "$program" "${@:2}"
}

request_reply() {
	local replies

	replies=$(unprivileged request_reply 3 12 0) && [[ $replies == $'9\n144\n0' ]]
}

frames() {
	local report

	report=$(unprivileged frames) && [[ $report == "24 frames of 4 MiB arrived whole" ]]
}

# The step dies of a record that its output refuses, with the start of that batch already sent.
exactly_once() (
	set -o pipefail
	trap 'weir delete "$topic"; weir delete "$topic-out"' EXIT
	{ seq 600 && printf '%02000d\n' 0 && seq 100; } >input
	build exactly_once && weir create "$topic" --size 1M &&
		weir create "$topic-out" --size 1M --max-record 1K &&
		weir produce "$topic" <input && ! ./exactly_once "$topic" "$topic-out" &&
		weir consume "$topic-out" >output && [[ -s output && $(wc -l <output) -lt 600 ]] &&
		weir alter "$topic-out" --max-record 4K &&
		./exactly_once "$topic" "$topic-out" && ./exactly_once "$topic" "$topic-out" &&
		weir consume "$topic-out" | cmp input -
)

from_cxx() {
	local libs

	read -ra libs < <(pkg-config --libs weir)
	printf '%s\n' '#include <weir.h>' \
		'int main() { return weir_key_partition("abc", 3, 10) != 7; }' >main.cc
	c++ -Wall -Wextra -Werror "${cflags[@]}" -c main.cc && cc -o cxx main.o "${libs[@]}" && ./cxx
}

calls() {
	sed -nE 's/^[a-z].*[ *](weir_[a-z_]+)\(.*/\1/p' "$top"/lib/include/weir{,-filter}.h | sort
}

exports_match_the_header() {
	nm -D --defined-only "$(pkg-config --variable=libdir weir)/libweir.so" |
		sed -nE 's/.* T (.*)@@WEIR_.*/\1/p' | sort >exported
	[[ -s exported ]] && calls | diff - exported
}

every_call_has_a_man_page() {
	local name

	for name in $(calls); do
		[[ $(<"$top/docs/man/$name.3") == *"$name("* ]] || return
	done
}

select_cases shared static missing_topic_is_named request_reply frames exactly_once from_cxx \
	exports_match_the_header every_call_has_a_man_page
status=0
printf 'TAP version 13\n1..%d\n' ${#cases[@]}
for i in "${!cases[@]}"; do
	if "${cases[i]}" >log 2>&1; then
		echo "ok $((i + 1)) ${cases[i]}"
	else
		sed 's/^/# /' log
		echo "not ok $((i + 1)) ${cases[i]}"
		status=1
	fi
done
exit $status
