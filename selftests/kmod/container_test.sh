#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# shellcheck disable=SC2016
# A container needs only the node: it has namespaces of its own, and no /proc, /sys or other device.
# shellcheck source=selftests/common/tap.sh
. "$(dirname "$0")/../common/tap.sh"

readonly user=4242 root=$scratch/root

# contained TOPIC SCRIPT: run as the container's root, who is $user to the host.
contained() {
	setpriv --reuid $user --regid $user --clear-groups \
		unshare --map-root-user --mount --pid --net --fork sh -ec '
		mount --rbind /usr "$0/usr"
		mount --bind "/dev/weir/$1" "$0/dev/log-node"
		PATH=/opt:/usr/bin exec /usr/sbin/chroot "$0" sh -ec "$2"' "$root" "$@"
}

test_writes_produces_and_consumes() {
	weir create app --size 1M --owner $user --mode 0600
	same $'log-node\none\ntwo' "$(contained app 'ls /dev
		echo one >/dev/log-node
		echo two | weir produce /dev/log-node
		weir consume /dev/log-node -g inside')"
	same '' "$(contained app 'weir consume /dev/log-node -g inside')"
	# The sender is as the host sees it: not root, and not the container's first processes.
	same $'true\ntrue' "$(weir consume app --json |
		jq ".sender | .uid == $user and .pid > $$ and .attested")"
}

test_its_root_is_bound_by_the_nodes_mode() {
	weir create inbox --size 1M --mode 0602
	contained inbox 'echo dropped off >/dev/log-node'
	refused 1 'denied' contained inbox 'head -n 1 /dev/log-node'
	same 'dropped off' "$(weir consume inbox)"
}

chmod 755 "$scratch"
mkdir -p "$root"/{usr,dev,opt}
touch "$root/dev/log-node"
ln -s usr/lib usr/lib64 "$root/"
cp "$(command -v weir)" "$root/opt/"
cd / || exit
run_tests
