#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Kill QEMU under load and during recovery, and judge what each next boot finds.
#
# WEIR_CUTS is how many times, and WEIR_SEED picks the loads and the moments. A round resumes a
# guest that was saved before it touched its disk: it knows as little as a new boot, and is cheaper.
# WEIR_LOAD is crash or bank, and WEIR_MODULE is a module to load in place of the built one.
# This suite boots guests.
set -euo pipefail
# shellcheck source=selftests/vm/common.sh
. "$(dirname "$0")/../vm/common.sh"
# shellcheck source=selftests/vm/machine.sh
. "$vm/machine.sh"
# shellcheck source=selftests/common/cases.sh
. "$vm/../common/cases.sh"

select_cases ext4 xfs

readonly cuts=${WEIR_CUTS:-6} seed=${WEIR_SEED:-1} kernel=${WEIR_KERNEL:-distro}
readonly load=${WEIR_LOAD:-crash}
readonly boot_modules=(virtio_pci virtio_blk virtio_console ext4 xfs zstd)
readonly filesystems=("${cases[@]}")
readonly helpers=$build/selftests/helpers wait_seconds=300
# A store takes up to 25 cuts, and each file system gets at least one store.
readonly stores=$((cuts > 50 ? (cuts + 24) / 25 : 2))

# A cut under load comes up to linger_us after a line of progress. For the bank, that is long enough
# to meet a checkpoint.
case $load in
crash) readonly progress='^(synced|will)' linger_us=20000 last_line='^surveyed' ;;
bank) readonly progress='^(fed|posted|booked)' linger_us=2500000 last_line='^closed' ;;
*) die "WEIR_LOAD is crash or bank" ;;
esac

make_initramfs() {
	local root=$tmp/root

	make_boot_archive "$tmp/boot.cpio"
	mkdir "$root"
	install -m 755 "$vm/cut-init" "$root/init"
	cp "$helpers/crash-round" "$root/"
	cp "${WEIR_MODULE:-$(module_dir "$kernel_dir")/weir.ko}" "$root/weir.ko"
	strip -g "$root/weir.ko"
	ldd "$root/crash-round" | grep -o '/[^ ]*' | xargs cp -L --parents -t "$root"
	archive "$root" | cat "$tmp/boot.cpio" - >"$initramfs"
}

make_disk() {
	rm -f "$tmp/disk"
	truncate -s 320M "$tmp/disk"
	case $1 in
	ext4) mkfs.ext4 -q -b 4096 "$tmp/disk" ;;
	xfs) mkfs.xfs -q "$tmp/disk" ;;
	esac
}

# Without ioeventfd, a line is in port.out before the guest's write() returns. The host's cache
# outlives QEMU, so the host need not sync the disk.
power_on() {
	local memory=256M

	[[ $kernel != debug ]] || memory=768M
	: >"$tmp/port.out"
	setpriv --pdeathsig KILL "${qemu[@]}" -m $memory -initrd "$initramfs" \
		-append "$cmdline loglevel=5" -serial "file:$tmp/console" \
		-drive "file=$tmp/disk,format=raw,if=virtio,cache=unsafe" \
		-device virtio-serial-pci,ioeventfd=off,max_ports=2 \
		-chardev "pipe,id=port,path=$tmp/port" -device virtserialport,chardev=port \
		"$@" </dev/null >"$tmp/qemu" 2>&1 &
	guest=$!
}

# Fails if the guest had ended by itself.
power_off() {
	local status=0

	kill -KILL "$guest" || true
	wait "$guest" || status=$?
	((status == 128 + 9))
} 2>/dev/null

# await COUNT PATTERN: until the guest has written so many such lines.
await() {
	(($(grep -cE -m "$1" "$2" < <(exec timeout $wait_seconds tail -c +1 -f -s 0.1 \
		--pid="$guest" "$tmp/port.out" 2>/dev/null)) == $1))
}

save_guest() {
	make_disk ext4
	power_on -monitor "pipe:$tmp/monitor"
	await 1 '^ready' || return
	printf '%s\n' 'migrate_set_parameter max-bandwidth 10G' \
		"migrate \"exec:cat >$state\"" quit >"$tmp/monitor.in"
	wait "$guest"
	[[ -f $state ]]
}

sleep_us() {
	sleep "$(($1 / 1000000)).$(printf %06d $(($1 % 1000000)))"
}

# Moments go by the guest's progress, so that a slow host tests as much as a fast one.
await_moment() {
	local began

	await 1 '^recovering' || return
	began=${EPOCHREALTIME/[.,]/}
	if [[ $1 == midway ]]; then
		await 1 '^midway'
		return
	elif [[ $1 == recovery ]]; then
		sleep_us $((recovery_us * (RANDOM % 80) / 100))
		return
	fi
	await 1 '^recovered' || return
	recovery_us=$((${EPOCHREALTIME/[.,]/} - began))
	case $1 in
	load) await $((1 + RANDOM % 120)) "$progress" && sleep_us $((RANDOM * linger_us >> 15)) ;;
	survey) await 1 "$last_line" ;;
	esac
}

# play_round FILESYSTEM ROUND MOMENT
play_round() {
	local status=0

	power_on -incoming "exec:cat $state"
	echo "$1 $RANDOM$RANDOM $2 $EPOCHSECONDS $store $load $3" >"$tmp/port.in"
	await_moment "$3" || status=1
	power_off || status=1
	# The last line may be cut short.
	head -n "$(wc -l <"$tmp/port.out")" "$tmp/port.out" | sed /^midway/d >>"$tmp/history"
	echo cut >>"$tmp/history"
	if ! grep -q '^recovered' "$tmp/port.out"; then
		in_recovery=$((in_recovery + 1))
		[[ $3 != midway ]] || midway=$(sed -n 's/^midway //p' "$tmp/port.out")
	fi
	((status == 0)) && ! grep -aqE "$complaint|^# " "$tmp/console"
}

# play_rounds FILESYSTEM CUTS
# A cut that goes by the clock may miss the recovery, so in the third round the guest holds its
# attach part of the way through. A store with no such cut fails.
play_rounds() {
	local round moment

	make_disk "$1"
	: >"$tmp/history"
	in_recovery=0 midway=''
	for ((round = 1; round <= $2; round++)); do
		moment=load
		((round <= 3 || RANDOM % 5)) || moment=recovery
		((round != 3)) || moment=midway
		play_round "$1" "$round" $moment || return
	done
	play_round "$1" "$round" survey && [[ $midway ]]
}

# A round may fail because an earlier cut lost something, so run the judge even then.
try_store() {
	local status=0

	play_rounds "$@" || status=1
	"$helpers/$load-judge" <"$tmp/history" >"$tmp/verdict" && return $status
}

explain() {
	local kept

	kept=$(mktemp -d -t weir-powercut-failure.XXXXXX)
	cp --sparse=always "$tmp"/{disk,history,console} "$kept/"
	head -qn 40 "$tmp"/{qemu,console,verdict} | sed 's/^/# /'
	echo "# seed $seed; the disk and the history are in $kept"
}

prepare_place() {
	mkdir -p "$tmp"
	mkfifo "$tmp"/{port,monitor}.in
	touch "$tmp"/{monitor.out,history,verdict}
}

report_store() {
	local store=$1 tmp=$tmp/$1 filesystem=${filesystems[$1 % ${#filesystems[@]}]}
	local share=$(((cuts + stores - 1 - $1) / stores))

	prepare_place
	RANDOM=$((seed * 1000 + $1))
	if try_store "$filesystem" $share; then
		echo "ok $(($1 + 1)) $share cuts on $filesystem"
		echo "# $in_recovery during recovery, one as it opened $midway; $(<"$tmp/verdict")"
	else
		echo "not ok $(($1 + 1)) $share cuts on $filesystem"
		explain
	fi
}

[[ $cuts =~ ^[1-9][0-9]*$ && $seed =~ ^[0-9]+$ ]] || die "WEIR_CUTS and WEIR_SEED are numbers"
((cuts >= 3 * stores)) || die "WEIR_CUTS must be at least $((3 * stores)), to reach a recovery"
kernel_dir=$("$vm/kernel" "$kernel")
tmp=$(mktemp -d -t weir-powercut.XXXXXX)
readonly initramfs=$tmp/initramfs state=$tmp/state
trap 'rm -rf "$tmp"' EXIT
prepare_place
choose_machine
make_initramfs
echo "TAP version 13"
echo "1..$stores"
save_guest || { explain && die "the guest could not be saved"; }

# A store for each CPU at a time, reported in order.
failed=0 pids=() together=$(nproc)
for ((store = 0; store < stores + together - 1; store++)); do
	if ((store < stores)); then
		report_store $store >"$tmp/report$store" &
		pids[store]=$!
	fi
	oldest=$((store + 1 - together))
	((oldest >= 0)) || continue
	wait "${pids[oldest]}" && grep -q ^ok "$tmp/report$oldest" || failed=1
	cat "$tmp/report$oldest"
done
exit $failed
