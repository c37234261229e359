#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""A Kafka group's commits are the kernel group's offsets."""

import json
import subprocess
import tempfile
from pathlib import Path

from commits import (
    NOTHING,
    all_committed,
    commit,
    commit_error,
    committed,
    fetch_offsets,
    send_commit,
    try_commit,
)
from harness import Gateway, cleanup, eventually, has, run_tests, same, weir
from members import Member, settle, subscription
from wire import Error

ALICE = 1001
gateway = Gateway("--allow", ALICE, shared=True)


def make_topic(name, *options):
    """Partition 0 has the numbers 0 to 9."""
    weir("create", name, "--size", "2M", *options)
    weir("produce", name, "-p", 0, input="".join(f"{number}\n" for number in range(10)))


def kernel_group(name):
    return json.loads(weir("groups", name, "--json"))[0]


def listed(client):
    return {group.group_id for group in client.call("ListGroups").groups}


def delete_offset(client, group, topic, partition=0):
    topics = [{"name": topic, "partitions": [{"partition_index": partition}]}]
    answer = client.call("OffsetDelete", group_id=group, topics=topics)
    return answer.error_code or answer.topics[0].partitions[0].error_code


def delete_group(client, group):
    return client.call("DeleteGroups", groups_names=[group]).results[0].error_code


def join_error(group, topic="orders", through=gateway):
    return Member(through, group, {"range": subscription(topic)}).join_error(3)


make_topic("orders", "-p", 2, "--mode", "0644")


def test_every_version_commits_and_fetches():
    client = gateway.client()
    for version in range(9):
        commit(client, "versions", "orders", version, f"v{version}", epoch=0, version=version)
        expected = (version, 0 if version >= 6 else -1, f"v{version}")
        same(expected, committed(client, "versions", "orders", version=version))
        same(NOTHING, committed(client, "versions", "orders", 1, version))


def test_a_commit_comes_back_as_it_was_given():
    client = gateway.client()
    cases = (
        (9, -1, ""),
        (3, 7, ""),
        (3, 7, "é\0" * 2048),
        (1000, -1, ""),
        (-1, -1, "x"),
        (-7, -3, ""),
    )
    for offset, epoch, metadata in cases:
        commit(client, "exact", "orders", offset, metadata, epoch)
        same((offset, epoch, metadata), committed(client, "exact", "orders"))
    same({"orders": {0: -7}}, all_committed(client, "exact"))
    same({}, all_committed(client, "nobody"))


def test_wrong_partitions_fail_one_by_one():
    make_topic("private")
    alice = gateway.client(ALICE)
    good = {"partition_index": 0, "committed_offset": 4}
    long = {"partition_index": 1, "committed_metadata": "x" * 4097}
    topics = [
        {"name": "orders", "partitions": [long, {"partition_index": 2}, good]},
        {"name": "missing", "partitions": [good]},
        {"name": "private", "partitions": [good]},
    ]
    answer = alice.call("OffsetCommit", group_id="mixed", topics=topics)
    unknown, denied = Error.UNKNOWN_TOPIC_OR_PARTITION, Error.TOPIC_AUTHORIZATION_FAILED
    same(
        [Error.OFFSET_METADATA_TOO_LARGE, unknown, Error.NONE, unknown, denied],
        [each.error_code for topic in answer.topics for each in topic.partitions],
    )
    same({"orders": {0: 4}}, all_committed(alice, "mixed"))
    same({}, all_committed(gateway.client(), "mixed"))
    for topic, partition in ("missing", 0), ("not valid", 0), ("orders", 2), ("orders", -1):
        same(NOTHING, committed(alice, "mixed", topic, partition))
    same(denied, fetch_offsets(alice, "mixed", "private").topics[0].partitions[0].error_code)


def test_weir_and_kafka_clients_share_the_offsets():
    client = gateway.client()
    commit(client, "shared", "orders", 4, "old", epoch=0)
    same(6, kernel_group("shared")["lag"])
    same("4\n5\n", weir("consume", "orders", "-g", "shared", "-c", 2))
    same((6, -1, ""), committed(client, "shared", "orders"))
    commit(client, "shared", "orders", 500, "past the end")
    same(0, kernel_group("shared")["lag"])
    weir("reset", "shared", "orders", "--to", "latest")
    same((10, -1, ""), committed(client, "shared", "orders"))


def test_a_commit_holds_the_ring_and_outlives_its_records():
    make_topic("held", "--when-full", "reject", "--mode", "0644")
    client = gateway.client()
    commit(client, "holder", "held", 2)
    assert kernel_group("holder")["partitions"][0]["holds"]
    same(Error.GROUP_AUTHORIZATION_FAILED, try_commit(gateway.client(ALICE), "guest", "held", 2))
    weir("trim", "held", "--before", 8)
    commit(client, "holder", "held", 3)
    same((3, -1, ""), committed(client, "holder", "held"))
    weir("alter", "held", "-p", 2)
    eventually(lambda: try_commit(client, "other", "held", 0, partition=1) == Error.NONE)
    same(NOTHING, committed(client, "holder", "held", 1))


def test_kafka_members_keep_others_out_until_the_gateway_dies():
    own = Gateway(port=9093)
    member = Member(own, "busy")
    settle(member)
    same(Error.NONE, member.commit(9))
    same(["weir-serve"], [each["comm"] for each in kernel_group("busy")["members"]])
    has(weir("consume", "orders", "-g", "busy", status=1), "in use by Kafka clients")
    has(weir("reset", "busy", "orders", "--to", 0, status=1), "it has members")
    same(Error.COORDINATOR_NOT_AVAILABLE, join_error("busy"))
    same(Error.NON_EMPTY_GROUP, delete_group(gateway.client(), "busy"))
    own.kill()
    same("9\n", weir("consume", "orders", "-g", "busy"))


def test_native_members_queues_and_filters_keep_kafka_out():
    make_topic("jobs")
    native = subprocess.Popen(
        ["weir", "consume", "jobs", "-g", "native", "-f"], stdout=subprocess.PIPE
    )
    cleanup.callback(native.wait)
    cleanup.callback(native.kill)
    native.stdout.readline()
    weir("trim", "jobs", "--before", 9)
    weir("work", "jobs", "-g", "queue", "--", "true")
    weir("consume", "jobs", "-g", "filtered", "--tag", "rare")
    client = gateway.client()
    for group in "native", "queue", "filtered":
        same(Error.INCONSISTENT_GROUP_PROTOCOL, join_error(group, "jobs"))
        same(Error.UNKNOWN_MEMBER_ID, try_commit(client, group, "jobs", 0))
        same(Error.NON_EMPTY_GROUP, delete_offset(client, group, "jobs"))
    same(Error.UNKNOWN_MEMBER_ID, try_commit(client, "native", "orders", 0))
    same((10, -1, ""), committed(client, "queue", "jobs"))
    gateway.has_logged("cannot use the group 'queue' in jobs")


def test_any_string_is_a_group_id():
    client = gateway.client()
    ids = ["a_b.C-1", "a b", "kafka--a_20b", "", "..", "\0é/", "x" * 249, "x" * 250, "x" * 5000]
    for offset, group in enumerate(ids):
        commit(client, group, "orders", offset)
    same(list(range(len(ids))), [committed(client, group, "orders")[0] for group in ids])
    same(set(), set(ids) - listed(client))
    has(weir("groups"), "a_b.C-1 ", "kafka--a_20b ", "kafka--kafka--a_5F20b ")


def test_deleting_offsets_groups_and_topics():
    make_topic("brief", "-p", 2)
    client = gateway.client()
    same(Error.GROUP_ID_NOT_FOUND, delete_offset(client, "tidy", "brief"))
    for topic, partition in ("brief", 0), ("brief", 1), ("orders", 0):
        commit(client, "tidy", topic, 0, "note", partition=partition)
    member = Member(gateway, "tidy")
    settle(member)
    same(Error.GROUP_SUBSCRIBED_TO_TOPIC, delete_offset(client, "tidy", "orders"))
    same(Error.UNKNOWN_TOPIC_OR_PARTITION, delete_offset(client, "tidy", "brief", 2))
    same(Error.NONE, delete_offset(client, "tidy", "brief"))
    same({"brief": {1: 0}, "orders": {0: 0}}, all_committed(client, "tidy"))
    weir("delete", "brief")
    make_topic("brief", "-p", 2)
    same(NOTHING, committed(client, "tidy", "brief", 1))
    same(Error.NONE, member.leave())
    same(Error.NONE, delete_group(client, "tidy"))
    same(NOTHING, committed(client, "tidy", "orders"))
    assert "tidy" not in listed(client)


def test_commits_overlap_in_order_and_survive_a_kill():
    client = gateway.client()
    for offset in range(100):
        send_commit(client, "eager", "orders", offset, f"at {offset}")
    same({Error.NONE}, {commit_error(client) for _ in range(100)})
    gateway.restart()
    same((99, -1, "at 99"), committed(gateway.client(), "eager", "orders"))


def test_the_limit_on_groups_is_named():
    limit = Path("/sys/module/weir/parameters/user_groups")
    cleanup.callback(limit.write_text, limit.read_text())
    alice = gateway.client(ALICE)
    commit(alice, "first", "orders", 1)
    limit.write_text("1")
    same(Error.POLICY_VIOLATION, try_commit(alice, "second", "orders", 1))
    gateway.has_logged("user_groups", "weir groups --delete")
    commit(alice, "first", "orders", 2)


def test_a_short_request_cannot_have_a_huge_answer():
    client = gateway.client()
    commit(client, "wordy", "orders", 0, "x" * 4096)
    topics = [{"name": "orders", "partition_indexes": [0] * 20000}]
    client.send("OffsetFetch", 7, group_id="wordy", topics=topics)
    assert client.was_closed()


def test_only_idle_groups_of_kafka_clients_expire():
    make_topic("aging", "--mode", "0644")
    settings = Path(tempfile.mkdtemp()) / "serve.conf"
    settings.write_text(f"[Serve]\nOffsetsRetention=500ms\nAllow={ALICE + 1}\n")
    own = Gateway("-F", settings, port=9093)
    client = own.client(ALICE + 1)
    member = Member(own, "active", {"range": subscription("aging")}, uid=ALICE + 1)
    settle(member)
    commit(client, "active", "aging", 1, member_id=member.id, generation_id_or_member_epoch=1)
    weir("consume", "aging", "-g", "native", "-c", 1, uid=ALICE + 1)
    commit(client, "native", "aging", 2)
    commit(client, "asked", "aging", 3, version=4, retention_time_ms=3600000)
    commit(client, "idle", "aging", 4, "forgettable")
    eventually(lambda: committed(client, "idle", "aging") == NOTHING)
    same([1, 2, 3], [committed(client, name, "aging")[0] for name in ("active", "native", "asked")])
    same(Error.NONE, member.leave())
    eventually(lambda: committed(client, "active", "aging") == NOTHING)
    state = f"__weir_serve.{ALICE + 1}"

    def live_keys():
        records = [json.loads(line) for line in weir("consume", state, "--json").splitlines()]
        latest = {json.dumps(record["key"]): record["value"] for record in records}
        return "".join(key for key, value in latest.items() if value is not None)

    assert "asked" in live_keys()
    eventually(lambda: "idle" not in live_keys())


run_tests(globals())
