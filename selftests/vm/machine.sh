# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034,SC2154
# What every guest is made of. The caller sets kernel_dir, boot_modules and tmp.

readonly complaint='^(\[[^]]*\] *)*(WARNING:|BUG:|UBSAN:|Oops|Kernel panic|kernel BUG|'\
'watchdog: BUG:|INFO: task .* blocked|INFO: trying to register|rcu: INFO: .* stall)'

# Busybox and the modules that booting needs, unpacked and numbered in loading order.
make_boot_archive() {
	local root=$tmp/boot count=100 path

	mkdir -p "$root/bin" "$root/modules"
	cp "$(PATH=$kernel_dir/root/bin:$PATH command -v busybox)" "$root/bin/"
	modprobe -C /dev/null -d "$kernel_dir" -S "$(<"$kernel_dir/release")" --show-depends \
		-a "${boot_modules[@]}" | sed -n 's/^insmod \(.*[^ ]\) *$/\1/p' | awk '!seen[$0]++' |
		while read -r path; do
			case $path in
			*.xz) xz -dc "$path" ;;
			*.zst) zstd -qdc "$path" ;;
			*) cat "$path" ;;
			esac >"$root/modules/$((count++)).ko"
		done
	archive "$root" >"$1.$$"
	mv "$1.$$" "$1"
}

archive() {
	(cd "$1" && find . -mindepth 1 | cpio --quiet -o -H newc -R 0:0)
}

# An emulated guest reads the host's TSC. If it measures the rate itself on a busy host, its clock
# can run twenty times too fast. On x86, BogoMIPS is twice that rate in MHz.
clock_rate() {
	awk '/^bogomips/ { printf " tsc_early_khz=%d", $3 * 500; exit }' /proc/cpuinfo
}

choose_machine() {
	local machine

	machine=$(uname -m)
	[[ $kernel_dir != */arm64 ]] || machine=aarch64 WEIR_ACCEL=${WEIR_ACCEL:-tcg}
	case $machine in
	x86_64)
		qemu=(qemu-system-x86_64 -M q35)
		# Five levels of page tables cost a quarter more time where programs start often.
		emulated_cpu=max,-la57 cmdline='console=ttyS0 tsc=reliable no_timer_check'
		;;
	aarch64)
		qemu=(qemu-system-aarch64 -M 'virt,gic-version=max')
		emulated_cpu=max,pauth-impdef=on cmdline=console=ttyAMA0
		;;
	*) die "guests run on x86-64 and arm64 hosts only" ;;
	esac
	qemu+=(-nodefaults -no-user-config -display none -nic none -no-reboot
		-name 'weir,debug-threads=on' -kernel "$kernel_dir/vmlinuz")
	cmdline+=' panic=-1 oops=panic softlockup_panic=1'

	accel=${WEIR_ACCEL:-$(kvm_works && echo kvm || echo tcg)}
	cpus=2 one_cpu=''
	case $accel in
	kvm) qemu+=(-accel kvm -cpu host) ;;
	tcg)
		qemu+=(-accel 'tcg,thread=multi' -cpu "$emulated_cpu")
		# A booting kernel, and its crypto self-tests, patch code that the other CPU runs.
		# QEMU 7.2 may keep the breakpoint that is there meanwhile, and the boot then panics
		# or never ends. An init that starts the other CPU itself adds one_cpu to the line.
		cmdline+=' cryptomgr.notests'
		[[ $machine != x86_64 ]] || cmdline+=$(clock_rate) one_cpu='maxcpus=1 noreplace-smp'
		;;
	count)
		# A nanosecond is one instruction. Each turn of a string instruction counts as one.
		[[ $machine != x86_64 ]] || emulated_cpu+=,-erms,-fsrm
		qemu+=(-accel tcg -icount shift=0 -cpu "$emulated_cpu")
		cpus=1
		;;
	*) die "WEIR_ACCEL is kvm, tcg or count, not '$accel'" ;;
	esac
}

# /dev/kvm may exist and not work, so see once a boot whether a kernel gets as far as its root.
kvm_works() {
	local proof

	proof=$cache/kvm-$(</proc/sys/kernel/random/boot_id).log
	[[ -w /dev/kvm ]] || return
	[[ $(uname -m) != x86_64 ]] || grep -qwE 'vmx|svm' /proc/cpuinfo || return
	if [[ ! -f $proof ]]; then
		timeout -s KILL 20 "${qemu[@]}" -accel kvm -cpu host -m 1G -append "$cmdline" \
			-serial stdio </dev/null >"$proof.$$" 2>&1
		mv "$proof.$$" "$proof"
	fi
	grep -q 'Unable to mount root' "$proof"
}
