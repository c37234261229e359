#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The steps that the script "run" describes, with kcat. It administers only by asking for metadata
# and offsets, and by making a topic on demand.
set -euo pipefail

readonly name=$2 kcat=(kcat -b "$1")

# produce FIRST LAST
produce() {
	local partition

	for partition in 0 1 2; do
		seq $(($1 + partition)) 3 "$2" | sed 's/.*/k&:v&/' |
			"${kcat[@]}" -P -t "$name" -p $partition -K : -H "h=h$partition"
	done
}

# consume STEP COUNT
consume() {
	"${kcat[@]}" -X auto.offset.reset=earliest -c "$2" -f "$1 %p %o %k %s %h\n" \
		-G "$name" "$name" | sed 's/ h=/ /'
}

produce 0 299
consume first 300
produce 300 329
consume second 30
[[ $("${kcat[@]}" -L) == *"topic \"$name\" with 3 partitions"* ]]
[[ $("${kcat[@]}" -Q -t "$name:0:-1") == "$name [0] offset 110" ]]
printf 'lacks %s\n' created {first,second}-group committed listed altered trimmed \
	{group,topic}-deleted
