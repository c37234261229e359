#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""Classic groups across restarts, beside native groups and other gateways, and at their limits."""

import struct
import subprocess

from harness import Gateway, cleanup, eventually, has, run_tests, same, weir
from members import Member, assign, describe, settle, subscription
from wire import Closed, Error

USER = 1234
weir("create", "orders", "--mode", "0666")
weir("produce", "orders", input="one\ntwo\n")
gateway = Gateway("--allow", USER, shared=True)


def start_native(group):
    process = subprocess.Popen(["weir", "consume", "orders", "-g", group, "-f"],
                               stdout=subprocess.DEVNULL)
    cleanup.callback(process.wait)
    cleanup.callback(process.kill)
    return process


def generations_members_and_assignments_are_kept():
    def member(instance=None):
        return Member(gateway, "kept", instance=instance)

    leader, replaced, zombie = settle(member(), member("static"), member())
    same(Error.NONE, zombie.leave())
    replaced.begin_join()
    leader.join()
    replaced.end_join()
    assign(leader, replaced)
    static = member("static")
    static.join()
    emptied, deleted = settle(Member(gateway, "emptied")), settle(Member(gateway, "deleted"))
    same((Error.NONE,) * 2, (emptied.leave(), deleted.leave()))
    answer = deleted.client.call("DeleteGroups", groups_names=["deleted"])
    same(Error.NONE, answer.results[0].error_code)
    before = describe(leader.client, "kept")

    yield
    for each in leader, replaced, zombie, static, emptied:
        each.connect()
    same(before, describe(leader.client, "kept"))
    same((Error.NONE,) * 3, (leader.heartbeat(), leader.commit(1), static.heartbeat()))
    same(replaced.id.encode(), static.sync().assignment)
    same((Error.UNKNOWN_MEMBER_ID, Error.FENCED_INSTANCE_ID, Error.ILLEGAL_GENERATION),
         (zombie.commit(), replaced.commit(), leader.commit(generation_id_or_member_epoch=2)))
    same(["Empty", "Dead"], [describe(leader.client, g).group_state for g in ("emptied", "deleted")])
    same(Error.UNKNOWN_MEMBER_ID, emptied.commit())
    same(3, Member(gateway, "emptied").join().generation_id)
    leader.begin_join()
    static.await_rebalance()
    same((4, leader.id), (static.join().generation_id, static.joined.leader))


def a_generation_too_large_to_save_still_fences_the_one_before():
    leader, zombie = settle(Member(gateway, "large"), Member(gateway, "large"))
    same(Error.NONE, zombie.leave())
    leader.join()
    same(2 << 20, len(leader.sync({leader.id: bytes(2 << 20)}).assignment))
    yield
    same(Error.UNKNOWN_MEMBER_ID, zombie.connect().heartbeat())


def saved_members_give_way_to_native_ones():
    member = settle(Member(gateway, "taken"))
    yield
    same(Error.UNKNOWN_MEMBER_ID, member.connect().heartbeat())


def test_groups_outlive_a_kill():
    """The three above share a restart, which comes where they yield."""
    parts = [generations_members_and_assignments_are_kept(),
             a_generation_too_large_to_save_still_fences_the_one_before(),
             saved_members_give_way_to_native_ones()]
    for part in parts:
        next(part)
    gateway.kill()
    native = start_native("taken")
    eventually(lambda: f'"pid":{native.pid}' in weir("groups", "--json"))
    gateway.start()
    for part in parts:
        next(part, None)


def test_a_user_without_a_state_topic_has_groups():
    own = Gateway(uid=USER + 1, port=9093)
    member = settle(Member(own, "stateless", uid=USER + 1))
    same(Error.NONE, member.commit(1))
    own.has_logged("has no state topic")
    same(Error.NONE, member.leave())
    same(3, Member(own, "stateless", uid=USER + 1).join().generation_id)


def test_each_user_has_groups_of_its_own():
    settle(Member(gateway, "private", uid=USER))
    same("Dead", describe(gateway.client(), "private").group_state)
    same(["private"], [each.group_id for each in gateway.client(USER).call("ListGroups").groups])


def test_native_groups_show_and_cannot_be_joined():
    client, native = gateway.client(), start_native("native")
    assignment = struct.pack(">hih6siii", 0, 1, 6, b"orders", 1, 0, -1)
    eventually(lambda: [(each.client_id, each.member_assignment) for each in
                        describe(client, "native").members] == [(f"pid-{native.pid}", assignment)])
    same("Stable", describe(client, "native").group_state)
    assert "native" in [group.group_id for group in client.call("ListGroups").groups]
    same(Error.INCONSISTENT_GROUP_PROTOCOL, Member(gateway, "native").join_error(3))
    answer = client.call("DeleteGroups", groups_names=["native"])
    same(Error.NON_EMPTY_GROUP, answer.results[0].error_code)
    native.kill()
    eventually(lambda: describe(client, "native").group_state != "Stable")
    settle(Member(gateway, "native"))


def test_one_gateway_at_a_time_has_a_group():
    other = Gateway(port=9093)
    member = settle(Member(other, "moved"))
    member.gateway = gateway
    same(Error.COORDINATOR_NOT_AVAILABLE, member.connect().heartbeat())
    same(Error.COORDINATOR_NOT_AVAILABLE, Member(gateway, "moved").join_error(3))
    other.kill()
    same((Error.NONE, member.id.encode()), (member.heartbeat(), member.sync().assignment))


def test_a_long_client_id_gives_a_member_id_that_can_be_sent():
    member = Member(gateway, "long")
    member.client.client_id = "a" + "é" * 16383
    member.join()
    has(member.id, "aé", "é-")
    same(Error.NONE, member.heartbeat())


def test_what_a_client_can_make_grow_is_bounded():
    def member(group, protocols):
        return Member(gateway, group, protocols, uid=USER)

    full = Error.GROUP_MAX_SIZE_REACHED
    # Each topic counts for 128 bytes, so this is a little over 2 MiB.
    heavy = {"range": subscription(), "other": subscription(*["t"] * 16384)}
    bystander = settle(member("bystander", heavy))
    same(full, member("greedy", {str(n): b"" for n in range(33)}).join_error())
    same(full, member("greedy", {"range": subscription(*["t"] * 16385)}).join_error())
    try:
        gateway.client(USER).call("DescribeGroups", groups=["bystander"] * 100)
        raise AssertionError("a description of 200 MiB was sent")
    except Closed:
        pass

    for _ in range(30):
        member("greedy", heavy).begin_join(3)
    eventually(lambda: len(describe(bystander.client, "greedy").members) == 30)
    same(full, member("greedy", heavy).join_error(3))
    gateway.has_logged("fill 64 MiB")
    same(Error.NONE, bystander.heartbeat())
    settle(bystander)


run_tests(globals())
