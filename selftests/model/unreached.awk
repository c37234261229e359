# SPDX-License-Identifier: GPL-2.0
# Reads each model's origins, "pan -d" table and report. Prints the lines that no search reached.
# Spin judges each copy of an inline by itself, but no caller takes all of a function's branches.

FILENAME ~ /origins$/ {
	model += FNR == 1
	origin[FNR] = $0
	next
}

/^proctype / { process = $2 }
/^unreached in proctype / { process = $4 }

$1 == "state" && match($0, /\.pml:[0-9]+/) {
	ways_out[model, process, $2]++
	line_of[model, process, $2] = origin[substr($0, RSTART + 5, RLENGTH - 5)]
}

$2 == "state" && !/"-end-"/ { missed[model, process, $3 + 0] = 1 }

END {
	# To stand at a choice is not to have taken any of its branches.
	for (state in ways_out)
		if (ways_out[state] == 1)
			reached[line_of[state]] += !(state in missed)
	for (line in reached)
		if (!reached[line])
			print line
}
