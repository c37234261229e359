#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""Each user's state topic, seen through the metadata of commits."""

import os

from commits import commit, committed, fetch_offsets, try_commit
from harness import Gateway, eventually, has, run_tests, same, weir
from wire import Error

ALICE, BOB, CAROL, DAVE, ERIN, MALLORY = range(1001, 1007)
gateway = Gateway(*(f"--allow={uid}" for uid in (ALICE, BOB, CAROL, ERIN)), shared=True)
weir("create", "orders", "--size", "8M", "-p", 8, "--mode", "0644")


def state_topics(uid):
    return [name for name in os.listdir("/dev/weir") if f"__weir_serve.{uid}" in name]


def test_it_is_private_and_needs_no_quota_under_roots_gateway():
    commit(gateway.client(ALICE), "g", "orders", 0, "a secret")
    commit(gateway.client(BOB), "g", "orders", 0, "another")
    same((0, -1, "a secret"), committed(gateway.client(ALICE), "g", "orders"))
    (name,) = state_topics(ALICE)
    has(weir("consume", name, uid=BOB, status=1), "permission denied")
    has(weir("produce", name, "-K", "=", input="a=b\n", uid=BOB, status=1), "permission denied")


def test_a_planted_topic_is_passed_over():
    planted = f"__weir_serve.{CAROL}"
    weir("quota", MALLORY, "--size", "100M")
    weir("create", planted, "--compact", "--size", "32M", "--mode", "0666", uid=MALLORY)
    commit(gateway.client(CAROL), "g", "orders", 0, "a secret")
    same("", weir("consume", planted))
    weir("delete", planted)
    gateway.restart()
    same((0, -1, "a secret"), committed(gateway.client(CAROL), "g", "orders"))
    same(1, len(state_topics(CAROL)))

    weir("alter", *state_topics(CAROL), "--mode", "0644")
    gateway.restart()
    assert try_commit(gateway.client(CAROL), "g", "orders", 0, "a second secret")
    gateway.has_logged("mode 0600")


def test_with_no_quota_only_plain_commits_work_and_two_gateways_then_share_one():
    first, second = Gateway(uid=DAVE, port=9093), Gateway(uid=DAVE, port=9094)
    one, other = first.client(DAVE), second.client(DAVE)
    commit(one, "g", "orders", 0, epoch=0)
    same(Error.POLICY_VIOLATION, try_commit(one, "g", "orders", 0, "more"))
    first.has_logged("weir quota")
    same((0, 0, ""), committed(other, "g", "orders"))

    weir("quota", DAVE, "--size", "40M", "--prefix", "dave.")
    for turn, (writer, reader) in enumerate([(one, other), (other, one)] * 2):
        commit(writer, "g", "orders", 0, f"turn {turn}")
        same((0, -1, f"turn {turn}"), committed(reader, "g", "orders"))
    same([f"dave.__weir_serve.{DAVE}"], state_topics(DAVE))


def test_a_stopped_store_gives_an_error_and_never_no_offset():
    client = gateway.client(ALICE)
    commit(client, "patient", "orders", 0, "before")
    weir("stop")
    for topic in "orders", None:
        assert fetch_offsets(client, "patient", topic).error_code
    assert try_commit(client, "patient", "orders", 0, "meanwhile")
    weir("start")
    same((0, -1, "before"), committed(client, "patient", "orders"))
    commit(client, "patient", "orders", 0, "after")


def test_a_full_one_refuses_only_what_makes_it_grow():
    weir(
        "create",
        f"__weir_serve.{ERIN}",
        "--compact",
        "--size",
        "2M",
        "--owner",
        ERIN,
        "--mode",
        "0600",
    )
    client = gateway.client(ERIN)

    def fill(group):
        each = {"committed_metadata": "€" * 4096}
        partitions = [{"partition_index": index, **each} for index in range(8)]
        topics = [{"name": "orders", "partitions": partitions}]
        answer = client.call("OffsetCommit", group_id=group, topics=topics)
        return {partition.error_code for partition in answer.topics[0].partitions} - {Error.NONE}

    commit(client, "early", "orders", 0, "first")
    commit(client, "early", "orders", 0, "other")
    assert any(fill(f"g{number}") for number in range(30))
    gateway.has_logged("state topic or its disk is full", "weir alter")
    commit(client, "early", "orders", 0, "third")
    commit(client, "plain", "orders", 0)
    commit(gateway.client(ALICE), "g", "orders", 0, "not affected")
    weir("alter", *state_topics(ERIN), "--size", "8M")
    eventually(lambda: not fill("late"))


run_tests(globals())
