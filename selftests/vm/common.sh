# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034
# Paths and helpers for the scripts that run on the host.

vm=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd -P)
top=${vm%/*/*}
cache=$(realpath -m "${WEIR_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/weir}")

# As weir-vm, these scripts are installed beside the module's source, where they cannot write.
if [[ -f $top/layout ]]; then
	installed=1
	{ read -r prefix && read -r bindir && read -r libdir; } < <(cd "$top" &&
		xargs -d '\n' realpath -m <layout)
	build=$cache/installed/$(cd "$top" && find Kbuild kmod include -type f | LC_ALL=C sort |
		xargs sha256sum | sha256sum | cut -c 1-12)
else
	installed=''
	build=$top/build
	prefix=$top bindir=$build/bin libdir=$build/lib
fi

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

# need_packages PACKAGE...: install those that are missing, and say so.
need_packages() {
	local package missing=()

	for package; do
		[[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
			missing+=("$package")
	done
	((${#missing[@]})) || return 0
	say "installing ${missing[*]}"
	as_root apt-get -qq update || say "some package lists did not update; going on without them"
	as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 \
		--no-install-recommends install "${missing[@]}"
} >&2

# module_dir KERNEL_DIRECTORY: where that kernel's module is built.
module_dir() {
	local name=${1##*/}

	echo "$build/kmod/${name%-*}"
}

# Without an answer, mmdebstrap uses its own default.
debian_mirror() {
	[[ ! ${WEIR_DEBIAN_MIRROR:-} ]] || { echo "$WEIR_DEBIAN_MIRROR" && return; }
	# shellcheck disable=SC2016
	apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sed -n 1p
}

# python_packages REQUIREMENT...: install them into the cache, once, and print their directory.
python_packages() {
	local dir

	dir=$cache/python-$(cksum <<<"$* $(/usr/bin/python3 -V)" | cut -d ' ' -f 1)
	lock 9 "$dir.lock"
	if [[ ! -e $dir/ready ]]; then
		"$top/selftests/install-packages" python
		/usr/bin/python3 -m pip -q install --root-user-action ignore --no-warn-conflicts \
			--upgrade --target "$dir" "$@" >&2
		touch "$dir/ready"
	fi
	echo "$dir"
}
