#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# What weir doctor makes of a host after a kernel upgrade. Each host is a tree of files, and its
# "modules" are objects with nothing but a module's description.
# shellcheck source=selftests/common/tap.sh
. "$(dirname "$0")/../common/tap.sh"

PATH=$(realpath "${WEIR_BUILD:-$(dirname "$0")/../../build}")/bin:$PATH
version=$(weir --version)
readonly version=${version#weir } old=6.1.0-9-amd64 new=6.1.0-10-amd64
readonly dkms=var/lib/dkms/weir/$version
readonly secure_boot=sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c

# put FILE [LINE...]
put() {
	mkdir -p "${1%/*}"
	printf '%s\n' "${@:2}" >"$1"
}

# host RUNNING [OTHER...]: enter a new tree with these kernels and their headers.
host() {
	local release

	cd "$(mktemp -d "$scratch/a [host]*XXXX")" || return
	put proc/sys/kernel/osrelease "$1"
	for release; do
		mkdir -p "lib/modules/$release/kernel"
		ln -s "/usr/src/linux-headers-$release" "lib/modules/$release/build"
	done
}

# module RELEASE [BUILT_FOR [VERSION]]
module() {
	local fields="vermagic=${2:-$1} SMP mod_unload \\0version=${3:-$version}\\0srcversion=AB"

	file=lib/modules/$1/updates/dkms/weir.ko
	mkdir -p "${file%/*}"
	echo "const char info[] __attribute__((section(\".modinfo\"))) = \"$fields\";" |
		gcc -x c -c -o "$file" -
	put "lib/modules/$1/modules.dep" 'kernel/a.ko: kernel/b.ko' 'updates/dkms/weir.ko: kernel/b.ko'
}

# Append a signature to a module, as the kernel's sign-file does.
sign() {
	local size

	openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj '/CN=Our own key' \
		-keyout key -out certificate 2>/dev/null
	openssl cms -sign -binary -nocerts -noattr -in "$file" -signer certificate -inkey key \
		-outform DER -out signature
	size=$(stat -c %s signature)
	printf '\0\0\2\0\0\0\0\0\0\0%b~Module signature appended~\n' \
		"$(printf '\\x%02x' $((size >> 8)) $((size & 255)))" | cat signature - >>"$file"
}

loaded() {
	put sys/module/weir/version "${1:-$version}"
	put sys/module/weir/srcversion "${2:-AB}"
}

# finds STATUS CHECKS [TEXT...]: the checks that give errors and warnings, and what they say.
finds() {
	refused "$1" "" weir doctor --root "$PWD" --json
	same "$2" "$(jq -r '[.findings[] | select(.level != "ok") | .check] | join(" ")' "$scratch/out")"
	jq -e 'all(.findings[]; .level == "ok" or (.mend | length > 0))' "$scratch/out" >/dev/null
	refused "$1" "" weir doctor --root "$PWD"
	has "$(<"$scratch/out")" "${@:3}"
}

failed_build() {
	put "$dkms/source"
	put "$dkms/build/make.log" "DKMS make.log for weir-$version for kernel $1 (x86_64)" \
		'  CC [M]  kmod/node.o' $'node.c:7:2: error: too few arguments to \xe2\x80\x98f\xe2\x80\x99 \e[2J\xff' \
		'make: *** [Makefile:9: all] Error 2'
}

test_healthy() {
	host $old $new
	module $old
	module $new
	loaded
	mkdir -p lib/modules/6.1.0-11-amd64 lib/modules/6.1.0-8-amd64/kernel
	finds 0 "" "is loaded in $old" "the newer kernel $new has the module" "Healthy"
}

test_missing() {
	host $old
	finds 1 not-installed "install weir-dkms" "Not healthy"
	put "$dkms/source"
	finds 1 not-built "sudo dkms install weir/$version -k $old"
	rm lib/modules/$old/build
	finds 1 no-headers "install linux-headers-$old"
	put "$dkms/$old/x86_64/module/weir.ko.xz"
	finds 1 not-installed "DKMS built the module"
	module $old
	finds 1 not-loaded "sudo modprobe weir"
	put proc/sys/kernel/modules_disabled 1
	finds 1 modules-disabled
	rm lib/modules/$old/modules.dep
	finds 1 not-indexed "sudo depmod $old"
}

test_the_module_does_not_build_for_a_new_kernel() {
	host $old $new
	module $old
	loaded
	failed_build $new
	finds 0 build-failed "warning  the module did not build for the newer kernel $new"
	# The host now boots that newer kernel.
	put proc/sys/kernel/osrelease $new
	rm -r sys
	finds 1 build-failed "node.c:7:2: error: too few arguments" '\x1b[2J\xff' "/$dkms/build/make.log"
	failed_build $new-rt
	finds 1 not-built
}

test_secure_boot_refuses_it() {
	host $new
	module $new
	put $secure_boot
	printf '\6\0\0\0\0' >$secure_boot
	finds 1 not-loaded
	printf '\6\0\0\0\1' >$secure_boot
	finds 1 unsigned "is not signed, so Secure Boot refuses it" mokutil
	sign
	finds 1 unknown-key "signed by 'Our own key'" "mokutil --import /var/lib/dkms/mok.pub"
	put proc/keys '0a1b2c3d I------ 1 perm 1f010000 0 0 asymmetri Our own key: 12ab: X509.rsa 12ab []'
	finds 1 not-loaded
}

test_other_rules_refuse_it() {
	host $new
	module $new
	put sys/kernel/security/lockdown 'none [integrity] confidentiality'
	finds 1 unsigned lockdown
	put sys/kernel/security/lockdown '[none] integrity confidentiality'
	finds 1 not-loaded
	put sys/module/module/parameters/sig_enforce Y
	finds 1 unsigned sig_enforce
	module $new $old
	finds 1 wrong-kernel "was built for $old"
	echo junk >"$file"
	finds 1 unreadable
}

test_versions_that_disagree() {
	host $old
	module $old
	loaded 0.0.1
	finds 0 stale-module "the loaded module is version 0.0.1" "modprobe -r weir"
	loaded "$version" CD
	finds 0 stale-module "another build"
	module $old $old 0.0.1
	loaded 0.0.1
	finds 0 version "is version 0.0.1, and this tool is $version"
	echo 'const char *weir_version(void) { return "0.0.2"; }' | gcc -x c -shared -fPIC -o libweir.so.1 -
	has "$(LD_LIBRARY_PATH=. weir doctor || :)" "libweir.so.1 is version 0.0.2"
}

test_stray_files() {
	host $old
	module $old
	loaded
	put dev/weir
	finds 1 stray-file "/dev/weir is a stray file"
	rm dev/weir
	put dev/weir/$'a\nb' early
	finds 1 stray-file '/dev/weir/a\nb is a stray file of 6 bytes'
	refused 2 "--root takes a directory" weir doctor --root absent
}

run_tests </dev/null
