# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034
# Paths and helpers for the scripts that run on the host.

top=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd -P)
vm=$top/selftests/vm
build=$top/build
cache=$(realpath -m "${WEIR_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/weir}")

# Debian keeps depmod and mkfs off an ordinary user's PATH.
PATH=$PATH:/usr/sbin:/sbin

say() {
	printf '%s: %s\n' "${0##*/}" "$*" >&2
}

die() {
	say "$@"
	exit "${die_status:-1}"
}

as_root() {
	if ((EUID == 0)); then
		"$@"
	else
		command -v sudo >/dev/null || die "this needs root, and there is no sudo: $*"
		sudo "$@"
	fi
}

# lock FD FILE: hold FILE's lock until FD is closed.
lock() {
	mkdir -p "${2%/*}"
	eval "exec $1>>\"\$2\""
	flock -w 5 "$1" && return
	say "waiting for another run that holds $2"
	flock "$1"
}

# Our own makes must not inherit a calling make's variables or job server.
fresh_make() {
	env -u MAKEFLAGS -u MFLAGS -u MAKELEVEL make --no-print-directory -j"$(nproc)" "$@"
}

# module_dir KERNEL_DIRECTORY: where that kernel's module is built.
module_dir() {
	local name=${1##*/}

	echo "$build/kmod/${name%-*}"
}
