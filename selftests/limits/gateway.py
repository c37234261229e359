#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""The gateway's limits that take too long for a suite. It needs selftests/serve on its path."""

from harness import Gateway, run_tests, same
from members import Member
from wire import Error


def test_a_group_has_up_to_10000_members():
    gateway = Gateway()
    member = Member(gateway, "crowd", session_timeout_ms=1800000)
    for _ in range(10000):
        same(Error.MEMBER_ID_REQUIRED, member.join_error())
    same(Error.GROUP_MAX_SIZE_REACHED, member.join_error())
    gateway.has_logged("there are 10,000 already")
    Member(gateway, "other").ask_for_id()


run_tests(globals())
