#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Spin finds no fault in the models, and finds the expected one when a step is taken out.
# WEIR_MODEL_LARGE=1 raises their bounds. See docs/internals/ordering.md.
# shellcheck source=selftests/common/tap.sh
. "$(dirname "$0")/../common/tap.sh"

models=$(cd "$(dirname "$0")" && pwd) || exit
readonly models names=(tail fence scribble reuse wake short ticker staging)
# A small search takes less time than the compiler would to speed it up.
bounds=-ULARGE optimisation=-O0
[[ ! ${WEIR_MODEL_LARGE:-} ]] || bounds=-DLARGE optimisation=-O1

# flatten DIRECTORY MODEL DEFINITION...: Spin's reports confuse included files, so give it only one.
flatten() {
	mkdir -p "$scratch/$1"
	cd "$scratch/$1" || return
	gcc -E -undef -nostdinc -x c "${@:3}" "$models/$2.pml" | awk '
		/^# [0-9]/ { line = $2; file = $3; gsub(/.*\/|"/, "", file); next }
		{ print; print file ":" line++ >"origins" }' >flat.pml
}

# compile OPTION...
compile() {
	gcc -w -pipe -DMEMLIM=1800 "$@" -o pan pan.c
}

# The judges look at every state in which nothing can move, so Spin need not (-E).
search() {
	./pan -E -m100000 "$@" >report || :
	grep -E '^(pan|error|Warning)|errors:|states, stored' report
}

# Spin counts no error for a search that ran out of depth or memory.
is_exhaustive() {
	grep -q 'errors: 0$' report &&
		! grep -qE 'Search not completed|depth too small|MEMLIM|out of memory' report
}

# With no statements merged (-o3), so that the table shows each.
verify() {
	[[ ! -e $scratch/$1/table ]] || return 0
	flatten "$1" "$1" $bounds
	spin -o3 -a flat.pml
	compile $optimisation ${WEIR_MODEL_LARGE:+-DCOLLAPSE}
	search -a -w22
	is_exhaustive
	./pan -d >table
}

unreached() {
	local name files=()

	for name; do
		files+=("$scratch/$name"/{origins,table,report})
	done
	awk -f "$models/unreached.awk" "${files[@]}" | sort -V
}

# is_caught MODEL SWITCH PROPERTY
is_caught() {
	flatten "$1-$2" "$1" "-D$2" "-DONLY=${3/endless_run/0}"
	spin -a flat.pml
	if [[ $3 == endless_run ]]; then
		compile
		search -a -w20
		holds report 'pan:1: acceptance cycle'
	else
		compile -DSAFETY
		search -w20
		grep -q '^pan:1: assertion violated  *(' report
	fi
}

for name in "${names[@]}"; do
	eval "test_${name}_holds() { verify $name; }"
done
while read -r name switch property; do
	[[ $name != '#' ]] || continue
	eval "test_${name}_with_${switch}_gives_$property() { is_caught $name $switch $property; }"
done <"$models/removals"

test_every_line_is_reached() {
	local name lines

	for name in "${names[@]}"; do
		verify "$name"
	done
	lines=$(unreached "${names[@]}")
	same '' "$lines"
}

test_every_switch_is_tried() {
	same "$(grep -ohE '\bNO_[A-Z_]+' "$models"/*.pml | sort -u)" \
		"$(grep -oE '\bNO_[A-Z_]+' "$models/removals" | sort -u)"
}

test_a_line_that_is_not_reached_is_noticed() {
	local line

	verify tail
	line=$(grep -n 'timeouts_left--' "$models/library.pml")
	has "$(unreached tail)" "library.pml:${line%%:*}"
}

test_a_search_cut_short_is_noticed() {
	flatten cut staging
	spin -a flat.pml
	compile -DSAFETY -UMEMLIM -DMEMLIM=64
	search -w18 -m20
	holds report 'max search depth too small'
	refused 1 '' is_exhaustive
	search -w24
	holds report MEMLIM
	refused 1 '' is_exhaustive
}

run_tests </dev/null || exit
for name in "${names[@]}"; do
	[[ -f $scratch/$name/report ]] || continue
	awk -v name="$name" '/states, stored/ { print "# " name ": " $1 " states" }' \
		"$scratch/$name/report"
done
