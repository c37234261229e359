#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# shellcheck disable=SC2016
# What "make install" puts down from a fresh clone of HEAD works with that clone deleted.
# shellcheck source=selftests/common/tap.sh
. "$(dirname "$0")/common/tap.sh"

readonly clone=$scratch/clone prefix=$scratch/prefix stage="$scratch/st age"

# With DESTDIR and install-user, so that nothing of this machine is touched. weir-vm builds the
# module from the installed source.
in_clone() {
	make -s -C "$clone" -j"$(nproc)" CFLAGS=-O0 PREFIX="$prefix" DESTDIR="$stage" "$@"
}

test_1_uninstall_takes_back_what_install_put() {
	git clone -q "$checkout" "$clone"
	(umask 077 && in_clone install-user)
	cp -a "$stage$prefix" "$prefix"
	same '' "$(find "$prefix" ! -perm -044 -o -xtype l)"
	holds "$prefix/lib/systemd/system/weir.service" "ExecStart=$prefix/bin/weir start"
	in_clone uninstall
	same '' "$(find "$stage" ! -type d)"
	rm -rf "$clone"
}

test_2_examples_build_with_pkg_config_alone() {
	local name flags

	read -ra flags < <(PKG_CONFIG_PATH=$prefix/lib/pkgconfig pkg-config --cflags --libs weir)
	for name in producer consumer; do
		cc -o "$name" "$name.c" "${flags[@]}"
	done
}

test_3_the_main_job_runs_in_weir_vm() {
	[[ ! -e $clone ]]
	same "$prefix/bin/weir
0:0 from a shell
0:1 from the library
from a shell
from the library" "$("$prefix/bin/weir-vm" -- sh -ec 'command -v weir
		weir create alerts --preset log --size 16M >&2
		echo from a shell >/dev/weir/alerts
		./producer alerts "from the library"
		rmmod weir && insmod "$WEIR_KO"
		./consumer alerts
		weir consume alerts -g readers')"
}

checkout=$(realpath "$(dirname "$0")/..")
unset MAKEFLAGS MFLAGS MAKELEVEL WEIR_BUILD
mkdir "$scratch/app"
cp "$checkout"/tools/examples/{producer,consumer}.c "$scratch/app/"
cd "$scratch/app" || exit
run_tests </dev/null
