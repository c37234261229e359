# SPDX-License-Identifier: GPL-2.0

# Only ever adds: a line that no longer holds stays, and fails its test.
.PHONY: abi-additions
abi-additions: user ## add what is new in the ABI to the released list
	/usr/bin/python3 selftests/released/describe_abi.py >build/abi.txt
	LC_ALL=C sort -u -o selftests/released/abi.txt selftests/released/abi.txt build/abi.txt
