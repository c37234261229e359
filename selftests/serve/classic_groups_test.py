#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""Classic groups: the answers that a Kafka broker gives too."""

import struct
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

from harness import Gateway, create_topic, eventually, run_tests, same
from members import Member, assign, describe, settle, subscription
from wire import APIS, Client, Error

gateway = Gateway(shared=True)
create_topic(gateway.client(), "orders")


def listed(version=None, **filters):
    answer = gateway.client().call("ListGroups", version, **filters)
    same(Error.NONE, answer.error_code)
    return {group.group_id: group for group in answer.groups}


def delete(*groups, version=None):
    answer = gateway.client().call("DeleteGroups", version, groups_names=groups)
    return {result.group_id: result.error_code for result in answer.results}


def test_the_broker_is_the_coordinator():
    client = gateway.client()
    for version in APIS["FindCoordinator"].versions:
        answer = client.call("FindCoordinator", version, key="a", coordinator_keys=["a", "b"])
        for found in answer.get("coordinators", [answer]):
            same((Error.NONE, 1, "127.0.0.1", gateway.port),
                 (found.error_code, found.node_id, found.host, found.port))
    same({"a", "b"}, {found.key for found in answer.coordinators})
    same(Error.INVALID_REQUEST, client.call("FindCoordinator", 3, key="a", key_type=9).error_code)


def test_every_version_joins_syncs_and_leaves():
    members = {v: Member(gateway, f"v{v}").begin_join(v) for v in APIS["JoinGroup"].versions}
    for version, member in members.items():
        joined = member.end_join()
        same((1, "range", member.id), (joined.generation_id, joined.protocol_name, joined.leader))
        same([subscription("orders")], [each.metadata for each in joined.members])
        same(b"mine", member.sync({member.id: b"mine"}, min(version, 5)).assignment)
        same(Error.NONE, member.heartbeat(min(version, 4)))
        (shown,) = describe(member.client, member.group, min(version, 5)).members
        same((member.id, "test", "/127.0.0.1", subscription("orders"), b"mine"),
             (shown.member_id, shown.client_id, shown.client_host, shown.member_metadata,
              shown.member_assignment))
        for expected in Error.NONE, Error.UNKNOWN_MEMBER_ID:
            left = member.client.call("LeaveGroup", min(version, 5), group_id=member.group,
                                      member_id=member.id, members=[{"member_id": member.id}])
            same(expected, left.get("members", [left])[0].error_code)
        same("Empty", describe(member.client, member.group).group_state)


def test_wrong_requests_are_refused():
    same(Error.INVALID_GROUP_ID, Member(gateway, "").join_error())
    for timeout in 5999, 1800001, -1:
        same(Error.INVALID_SESSION_TIMEOUT,
             Member(gateway, "wrong", session_timeout_ms=timeout).join_error())
    for fields in {"protocols": {}}, {"protocol_type": ""}:
        same(Error.INCONSISTENT_GROUP_PROTOCOL, Member(gateway, "wrong", **fields).join_error())
    member = settle(Member(gateway, "wrong"))
    for fields in {"protocols": {"other": b""}}, {"protocol_type": "connect"}:
        same(Error.INCONSISTENT_GROUP_PROTOCOL, Member(gateway, "wrong", **fields).join_error())
    for error, fields in ((Error.INVALID_GROUP_ID, {"group_id": ""}),
                          (Error.UNKNOWN_MEMBER_ID, {"group_id": "missing"}),
                          (Error.UNKNOWN_MEMBER_ID, {"member_id": "stranger"}),
                          (Error.UNKNOWN_MEMBER_ID, {"group_instance_id": "stranger"}),
                          (Error.ILLEGAL_GENERATION, {"generation_id": 2})):
        same((error, error), (member.heartbeat(**fields), member.sync(**fields).error_code))
    for fields in {"protocol_name": "other"}, {"protocol_type": "other"}, {"protocol_name": None}:
        same(Error.INCONSISTENT_GROUP_PROTOCOL, member.sync(**fields).error_code)
    same(Error.NONE, member.heartbeat())
    member.id = "stranger"
    for member.group in "wrong", "missing":
        same((Error.UNKNOWN_MEMBER_ID,) * 2, (member.join_error(), member.leave()))


def test_only_the_current_generation_commits():
    first, second = settle(Member(gateway, "commits")), Member(gateway, "commits")
    same(Error.NONE, first.commit())
    same(Error.UNKNOWN_MEMBER_ID, second.commit())
    second.begin_join()
    first.await_rebalance()
    same((Error.NONE, Error.REBALANCE_IN_PROGRESS), (first.commit(), first.sync().error_code))
    first.join()
    same([], second.end_join().members)
    same((Error.REBALANCE_IN_PROGRESS, Error.NONE), (first.commit(), first.heartbeat()))
    assign(first, second)
    same(Error.ILLEGAL_GENERATION, first.commit(generation_id_or_member_epoch=1))
    same(Error.ILLEGAL_GENERATION, first.commit(group_id="missing"))
    same((Error.NONE,) * 3, (second.commit(), second.leave(), first.leave()))
    same(Error.UNKNOWN_MEMBER_ID, first.commit())
    same(Error.NONE, Member(gateway, "commits").commit())


def test_a_rejoin_rebalances_only_for_the_leader_or_new_metadata():
    leader, follower = settle(Member(gateway, "rejoin"), Member(gateway, "rejoin"))
    same(2, follower.join().generation_id)
    same((follower.id.encode(), Error.NONE), (follower.sync().assignment, leader.heartbeat()))

    # A cooperative assignor asks for its second round in this way.
    follower.protocols = {"range": subscription("orders", user_data=b"revoked")}
    follower.begin_join()
    leader.await_rebalance()
    metadata = {each.member_id: each.metadata for each in leader.join().members}
    same(follower.protocols["range"], metadata[follower.id])
    same((3, 3), (follower.end_join().generation_id, leader.join().generation_id))
    same(b"", leader.sync({follower.id: b"all", "stranger": b"none"}).assignment)
    same(b"all", follower.sync().assignment)
    leader.begin_join()
    follower.await_rebalance()


def test_members_of_any_type_vote_on_a_protocol():
    def member(*names):
        return Member(gateway, "vote", {name: name for name in names}, protocol_type="connect")

    members = settle(member("own", "a", "b"), member("b", "a"), member("other", "b", "a"))
    same([b"b"] * 3, [each.metadata for each in members[0].joined.members])
    group = describe(members[0].client, "vote")
    same(("connect", "b"), (group.protocol_type, group.protocol_data))
    same(Error.INCONSISTENT_GROUP_PROTOCOL, member("own", "other").join_error())
    same(Error.NON_EMPTY_GROUP, members[0].client.call("OffsetDelete", group_id="vote").error_code)


def test_a_pending_member_holds_a_rebalance_open():
    leader = settle(Member(gateway, "pending"))
    pending = Member(gateway, "pending").ask_for_id()
    same((Error.NONE, Error.UNKNOWN_MEMBER_ID), (leader.heartbeat(), pending.heartbeat()))
    leader.begin_join()
    eventually(lambda: describe(pending.client, "pending").group_state == "PreparingRebalance")
    same(Error.NONE, pending.leave())
    same([leader.id], [each.member_id for each in leader.end_join().members])


def test_a_join_interrupts_the_wait_for_assignments():
    leader, follower = settle(Member(gateway, "interrupt"), Member(gateway, "interrupt"))
    leader.begin_join()
    follower.await_rebalance()
    same(3, follower.join().generation_id)
    leader.end_join()
    same("CompletingRebalance", describe(leader.client, "interrupt").group_state)
    follower.begin_sync()
    late = Member(gateway, "interrupt").begin_join()
    same(Error.REBALANCE_IN_PROGRESS, follower.client.receive().error_code)
    same(Error.NONE, leader.leave())
    follower.join()
    late.end_join()
    assign(follower, late)


def test_a_join_outlasts_its_connection():
    leader = settle(Member(gateway, "hangup"))
    follower = Member(gateway, "hangup").begin_join()
    leader.await_rebalance()
    follower.client.close()
    same(2, len(leader.join().members))
    same(2, follower.connect().join().generation_id)
    assign(leader, follower)


def test_a_static_member_takes_its_place_back_and_fences_the_old_one():
    def member(instance):
        return Member(gateway, "static", instance=instance)

    leader, old = settle(member("a"), member("b"))
    new = member("b")
    same((2, leader.id), (new.join().generation_id, new.joined.leader))
    same((old.id.encode(), Error.NONE), (new.sync().assignment, leader.heartbeat()))
    same([Error.FENCED_INSTANCE_ID] * 5,
         [old.heartbeat(), old.sync().error_code, old.commit(), old.join_error(), old.leave()])

    # Neither version of a restarted leader may assign again.
    same((leader.id, []), ((joined := member("a").join(5)).leader, joined.members))
    joined = (leader := member("a")).join()
    same((leader.id, True, 2), (joined.leader, joined.skip_assignment, len(joined.members)))

    leader.begin_join()
    new.await_rebalance()
    successor = member("a").begin_join()
    same(Error.FENCED_INSTANCE_ID, leader.client.receive().error_code)
    same((Error.UNKNOWN_MEMBER_ID, Error.NONE), (member("c").leave(), member("b").leave()))
    same(["a"], [each.group_instance_id for each in successor.end_join().members])


def test_a_member_that_does_not_rejoin_or_sync_is_removed():
    def member(group, instance=None):
        return Member(gateway, group, instance=instance, rebalance_timeout_ms=300)

    idle, late = member("no sync").begin_join(), member("no rejoin").begin_join()
    late.end_join()
    late.sync()
    eager = member("no rejoin")
    same([eager.join().member_id], [each.member_id for each in eager.joined.members])
    same(Error.UNKNOWN_MEMBER_ID, late.heartbeat())
    idle.end_join()
    eventually(lambda: idle.heartbeat() == Error.UNKNOWN_MEMBER_ID)

    # A static member stays without rejoining, but it cannot lead, and it has to sync.
    settle(Member(gateway, "absent", instance="a"))
    static, dynamic = member("absent", "a"), member("absent")
    static.join()
    same((2, True), (len(dynamic.join().members), dynamic.leads()))
    eventually(lambda: static.heartbeat() == Error.UNKNOWN_MEMBER_ID)


def test_members_that_come_and_go_at_once_are_never_unknown():
    def live(number):
        member = Member(gateway, "crowd")
        for _ in range(3):
            error = Error.REBALANCE_IN_PROGRESS
            while error in (Error.REBALANCE_IN_PROGRESS, Error.ILLEGAL_GENERATION):
                ids = [each.member_id for each in member.join().members]
                answer = member.sync({key: f"{key} {member.generation}" for key in ids})
                error = answer.error_code
            same((Error.NONE, f"{member.id} {member.generation}".encode()),
                 (error, answer.assignment))
            same(Error.NONE, member.leave())
            member.id = ""

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(live, range(8)))
    same("Empty", describe(gateway.client(), "crowd").group_state)


def test_subscribed_topics_keep_their_offsets():
    create_topic(gateway.client(), "other")
    member = settle(Member(gateway, "subscribed"))

    def delete_offset():
        topics = [{"name": "orders", "partitions": [{"partition_index": 0}]}]
        answer = member.client.call("OffsetDelete", group_id="subscribed", topics=topics)
        return answer.topics[0].partitions[0].error_code

    same(Error.NONE, member.commit())
    # Kafka means to answer in this way too, but it fails the join.
    unreadable = struct.pack(">hi", 0, 1 << 30)
    for metadata, error in ((subscription("other", "orders"), Error.GROUP_SUBSCRIBED_TO_TOPIC),
                            (unreadable, Error.GROUP_SUBSCRIBED_TO_TOPIC),
                            (subscription("other"), Error.NONE)):
        member.protocols = {"range": metadata}
        settle(member)
        same(error, delete_offset())


def test_groups_are_listed_and_deleted():
    name = "any \0 string/é"
    member = settle(Member(gateway, name))
    same((Error.NONE,) * 2, (member.commit(7), Member(gateway, "simple").commit(3)))
    same([name, "consumer", "Stable", "classic"], list(listed()[name].values()))
    same(["simple", ""], list(listed(0)["simple"].values()))
    ours = {name, "simple"}
    same({name}, ours & listed(states_filter=["stable", "Dead"]).keys())
    same({"simple"}, ours & listed(states_filter=["Empty"], types_filter=["Classic"]).keys())
    same({}, listed(types_filter=["consumer"]))
    same([-(1 << 31), 3400], [describe(member.client, name, include_authorized_operations=wanted)
                              .authorized_operations for wanted in (False, True)])

    same({name: Error.NON_EMPTY_GROUP, "simple": Error.NONE, "missing": Error.GROUP_ID_NOT_FOUND},
         delete(name, "simple", "missing", "simple", version=0))
    same(Error.NONE, member.leave())
    same({name: Error.NONE}, delete(name))
    same(set(), ours & listed().keys())
    same("Dead", describe(member.client, name).group_state)
    same([], member.client.call("OffsetFetch", 7, group_id=name).topics)
    same(1, Member(gateway, name).join().generation_id)


def outlive_silent_members():
    # Its connections must outlast the cases that run meanwhile.
    server = SimpleNamespace(client=lambda uid: Client(gateway.port))

    def member():
        return Member(server, "silent", session_timeout_ms=6000)

    # The one that lives has the oldest session, so only its heartbeats can keep it.
    alive, silent = settle(member(), member())
    pending = member().ask_for_id()
    while alive.heartbeat() == Error.NONE:
        time.sleep(0.5)
    same([alive.id], [each.member_id for each in alive.join().members])
    same((Error.UNKNOWN_MEMBER_ID,) * 2, (silent.heartbeat(), pending.join_error()))


# The shortest session is six seconds, so this runs beside the other cases.
silence = ThreadPoolExecutor().submit(outlive_silent_members)


def test_silent_members_time_out():
    silence.result(60)


run_tests(globals())
