# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# For suites in shell: each function named test_* is a test, and fails at its first failed command.
# Programs start slowly under emulation, so these helpers use only builtins.

# shellcheck source=selftests/common/cases.sh
. "${BASH_SOURCE[0]%/*}/cases.sh"

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
exec {silence}<> <(:)

# same EXPECTED ACTUAL
same() {
	[[ $1 == "$2" ]] && return
	printf 'expected %q\n but got %q\n' "$1" "$2"
	return 1
}

# has TEXT PART...
has() {
	local part

	for part in "${@:2}"; do
		[[ $1 == *"$part"* ]] && continue
		printf 'expected %q\n      in %q\n' "$part" "$1"
		return 1
	done
}

# refused STATUS MESSAGE COMMAND...: COMMAND exits with STATUS, and its errors include MESSAGE.
refused() {
	local status=0

	"${@:3}" >"$scratch/out" 2>"$scratch/err" || status=$?
	has "$(<"$scratch/err")" "$2" && same "$1" $status
}

# eventually COMMAND...: within a minute, or $patience seconds.
eventually() {
	local deadline=$((SECONDS + ${patience:-60}))

	until "$@"; do
		((SECONDS < deadline)) || { echo "timed out: $*" && return 1; }
		read -r -t 0.05 -u "$silence" || :
	done
}

# holds FILE TEXT
holds() {
	[[ -e $1 && $(<"$1") == *"$2"* ]]
}

# Whether a process is inside poll() or ppoll().
is_polling() {
	[[ $(<"/proc/$1/wchan") == *poll* ]]
}

kill_jobs() {
	local job

	for job in $(jobs -p); do
		kill -KILL "$job" 2>/dev/null || :
	done
}

run_tests() {
	local tests cases name line number=0 failed=0 status

	mapfile -t tests < <(compgen -A function test_)
	select_cases "${tests[@]#test_}"
	printf 'TAP version 13\n1..%d\n' ${#cases[@]}
	for name in "${cases[@]/#/test_}"; do
		# Not part of a condition, where bash would ignore set -e.
		(
			set -eEo pipefail
			trap 'echo "line $LINENO: $BASH_COMMAND" >&2' ERR
			trap kill_jobs EXIT
			"$name"
		) >"$scratch/log" 2>&1
		status=$?
		if ((status)); then
			while IFS= read -r line; do echo "# $line"; done <"$scratch/log"
			printf 'not '
			failed=1
		fi
		echo "ok $((++number)) ${name#test_}"
	done
	return $failed
}
