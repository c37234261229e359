#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# shellcheck disable=SC2016,SC2317
# The contract of selftests/vm/run, and how "make test" selects and counts.
# This suite boots guests.
set -u
# shellcheck source=selftests/common/cases.sh
. "$(dirname "$0")/../common/cases.sh"

vm=$(cd "$(dirname "$0")/../vm" && pwd)
work=$(mktemp -d /tmp/weir-runner.XXXXXX)
trap 'rm -rf "$work"' EXIT
mkdir "$work/it's, here"
cd "$work/it's, here" || exit
count=0 failed=0

# check NAME COMMAND...
check() {
	count=$((count + 1))
	if "${@:2}"; then
		echo "ok $count $1"
	else
		echo "not ok $count $1"
		tail -n 20 err | sed 's/^/# /'
		failed=1
	fi
}

guest() {
	"$vm/run" --no-build "$@" >out 2>err
	status=$?
}

reported() {
	grep -qxF -- "$1" err
}

failed_with() {
	((status == 255)) && grep -q -- "$1" err
}

# counts EXPECTED STATUS LINE...: what the tally makes of a suite.
counts() {
	printf '%s\n' '#@ expect s' '#@ begin s' "${@:3}" "#@ end $2 0" | "$vm/tally" >err
	[[ $(tail -n 1 err) == "$1" ]]
}

# lists EXPECTED ARGUMENT...: what run-suites would run, as names with a space after each.
lists() {
	"$vm/../run-suites" --list "${@:2}" >err 2>&1
	[[ $(sed 's,^[a-z/]*/,,' err | tr '\n' ' ') == "$1" ]]
}

# selects CASES EXPECTED SUITE...: what the tally makes of the suites, with those cases selected.
selects() {
	local word

	{
		for word in $1; do echo "#@ want $word"; done
		printf '%s\n' "${@:3}" | WEIR_KERNEL=host WEIR_CASES=$1 "$vm/each-suite" 600
	} | "$vm/tally" >err
	[[ $(tail -n 1 err) == "$2" ]]
}

case_guest() {
	head -c 3000000 /dev/urandom >input
	truncate -s 8M extra
	cat >probe <<-'END'
		exec 3>&1 >&2
		cat /dev/stdin >&3
		printf 'arguments'; printf ' <%s>' "$@" | tr '\n' N; echo
		echo "directory $PWD"
		echo "user $(id -u), cpus $(nproc)"
		echo "store $(stat -f -c %T /var/lib/weir)"
		echo "extra $(cat /sys/block/vdb/size)"
		echo "network $(ls /sys/class/net) $(cat /sys/class/net/lo/flags)"
		[ -d /sys/module/weir ] && [ -f "$WEIR_KO" ] && echo loaded
		touch new /etc/new 2>&1 | grep -c Read-only | sed 's/^/read-only /'
		touch /tmp/new /run/new /dev/shm/new && echo writable
		[ -e /sys/fs/cgroup/cgroup.procs ] && [ -e /dev/pts/ptmx ] && echo mounts
		command -v weir >/dev/null && pkg-config --exists weir && [ -f "$WEIR_YNL" ] &&
			echo tools
		# "mount -o loop" keeps the device open for writing, which the debug kernel refuses.
		truncate -s 300M /tmp/xfs && mkfs.xfs -q /tmp/xfs &&
			mount "$(losetup -f --show /tmp/xfs)" /mnt && echo modules
		echo kept >/var/lib/weir/.note
		sleep 1000 >&3 &
		exit 7
	END
	guest --disk disk --extra-disk extra -- sh probe '' 'a  b' "'\"\$x\\" $'1\n2' '*' <input
	check "the status is the command's, though it left a process behind" test "$status" = 7
	check "input and output pass byte for byte" cmp -s input out
	check "arguments keep their quoting" \
		reported "arguments <> <a  b> <'\"\$x\\> <1N2> <*>"
	check "the current directory is kept, even under /tmp" reported "directory $PWD"
	check "root, on two CPUs" reported "user 0, cpus 2"
	check "the store is on ext4" reported "store ext2/ext3"
	check "an extra disk is attached" reported "extra 16384"
	check "the only network is loopback, which is up" reported "network lo 0x9"
	check "the module is loaded" reported loaded
	check "the host's files are read-only" reported "read-only 2"
	check "the guest has its own scratch space" reported writable
	check "cgroups and terminals are mounted" reported mounts
	check "the built tools are found" reported tools
	check "the guest kernel's modules load on demand" reported modules

	guest --disk disk --no-load <<-'END'
		cat /var/lib/weir/.note
		[ -d /sys/module/weir ] || echo unloaded
		echo '<4>WARNING: made up by the test' >/dev/kmsg
	END
	check "with no command, a shell reads the input; --disk is kept" grep -qx kept out
	check "--no-load leaves the module out" grep -qx unloaded out
	check "a kernel warning gives 255 and the log" failed_with 'WARNING: made up'
}

case_publish() {
	local peer=$vm/../infra/published.py port runner

	port=$("$peer" free-port)
	: >out
	"$vm/run" --no-build --no-load --timeout 300 --publish "$port" -- "$peer" serve "$port" \
		>out 2>err </dev/null &
	runner=$!
	while [[ ! -s out ]] && kill -0 "$runner" 2>/dev/null; do sleep 0.1; done
	check "a published port is reached from the guest's own loopback" "$peer" address "$port"
	check "it listens on the host's loopback alone" \
		test "$(grep -ho "[0-9A-F]*:$(printf %04X "$port") 0*:0000 0A" /proc/net/tcp{,6} |
			cut -d : -f 1)" = 0100007F
	check "500 connections at once each get their own bytes" "$peer" many "$port"
	check "a stalled connection holds up no other, and loses nothing" "$peer" stall "$port"
	check "closes pass both ways" "$peer" closes "$port"
	guest --publish "$port" -- true </dev/null
	check "a port that is taken is named" failed_with "127.0.0.1:$port: Address already in use"
	check "the last reply arrives though the server exits" "$peer" last "$port"
	check "and the guest ends well" wait "$runner"
	guest --publish 65536 -- true </dev/null
	check "a port that cannot be is wrong usage" test "$status" = 2
}

case_panic() {
	guest -- sh -c 'echo c >/proc/sysrq-trigger' </dev/null
	check "a panic gives 255 and the log" failed_with 'Kernel panic'
}

case_power_cut() {
	: >out
	"$vm/run" --no-build --timeout 300 --pidfile pid -- sh -c 'echo up; sleep 1000' \
		>out 2>err </dev/null &
	while [[ ! -s out ]] && kill -0 $! 2>/dev/null; do sleep 0.1; done
	kill -KILL "$(<pid)"
	wait $!
	status=$?
	check "a power cut gives 255" failed_with 'lost power'
	check "output from before the cut is kept" grep -qx up out
}

case_timeout() {
	guest --timeout 1 -- sleep 1000 </dev/null
	check "a time-out gives 255" failed_with 'timed out'
}

case_unknown_kernel() {
	guest --kernel 2.4 -- true </dev/null
	check "an unknown kernel is named" failed_with "no kernel '2.4'"
}

case_tally() {
	check "passes are counted" counts '2 passed, 0 failed' 0 1..2 'ok 1 a' 'ok 2 b'
	check "a failure is counted once" counts '1 passed, 1 failed' 1 1..2 'ok 1 a' 'not ok 2 b'
	check "a skip is a failure" counts '0 passed, 1 failed' 0 1..1 'ok 1 a # SKIP why'
	check "a short plan is a failure" counts '1 passed, 1 failed' 0 1..2 'ok 1 a'
	check "a crash is a failure" counts '1 passed, 1 failed' 139 1..1 'ok 1 a'
	check "a suite that never ran is a failure" \
		counts '1 passed, 1 failed' 0 1..1 'ok 1' '#@ expect t'
}

case_suites() {
	check "a suite is found by its name" lists 'crc_test ' crc
	check "a suite is found by its path" lists 'crc_test ' selftests/unit/crc_test.c
	check "a folder names all its suites" lists 'released_host.sh released_test.sh ' released/
	check "a suite can be left out" lists 'released_test.sh ' released --except released_host
	check "--no-guest leaves out what boots one" lists 'conf_host.sh ' --no-guest conf rewind crc
	check "an unknown suite is an error" \
		lists "run-suites: no suite or folder 'x' in selftests/ " crc x
	check "no two suites have one name" \
		test -z "$("$vm/../run-suites" --list | sed 's,.*/,,; s,\.sh$,,' | sort | uniq -d)"
}

case_cases() {
	local shell=$work/shell_host.sh c=$work/c_test kselftest

	cat >"$shell" <<-END
		. "$vm/../common/tap.sh"
		test_1_apple() { :; }
		test_apricot() { :; }
		test_plum() { false; }
		run_tests
	END
	cat >"$c.c" <<-'END'
		#include "common/cases.h"
		FIXTURE(fruit) {};
		FIXTURE_SETUP(fruit) {}
		FIXTURE_TEARDOWN(fruit) {}
		FIXTURE_VARIANT(fruit) {};
		FIXTURE_VARIANT_ADD(fruit, ripe) {};
		FIXTURE_VARIANT_ADD(fruit, green) {};
		TEST_F(fruit, pear) {}
		TEST(cherry) {}
		TEST(sloe) { ASSERT_TRUE(0); }
		TEST_HARNESS_MAIN
	END
	kselftest=$("$vm/kernel" source)/tools/testing/selftests
	gcc -w -D_GNU_SOURCE= -I"$vm/.." -I"$kselftest" -o "$c" "$c.c" "$vm/../common/check.c"

	check "with no cases named, all run" selects '' '5 passed, 2 failed' "$shell" "$c"
	check "a shell case runs alone" selects apricot '1 passed, 0 failed' "$shell"
	check "a prefix selects, with or without a number" selects ap '2 passed, 0 failed' "$shell"
	check "a case that is named twice runs once" selects '1 apple' '1 passed, 0 failed' "$shell"
	check "a C case runs in every variant" selects pe '2 passed, 0 failed' "$c"
	check "a full name selects one variant" selects fruit.ripe.pear '1 passed, 0 failed' "$c"
	check "a selected case can fail" selects 'plum sloe' '0 passed, 2 failed' "$shell" "$c"
	check "a suite may have none of the cases" selects cherry '1 passed, 0 failed' "$shell" "$c"
	check "an unknown case is a failure" selects 'cherry fig' '1 passed, 1 failed' "$shell" "$c"
	check "and is named" reported "FAILED no case matches 'fig'"
	check "an empty suite is a failure if no case was named" counts '0 passed, 1 failed' 4 1..0
}

select_cases guest publish panic power_cut timeout unknown_kernel tally suites cases
echo "TAP version 13"
for name in "${cases[@]}"; do
	"case_$name"
done
echo "1..$count"
exit $failed
