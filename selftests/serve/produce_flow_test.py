#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""Produce: acks, senders, and topics that are full, limited, changed or gone."""

import json
import os
from pathlib import Path

from batches import batch
from harness import (
    Gateway,
    create_topic,
    eventually,
    has,
    produce,
    run_tests,
    same,
    weir,
)
from wire import Error, encode_request

ALICE, BOB = 41001, 41002
SMALL = "--size=256K", "--max-record=16K"
gateway = Gateway("--allow", ALICE, "--allow", BOB, shared=True)


def send(client, topic, records, acks=-1, timeout_ms=60000, **header):
    topics = [{"name": topic, "partition_data": [{"index": 0, "records": batch(records, **header)}]}]
    client.send("Produce", acks=acks, timeout_ms=timeout_ms, topic_data=topics)


def receive(client):
    return client.receive().responses[0].partition_responses[0]


def numbered(producer_id, sequence):
    return {"producer_id": producer_id, "producer_epoch": 0, "base_sequence": sequence}


def partition_of(topic):
    return json.loads(weir("describe", topic, "--json"))["partition_status"][0]


def keys(topic):
    """The first three bytes of each value."""
    return [value[:3] for value in weir("consume", topic).split()]


def test_acks_all_is_synced_and_acks_1_is_not():
    weir("create", "acks", "--flush=1h")
    client = gateway.client()
    same(0, produce(client, "acks", [b"a"], acks=1).base_offset)
    same(0, partition_of("acks")["flushed"])
    for _ in range(50):
        send(client, "acks", [b"b"])
    same(list(range(1, 51)), [receive(client).base_offset for _ in range(50)])
    same(51, partition_of("acks")["flushed"])
    weir("trim", "acks", "--before", 7)
    same(7, produce(client, "acks", [b"c"]).log_start_offset)

    weir("create", "memory", "--storage=memory", *SMALL)
    same(0, produce(client, "memory", [b"a"]).base_offset)


def test_acks_all_waits_for_followers():
    weir("create", "followed", "--follower=copy", "--max-lag=1h", *SMALL)
    client = gateway.client()
    send(client, "followed", [b"a"], timeout_ms=1)
    answer = receive(client)
    same(Error.REQUEST_TIMED_OUT, answer.error_code)
    has(answer.error_message, "followers")
    send(client, "followed", [b"b"])
    eventually(lambda: partition_of("followed")["end"] == 2)
    weir("consume", "followed", "-g", "copy")
    same(1, receive(client).base_offset)


def test_no_batch_passes_a_producers_first_which_it_will_send_again():
    weir("create", "unbegun", "--follower=copy", "--max-lag=1ms", *SMALL)
    client = gateway.client()
    produce(client, "unbegun", [b"a"], acks=1)
    eventually(lambda: partition_of("unbegun")["in_sync"] == 0)
    send(client, "unbegun", [b"b"], **numbered(7, 0))
    same(Error.NOT_ENOUGH_REPLICAS, receive(client).error_code)
    # As many as may have been under way get the same error.
    for error in [Error.NOT_ENOUGH_REPLICAS] * 4 + [Error.OUT_OF_ORDER_SEQUENCE_NUMBER] * 2:
        send(client, "unbegun", [b"c"], acks=1, **numbered(7, 1))
        same(error, receive(client).error_code)
    for sequence in 0, 1:
        send(client, "unbegun", [b"d"], acks=1, **numbered(7, sequence))
    same([1, 2], [receive(client).base_offset for _ in range(2)])


def test_a_topic_that_rejects_says_so_and_keeps_what_it_took():
    weir("create", "rejects", "--when-full=reject", *SMALL)
    client = gateway.client()
    for number in range(30):
        send(client, "rejects", [b"%03d" % number * 5000])
    answers = [receive(client) for _ in range(30)]
    same({Error.NONE, Error.POLICY_VIOLATION}, {answer.error_code for answer in answers})
    has(answers[-1].error_message, "the topic is full")
    gateway.has_logged("cannot produce to rejects: the topic is full")
    taken = [f"{number:03}" for number, answer in enumerate(answers) if not answer.error_code]
    same(taken, keys("rejects"))
    weir("trim", "rejects", "--before", "end")
    same(len(taken), produce(client, "rejects", [bytes(15000)]).base_offset)


def test_a_topic_that_blocks_holds_up_only_its_own_producers():
    weir("create", "blocks", "--when-full=block", "--drop", *SMALL)
    weir("create", "free", *SMALL)
    client, other = gateway.client(), gateway.client()
    for number in range(20):
        send(client, "blocks", [b"%03d" % number * 5000], timeout_ms=1, **numbered(1, number))
    same(0, produce(other, "free", [b"a"]).base_offset)
    answers = [receive(client) for _ in range(20)]
    same(Error.REQUEST_TIMED_OUT, answers[-1].error_code)
    has(answers[-1].error_message, "waits for its readers")
    send(client, "blocks", [b"019" * 5000], **numbered(1, 19))
    weir("alter", "blocks", "--size=1M")
    same(19, receive(client).base_offset)
    same([f"{number:03}" for number in range(20)], keys("blocks"))


def test_a_client_that_leaves_takes_its_waiting_batches_along():
    weir("create", "left", "--when-full=block", *SMALL)
    client = gateway.client()
    # More than the ring's 290 and the 1,024 that may wait in the kernel, so some cannot start.
    data = [{"records": batch([b"%03x" % number * 300])} for number in range(1500)]
    topics = [{"name": "left", "partition_data": data}]
    client.send("Produce", acks=1, timeout_ms=2**31 - 1, topic_data=topics)
    eventually(lambda: partition_of("left")["end"] > 0)
    client.close()
    gateway.has_logged("it left while its Produce was waiting")
    weir("alter", "left", "--size=4M")
    same(Error.NONE, produce(gateway.client(), "left", [b"end"]).error_code)
    *kept, last = keys("left")
    same(([f"{number:03x}" for number in range(len(kept))], "end"), (kept, last))
    assert 0 < len(kept) < 1500


def test_what_closed_connections_leave_waiting_costs_no_other_client_its_own():
    weir("create", "stuck", "--when-full=block", *SMALL)
    weir("create", "moving")
    # The padding is no batch, but it stays in memory with those that wait.
    data = [{"records": batch([bytes(15000)])}] * 20 + [{"records": bytes(90 << 20)}]
    fields = {"timeout_ms": 2**31 - 1, "topic_data": [{"name": "stuck", "partition_data": data}]}
    request = encode_request("Produce", 8, {"acks": 0, **fields})
    for _ in range(3):
        client = gateway.client()
        client.socket.sendall(request)
        client.socket.sendall(bytes(4))
        assert client.was_closed()
    gateway.has_logged("dropped an unfinished Produce")
    same(0, produce(gateway.client(), "moving", [bytes(900_000)]).base_offset)
    gateway.restart()


def test_a_topic_that_grows_takes_a_burst_whole_and_in_order():
    weir("quota", ALICE, "--size=128M")
    client = gateway.client(ALICE)
    for name, is_idempotent in ("grows", False), ("grows-idempotent", True):
        create_topic(client, name)
        # A native producer does not make it grow.
        has(weir("produce", name, input=("a" * 900_000 + "\n") * 6, status=1), "full")
        end = partition_of(name)["end"]
        # The small ones would fit where a large one has just been refused.
        sent = [bytes(900_000), b"a"] * 2
        for number, value in enumerate(sent):
            send(client, name, [value], **(numbered(1, number) if is_idempotent else {}))
        same(list(range(end, end + 4)), [receive(client).base_offset for _ in sent])


def test_a_rate_slows_a_producer_and_drops_nothing():
    weir("create", "slow", "--rate=100/s", "--burst=1", *SMALL)
    client = gateway.client()
    for number in range(5):
        send(client, "slow", [b"%03d" % number] * 10, acks=1)
    answers = [client.receive() for _ in range(5)]
    offsets = [answer.responses[0].partition_responses[0].base_offset for answer in answers]
    same([0, 10, 20, 30, 40], offsets)
    assert any(answer.throttle_time_ms for answer in answers)


def test_each_user_is_its_records_sender_and_has_a_rate_of_its_own():
    unit = Path("/sys/fs/cgroup/kafka-gateway.service")
    unit.mkdir()
    (unit / "cgroup.procs").write_text(str(os.getpid()))
    try:
        service = Gateway("--allow", ALICE, "--allow", BOB, port=9093)
    finally:
        (unit.parent / "cgroup.procs").write_text(str(os.getpid()))
    weir("create", "shared", "--rate=1/s", "--mode=0666", *SMALL)
    alice, bob = service.client(ALICE), service.client(BOB)
    same(0, produce(alice, "shared", [b"a"] * 500).base_offset)
    # Without auditing, a kernel has no login uids, and the gateway says what follows from that.
    if not Path("/proc/self/loginuid").exists():
        service.has_logged("shares topics' rates")
        return
    send(bob, "shared", [b"b"] * 500, timeout_ms=5000)
    same(500, receive(bob).base_offset)
    senders = {*weir("consume", "shared", "--format", r"%s,%u,%U,%a,%P\n").split()}
    workers = {str(pid) for pid in service.children()}
    same(workers, {sender.split(",")[-1] for sender in senders})
    same(
        {f"a,{ALICE},{unit.name},true", f"b,{BOB},{unit.name},true"},
        {sender.rsplit(",", 1)[0] for sender in senders},
    )

    # A batch with no producer id would be sent again behind later ones, unless those fail too.
    send(alice, "shared", [b"c"], timeout_ms=1, **numbered(1, 0))
    send(bob, "shared", [b"d"], timeout_ms=1)
    has(receive(alice).error_message, "rate limit")
    assert bob.was_closed()
    service.has_logged("to shared timed out: the sender is over the topic's rate")
    same(1000, partition_of("shared")["end"])


def test_a_direct_topic_is_only_for_reading():
    weir("create", "direct", "--preset=ipc")
    answer = produce(gateway.client(), "direct", [b"a"])
    same(Error.POLICY_VIOLATION, answer.error_code)
    has(answer.error_message, "direct")


def test_changes_to_a_topic_reach_an_open_connection():
    def gives(error, partition=0):
        eventually(lambda: produce(client, "changes", [b"a"], partition).error_code == error)

    weir("create", "changes", "--mode=0662", "--size=1M", "--max-record=4K")
    client = gateway.client(BOB)
    gives(Error.NONE)
    gives(Error.UNKNOWN_TOPIC_OR_PARTITION, partition=1)
    weir("alter", "changes", "-p", 2)
    gives(Error.NONE, partition=1)
    os.chmod("/dev/weir/changes", 0o664)
    gives(Error.TOPIC_AUTHORIZATION_FAILED)
    os.chmod("/dev/weir/changes", 0o666)
    gives(Error.NONE)
    weir("delete", "changes")
    gives(Error.UNKNOWN_TOPIC_OR_PARTITION)
    weir("create", "changes", "--mode=0666", *SMALL)
    gives(Error.NONE)
    same(["a"], keys("changes"))


def test_deleting_a_topic_answers_the_batches_that_wait_for_it():
    weir("create", "deleted", "--rate=1/s", *SMALL)
    client = gateway.client()
    for _ in range(3):
        send(client, "deleted", [b"a"] * 500)
    same(0, receive(client).base_offset)
    weir("delete", "deleted")
    same([Error.UNKNOWN_TOPIC_OR_PARTITION] * 2, [receive(client).error_code for _ in range(2)])


def test_a_producer_goes_on_after_the_store_has_restarted():
    weir("create", "restarts", *SMALL)
    client = gateway.client()
    first, second = (batch([b"a"], **numbered(1, sequence)) for sequence in (0, 1))
    same(0, produce(client, "restarts", first).base_offset)
    weir("stop")
    try:
        refusal = produce(client, "restarts", second).error_code
    finally:
        weir("start")
    assert refusal in (Error.STORAGE_ERROR, Error.UNKNOWN_TOPIC_OR_PARTITION), refusal
    eventually(lambda: not produce(client, "restarts", second).error_code)
    same([0, 1], [produce(client, "restarts", each).base_offset for each in (first, second)])


run_tests(globals())
