#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The module stops with the system. The debug kernel cannot sleep, so this boots the distribution's.
# This suite boots guests.
top=$(dirname "$0")/../..
exec "$top/selftests/vm/run" --no-build --kernel distro --timeout 600 -- \
	"$top/build/selftests/helpers/system-sleep"
