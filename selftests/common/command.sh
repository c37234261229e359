# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# For suites that type the weir command, in a scratch directory.
# shellcheck source=selftests/common/tap.sh
. "$(dirname "${BASH_SOURCE[0]}")/tap.sh"

# A copy starts faster than the host's file, and any user can reach it.
chmod 755 "$scratch"
cp "$(command -v weir)" "$scratch/"
PATH=$scratch:$PATH
cd "$scratch" || exit

as_nobody() {
	setpriv --reuid 65534 --regid 65534 --clear-groups "$@"
}
