#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""A gateway that runs on while its store is stopped, or cannot be watched."""

import contextlib
import os
import signal
import subprocess
from pathlib import Path

from admin import delete, describe, edit, lookup, trim
from batches import batch
from commits import commit, committed, fetch_offsets, try_commit
from harness import (
    Gateway,
    cleanup,
    create_topic,
    eventually,
    fetch,
    fetch_values,
    has,
    produce,
    run,
    run_tests,
    same,
    weir,
)
from members import Member, settle
from reading import start_waiting
from wire import Error


def set_inotify_limit(name, value):
    path = Path("/proc/sys/fs/inotify") / name
    cleanup.callback(path.write_text, path.read_text())
    path.write_text(str(value))


@contextlib.contextmanager
def losing_events(gateway):
    """Its worker's queue must hold only one."""
    (worker,) = gateway.children()
    os.kill(worker, signal.SIGSTOP)
    eventually(lambda: "State:\tT" in Path(f"/proc/{worker}/status").read_text())
    weir("create", "noise", "--size=1M")
    weir("delete", "noise")
    yield
    os.kill(worker, signal.SIGCONT)
    for _ in range(2):
        gateway.client().call("Metadata", topics=[])


@contextlib.contextmanager
def stopped_store():
    weir("stop")
    try:
        yield
    finally:
        weir("start")


def check_is_subscribed(group, topic):
    has(weir("reset", group, topic, "--to", 0, status=1), "it has members")


def numbered(producer_id, sequence, epoch=0):
    header = {"producer_id": producer_id, "producer_epoch": epoch, "base_sequence": sequence}
    return batch([b"%d.%d" % (producer_id, sequence)], **header)


def sender(client, topic):
    create_topic(client, topic)
    return lambda *numbers: produce(client, topic, numbered(*numbers)).error_code


def test_batches_behind_one_that_a_stop_refused_get_its_error():
    send = sender(Gateway().client(), "resent")
    same(Error.NONE, send(1, 0))
    with stopped_store():
        refusal, unknown = send(1, 1), send(2, 0)
    assert {refusal, unknown} <= {Error.UNKNOWN_TOPIC_OR_PARTITION, Error.STORAGE_ERROR}
    # The partition knows the first producer, but could take the second's for its beginning.
    same(unknown, send(2, 1))
    # An earlier batch's success fills no gap.
    same(Error.NONE, send(1, 0))
    gap = Error.OUT_OF_ORDER_SEQUENCE_NUMBER
    same([refusal] * 4 + [gap], [send(1, sequence) for sequence in range(2, 7)])
    same([Error.NONE] * 4, [send(1, 1), send(1, 2), send(2, 0), send(2, 1)])
    same(gap, send(2, 3))
    same(["1.0", "1.1", "1.2", "2.0", "2.1"], weir("consume", "resent").split())


def test_a_refusal_counts_until_its_own_batch_ends():
    send = sender(Gateway().client(), "awaited")
    same([Error.NONE] * 2, [send(1, 0), send(2, 0)])
    with stopped_store():
        refusal, *later = send(1, 1), send(1, 2), send(2, 0, 1)
    assert Error.NONE not in (refusal, *later)
    same([refusal] * 3, [send(1, sequence) for sequence in range(3, 6)])
    same(Error.NONE, send(1, 1))
    same([refusal] * 4, [send(1, sequence) for sequence in range(3, 7)])
    same([Error.NONE, later[1]], [send(2, 1, 0), send(2, 1, 1)])
    same([Error.NONE] * 2, [send(1, 2), send(2, 0, 1)])
    same([Error.OUT_OF_ORDER_SEQUENCE_NUMBER] * 2, [send(1, 4), send(2, 2, 1)])


def test_past_the_limit_the_oldest_refusal_is_forgotten():
    client = Gateway().client()
    send = sender(client, "forgotten")
    same([Error.NONE] * 2, [send(1, 0), send(2, 0)])
    with stopped_store():
        _, refusal = send(1, 1), send(2, 1)
        records = numbered(3, 0)
        data = [{"index": index, "records": records} for index in range(16384 - 1)]
        topics = [{"name": "absent", "partition_data": data}]
        client.call("Produce", acks=1, timeout_ms=60000, topic_data=topics)
    same([Error.OUT_OF_ORDER_SEQUENCE_NUMBER, refusal], [send(1, 2), send(2, 2)])


def test_lost_events_end_only_the_handles_that_a_stop_has_ended():
    set_inotify_limit("max_queued_events", 1)
    gateway = Gateway()
    client = gateway.client()
    for topic in "written", "orders":
        create_topic(client, topic)
    same(0, produce(client, "written", [b"a"]).base_offset)
    # A writer makes the node outlive the stop.
    cleanup.callback(os.close, os.open("/dev/weir/orders", os.O_WRONLY))
    member = settle(Member(gateway, "readers"))
    same(Error.NONE, member.commit())
    with losing_events(gateway):
        pass
    check_is_subscribed("readers", "orders")

    with losing_events(gateway), stopped_store():
        pass
    answer = produce(client, "written", [b"b"])
    same((Error.NONE, 1), (answer.error_code, answer.base_offset))
    same(Error.NONE, member.commit())
    check_is_subscribed("readers", "orders")
    same(Error.NONE, member.leave())


def test_no_client_is_told_that_a_stopped_topic_does_not_exist():
    client = Gateway().client()
    create_topic(client, "kept")
    by_id = [{"name": None, "topic_id": lookup(client, "kept").topic_id}]
    added = [{"name": "kept", "partitions": [0]}]
    with stopped_store():
        eventually(lambda: lookup(client, "kept").error_code == Error.LEADER_NOT_AVAILABLE)
        same(Error.COORDINATOR_NOT_AVAILABLE, try_commit(client, "g", "kept", 0))
        same(Error.COORDINATOR_LOAD_IN_PROGRESS, fetch_offsets(client, "g", "kept").error_code)
        answer = client.call("AddPartitionsToTxn", transactional_id="t", topics=added)
        (result,) = answer.results_by_topic[0].results_by_partition
        same(Error.COORDINATOR_NOT_AVAILABLE, result.partition_error_code)
        same(Error.STORAGE_ERROR, trim(client, "kept", 0)[0])
        for answer in (
            delete(client, "kept"),
            client.call("DeleteTopics", topics=by_id).responses[0],
            describe(client, "kept"),
            edit(client, "kept", {"retention.ms": "1"}),
        ):
            same(Error.STORAGE_ERROR, answer.error_code)
            has(answer.error_message, "weir start")
    commit(client, "g", "kept", 0)
    same(Error.UNKNOWN_TOPIC_OR_PARTITION, try_commit(client, "g", "missing", 0))
    same(Error.UNKNOWN_TOPIC_OR_PARTITION, delete(client, "missing").error_code)


def test_a_failed_lookup_gives_an_error_that_each_version_retries():
    weir("create", "unwatched", "--size=1M")
    set_inotify_limit("max_user_instances", 0)
    client = Gateway().client()
    errors = [Error.NOT_LEADER_OR_FOLLOWER, Error.STORAGE_ERROR]
    same(errors, [produce(client, "unwatched", [b"a"], version=each).error_code for each in (3, 4)])
    same(errors, [fetch(client, "unwatched", version=each).error_code for each in (5, 6)])
    same(Error.COORDINATOR_NOT_AVAILABLE, try_commit(client, "g", "unwatched", 0))


def test_the_module_can_be_replaced_once_no_group_has_members():
    gateway = Gateway()
    client = gateway.client()
    create_topic(client, "used")
    same(0, produce(client, "used", [b"a"]).base_offset)
    commit(client, "g", "used", 1, "metadata")
    identity = {"transactional_id": "t"}
    given = client.call("InitProducerId", transaction_timeout_ms=600_000, **identity)
    identity.update(producer_id=given.producer_id, producer_epoch=given.producer_epoch)
    same(Error.NONE, client.call("AddOffsetsToTxn", group_id="g", **identity).error_code)
    same(Error.NONE, client.call("EndTxn", committed=True, **identity).error_code)
    member = settle(Member(gateway, "leaving"))
    start_waiting(gateway, "used", {0: 1})
    weir("stop")
    same(Error.NONE, member.leave())
    eventually(lambda: not subprocess.call(["rmmod", "weir"], stderr=subprocess.DEVNULL))
    same(Error.LEADER_NOT_AVAILABLE, lookup(client, "used").error_code)
    run("insmod", os.environ["WEIR_KO"])
    same(1, produce(client, "used", [b"b"]).base_offset)
    same([b"a", b"b"], fetch_values(client, "used"))
    same((1, -1, "metadata"), committed(client, "g", "used"))


run_tests(globals())
