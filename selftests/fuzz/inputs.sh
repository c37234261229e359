# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# For scripts that run the fuzz targets, from the top of the tree.

# The leak checker needs ptrace, which containers often forbid.
export ASAN_OPTIONS=${ASAN_OPTIONS:-detect_leaks=0}
export UBSAN_OPTIONS=${UBSAN_OPTIONS:-print_stacktrace=1}

# copy_seeds TARGET DIRECTORY: its files, or each line of its list with printf's escapes undone.
# The gateway's are made each time, so that they follow its table of messages.
copy_seeds() {
	local seeds=selftests/fuzz/seeds/$1 line number=0

	mkdir -p "$2"
	if [[ -d $seeds ]]; then
		cp -L "$seeds"/* "$2"
		return
	fi
	if [[ ! -e $seeds.lines ]]; then
		/usr/bin/python3 -B selftests/serve/fuzz_seeds.py "$1" "$2"
		return
	fi
	while IFS= read -r line; do
		# JSON has escapes of its own.
		[[ $line == '{'* ]] || printf -v line %b "$line"
		number=$((number + 1))
		printf %s "$line" >"$2/line-$number"
	done <"$seeds.lines"
}

# copy_findings TARGET DIRECTORY: the inputs that once failed.
copy_findings() {
	[[ ! -d selftests/fuzz/findings/$1 ]] || cp "selftests/fuzz/findings/$1"/* "$2"
}
