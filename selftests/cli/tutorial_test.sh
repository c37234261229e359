#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The tutorial's commands, typed in order, print what the page shows.
# shellcheck source=selftests/common/tap.sh
. "$(dirname "$0")/../common/tap.sh"

# prints COMMAND EXPECTED, where "..." in EXPECTED stands for any text. As on the reader's terminal,
# errors count as output. A command may fail only if the page shows a message from weir.
prints() {
	local pattern=${2%$'\n'} actual special status=0

	for special in "\\" '[' '*' '?' '('; do
		pattern=${pattern//"$special"/"\\$special"}
	done
	actual=$(trap - ERR && eval "$1" 2>&1) || status=$?
	# shellcheck disable=SC2053 # the right side is a pattern
	[[ $actual == ${pattern//.../*} && ($status == 0 || $2 == *'weir: '*) ]] && return
	printf '$ %s\nthe page shows:\n%sbut with status %d it printed:\n%s\n' "$1" "$2" $status "$actual"
	return 1
}

test_each_command_prints_what_the_page_shows() {
	local line inside='' commands=() outputs=() i bad=0

	while IFS= read -r line; do
		case $inside:$line in
		':```console') inside=1 ;;
		'1:```') inside='' ;;
		'1:$ '*) commands+=("${line#'$ '}") outputs+=('') ;;
		1:*) outputs[-1]+=$line$'\n' ;;
		esac
	done <docs/guide/tutorial.md
	for i in "${!commands[@]}"; do
		prints "${commands[i]}" "${outputs[i]}" || bad=1
	done
	((${#commands[@]} && !bad))
}

cd "$(dirname "$0")/../.." || exit
run_tests </dev/null
