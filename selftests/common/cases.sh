# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Which of a shell suite's cases run. cases.h does the same for the suites in C.
#
# WEIR_CASES is a list of words, and each selects the cases whose names start with it. The number
# that some names begin with may be left out. With no words, every case runs.

# select_cases NAME...: put those that are selected in the array "cases". If there are none, exit
# with kselftest's status for a skip. The marks let vm/tally report a word that no suite matched.
select_cases() {
	local words word name selected

	read -ra words <<<"${WEIR_CASES:-}"
	cases=("$@")
	((${#words[@]})) || return 0
	cases=()
	for name; do
		selected=''
		for word in "${words[@]}"; do
			[[ $name == "$word"* || ${name#[0-9]*_} == "$word"* ]] || continue
			echo "#@ matched $word"
			selected=1
		done
		[[ ! $selected ]] || cases+=("$name")
	done
	((${#cases[@]})) || { echo "1..0 # no case here matches: ${words[*]}" && exit 4; }
}
