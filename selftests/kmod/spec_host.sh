#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# weir.yaml is valid by the kernel's schema, and numbers everything as the headers do.
# shellcheck source=selftests/common/tap.sh
. "$(dirname "$0")/../common/tap.sh"

test_spec_agrees_with_the_headers() {
	local source

	source=$(selftests/vm/kernel source)
	PYTHONPATH=$source/tools/net/ynl/lib /usr/bin/python3 selftests/helpers/spec_numbers.py \
		include/uapi/weir.yaml "$source/Documentation/netlink/genetlink.yaml" \
		>"$scratch/numbers.c"
	holds "$scratch/numbers.c" WEIR_CMD_MAX
	gcc -fsyntax-only -Iinclude/uapi -include linux/weir.h -include linux/weir_netlink.h \
		"$scratch/numbers.c"
}

cd "$(dirname "$0")/../.." || exit
run_tests </dev/null
