#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Each fuzz target on its seeds, on the inputs that once failed, and for a short run.
# shellcheck source=selftests/common/tap.sh
. "$(dirname "$0")/../common/tap.sh"
cd "$(dirname "$0")/../.." || exit
# shellcheck source=selftests/fuzz/inputs.sh
. selftests/fuzz/inputs.sh

readonly seed=${WEIR_SEED:-1} usual_runs=50000
# These take longer over an input.
declare -rA runs=([conf]=3000 [lines]=5000 [login]=5000 [pack]=3000 [produced]=10000
	[segment]=5000 [short_batch]=5000 [store]=2000)

# fuzz TARGET ARGUMENT...: sets inputs, accepted, and resealed for those accepted with a new CRC.
fuzz() {
	mkdir -p build/fuzz/found
	if ! "build/fuzz/bin/$1" -timeout=60 -artifact_prefix="build/fuzz/found/$1-" "${@:2}" \
		>"$scratch/fuzzed" 2>&1; then
		tail -n 60 "$scratch/fuzzed"
		return 1
	fi
	IFS=' (' read -r _ accepted _ inputs resealed _ < <(grep '^accepted ' "$scratch/fuzzed")
}

try_target() {
	local corpus=$scratch/$1 accepted inputs resealed seeds

	copy_seeds "$1" "$corpus"
	seeds=("$corpus"/*)
	fuzz "$1" "${seeds[@]}"
	((inputs >= ${#seeds[@]}))
	same "$inputs" "$accepted"

	copy_findings "$1" "$corpus"
	seeds=("$corpus"/*)
	# The values that it sees compared include addresses, which differ from run to run.
	fuzz "$1" -seed="$seed" -runs="${runs[$1]:-$usual_runs}" -use_cmp=0 -reload=0 \
		-len_control=0 "$corpus"
	((accepted > ${#seeds[@]} && accepted < inputs))
	! grep -q SEALS_ITS_INPUT "selftests/fuzz/targets/$1.c" || ((resealed))
}

env -u MAKEFLAGS -u MAKELEVEL make -s fuzzers >&2 || exit
for source in selftests/fuzz/targets/*.c; do
	target=$(basename "$source" .c)
	eval "test_$target() { try_target $target; }"
done
run_tests </dev/null
