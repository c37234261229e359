#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""Kafka's transactions, request by request."""

import collections

from batches import batch
from commits import NOTHING, committed
from harness import (
    Gateway,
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
from members import Member
from wire import Error

ALICE = 1001
TRANSACTIONAL = 0x10
gateway = Gateway("--allow", ALICE, shared=True)


class Producer:
    """Its calls give their errors, but for send()."""

    def __init__(self, name, timeout_ms=600_000, uid=0):
        self.name, self.timeout_ms, self.uid = name, timeout_ms, uid
        self.connect()
        same(Error.NONE, self.init())

    def connect(self):
        self.client = gateway.client(self.uid)

    def init(self, **fields):
        fields.update(transactional_id=self.name, transaction_timeout_ms=self.timeout_ms)
        answer = self.client.call("InitProducerId", **fields)
        if not answer.error_code:
            self.id, self.epoch = answer.producer_id, answer.producer_epoch
            self.sequences = collections.Counter()
        return answer.error_code

    def recover(self):
        return self.init(producer_id=self.id, producer_epoch=self.epoch)

    def identity(self):
        return {"transactional_id": self.name, "producer_id": self.id, "producer_epoch": self.epoch}

    def call(self, api, version=None, **fields):
        return self.client.call(api, version, **self.identity(), **fields)

    def add(self, topic, partition=0):
        answer = self.call("AddPartitionsToTxn", topics=[{"name": topic, "partitions": [partition]}])
        return answer.results_by_topic[0].results_by_partition[0].partition_error_code

    def produce(self, topic, value, partition=0):
        records = batch(
            [value],
            attributes=TRANSACTIONAL,
            producer_id=self.id,
            producer_epoch=self.epoch,
            base_sequence=self.sequences[topic, partition],
        )
        data = [{"name": topic, "partition_data": [{"index": partition, "records": records}]}]
        answer = self.client.call(
            "Produce", transactional_id=self.name, acks=-1, timeout_ms=60000, topic_data=data
        )
        answer = answer.responses[0].partition_responses[0]
        self.sequences[topic, partition] += not answer.error_code
        return answer

    def send(self, topic, value, partition=0):
        """Gives the record's offset."""
        same(Error.NONE, self.add(topic, partition))
        answer = self.produce(topic, value, partition)
        same(Error.NONE, answer.error_code)
        return answer.base_offset

    def send_offset(self, group, topic, offset, metadata=None, **fields):
        same(Error.NONE, self.call("AddOffsetsToTxn", group_id=group).error_code)
        wanted = {"committed_offset": offset, "committed_metadata": metadata}
        topics = [{"name": topic, "partitions": [wanted]}]
        answer = self.call("TxnOffsetCommit", group_id=group, topics=topics, **fields)
        return answer.topics[0].partitions[0].error_code

    def commit(self, version=None):
        return self.call("EndTxn", version, committed=True).error_code

    def abort(self):
        return self.call("EndTxn", committed=False).error_code


def new_topic(name, partitions=1):
    client = gateway.client()
    create_topic(client, name, partitions)
    return client


def latest(client, topic, isolation_level, replica_id=-1):
    topics = [{"name": topic, "partitions": [{"timestamp": -1}]}]
    answer = client.call(
        "ListOffsets", replica_id=replica_id, isolation_level=isolation_level, topics=topics
    )
    return answer.topics[0].partitions[0].offset


def stable_error(client, group, topic):
    topics = [{"name": topic, "partition_indexes": [0]}]
    answer = client.call("OffsetFetch", 7, group_id=group, topics=topics, require_stable=True)
    return answer.topics[0].partitions[0].error_code


def test_offsets_are_true_among_other_writers_and_nothing_aborted_is_read():
    client = new_topic("mixed")
    kept, dropped = Producer("kept"), Producer("dropped")
    same(0, kept.send("mixed", b"a"))
    same(1, dropped.send("mixed", b"aborted"))
    weir("produce", "mixed", input="native\n")
    same(3, produce(client, "mixed", [b"plain"]).base_offset)
    same(4, kept.send("mixed", b"b"))
    same(5, dropped.send("mixed", b"aborted"))

    answer = fetch(client, "mixed")
    same((b"", 0, 6), (answer.records, answer.last_stable_offset, answer.high_watermark))
    same([6, 0], [latest(client, "mixed", level) for level in (0, 1)])
    same(6, latest(client, "mixed", 1, replica_id=-2))
    has(weir("describe", "mixed"), "root's transaction 'kept'")
    same(Error.NONE, kept.commit())
    same([b"a"], fetch_values(client, "mixed"))
    same(Error.NONE, dropped.abort())
    same([b"a", b"native", b"plain", b"b"], fetch_values(client, "mixed"))
    same("a\nnative\nplain\nb\n", weir("consume", "mixed"))
    # A consumer must be able to get past the aborted offset at the end.
    assert fetch(client, "mixed", 5).records


def test_a_commit_ends_a_long_poll():
    client, producer = new_topic("polled"), Producer("polled")
    producer.send("polled", b"a")
    wanted = [{"topic": "polled", "partitions": [{"partition_max_bytes": 1000}]}]
    client.send("Fetch", replica_id=-1, max_wait_ms=600_000, min_bytes=1, max_bytes=1000, topics=wanted)
    same(Error.NONE, producer.commit())
    has(client.receive().responses[0].partitions[0].records, b"a")


def test_records_and_offsets_commit_together_after_a_kill():
    client, producer = new_topic("both", 2), Producer("both")
    produce(client, "both", [b"input"])
    producer.send("both", b"output", partition=1)
    same(Error.NONE, producer.send_offset("g", "both", 1, "meta"))
    gateway.restart()
    client = gateway.client()
    same(NOTHING, committed(client, "g", "both"))
    same(Error.UNSTABLE_OFFSET_COMMIT, stable_error(client, "g", "both"))
    producer.connect()
    same(Error.NONE, producer.commit())
    same(Error.NONE, stable_error(client, "g", "both"))

    gateway.restart()
    client = gateway.client()
    producer.connect()
    same([Error.NONE, Error.INVALID_TXN_STATE], [producer.commit(), producer.abort()])
    same((1, -1, "meta"), committed(client, "g", "both"))
    same([b"output"], fetch_values(client, "both", partition=1))
    same(Error.NONE, producer.send_offset("g", "both", 0))
    same(Error.NONE, producer.abort())
    same(Error.NONE, stable_error(client, "g", "both"))
    same((1, -1, "meta"), committed(client, "g", "both"))


def test_a_new_producer_fences_the_old():
    client, old = new_topic("fenced"), Producer("fenced")
    old.send("fenced", b"old")
    new = Producer("fenced")
    new.send("fenced", b"new")
    same(Error.INVALID_PRODUCER_EPOCH, old.produce("fenced", b"old").error_code)
    same([Error.PRODUCER_FENCED] * 3, [old.add("fenced"), old.commit(), old.recover()])
    same(Error.INVALID_PRODUCER_EPOCH, old.commit(version=1))
    same(Error.NONE, new.commit())
    same([b"new"], fetch_values(client, "fenced"))


def test_a_delayed_request_does_not_end_the_next_transaction():
    client, producer = new_topic("late"), Producer("late")
    producer.send("late", b"first")
    slow = producer.client
    producer.connect()
    same(Error.NONE, producer.commit())
    producer.send("late", b"second")
    slow.send("EndTxn", committed=True, **producer.identity())
    assert slow.was_closed()
    same(Error.NONE, producer.abort())
    same([b"first"], fetch_values(client, "late"))


def test_delayed_offsets_do_not_enter_the_next_transaction():
    client, producer = new_topic("lagging"), Producer("lagging")
    produce(client, "lagging", [b"one", b"two"])
    slow = producer.client
    producer.connect()
    same(Error.NONE, producer.send_offset("g", "lagging", 1))
    same(Error.NONE, producer.commit())
    same(Error.NONE, producer.send_offset("g", "lagging", 2))
    topics = [{"name": "lagging", "partitions": [{"committed_offset": 1}]}]
    slow.send("TxnOffsetCommit", group_id="g", topics=topics, **producer.identity())
    assert slow.was_closed()
    same(Error.NONE, producer.commit())
    same(2, committed(client, "g", "lagging")[0])


def test_offsets_that_meet_a_commit_get_an_error_that_each_version_retries():
    new_topic("busy")
    producer, other = Producer("busy"), Gateway(port=9093).client()
    producer.send("busy", b"a")
    # With a wrong epoch, the request never waits for the disk.
    fields = {**producer.identity(), "producer_epoch": producer.epoch + 1, "group_id": "g"}

    def error_of(version):
        topics = [{"name": "busy", "partitions": [{}]}]
        answer = other.call("TxnOffsetCommit", version, topics=topics, **fields)
        return answer.topics[0].partitions[0].error_code

    same(Error.INVALID_PRODUCER_EPOCH, error_of(2))
    run("fsfreeze", "--freeze", "/var/lib/weir")
    try:
        producer.client.send("EndTxn", committed=True, **producer.identity())
        eventually(lambda: error_of(2) == Error.COORDINATOR_LOAD_IN_PROGRESS)
        same(Error.COORDINATOR_NOT_AVAILABLE, error_of(1))
    finally:
        run("fsfreeze", "--unfreeze", "/var/lib/weir")
    same(Error.NONE, producer.client.receive().error_code)


def test_a_batch_is_not_taken_for_a_repeat_of_an_aborted_one():
    client, producer = new_topic("repeated"), Producer("repeated")
    producer.send("repeated", b"aborted")
    producer.sequences.clear()
    same(0, producer.send("repeated", b"aborted"))
    same(Error.NONE, producer.abort())
    producer.sequences.clear()
    same(Error.NONE, producer.add("repeated"))
    same(Error.INVALID_PRODUCER_EPOCH, producer.produce("repeated", b"wanted").error_code)
    same(Error.NONE, producer.recover())
    producer.send("repeated", b"wanted")
    same(Error.NONE, producer.commit())
    same([b"wanted"], fetch_values(client, "repeated"))


def test_an_idle_producer_goes_on_after_an_abort_and_a_stop():
    new_topic("idle")
    producer = Producer("idle")
    producer.send("idle", b"first")
    same(Error.NONE, producer.commit())
    producer.send("idle", b"aborted")
    same(Error.NONE, producer.abort())
    weir("stop")
    weir("start")
    eventually(lambda: producer.add("idle") == Error.NONE)
    same(2, producer.send("idle", b"second"))
    same(Error.NONE, producer.commit())
    same("first\nsecond\n", weir("consume", "idle"))


def test_it_times_out_with_no_gateway_and_its_producer_can_start_again():
    client, producer = new_topic("slow"), Producer("slow")
    produce(client, "slow", [b"input"])
    same(Error.NONE, producer.send_offset("g", "slow", 1))
    # The owner's limit is the shorter.
    weir("alter", "slow", "--open-transactions", "500ms")
    same(Error.NONE, producer.add("slow"))
    producer.produce("slow", b"too late")
    gateway.kill()
    weir("produce", "slow", input="after\n")
    same("input\nafter\n", weir("consume", "slow"))
    gateway.start()
    producer.connect()
    client = gateway.client()
    eventually(lambda: stable_error(client, "g", "slow") == Error.NONE)
    same(Error.PRODUCER_FENCED, producer.commit())
    same(NOTHING, committed(client, "g", "slow"))
    same(Error.NONE, producer.recover())


def test_a_stop_of_the_store_aborts_it():
    producer = Producer("stopped")
    new_topic("stopped")
    producer.send("stopped", b"first")
    same(Error.NONE, producer.commit())
    producer.send("stopped", b"second")
    gateway.kill()
    weir("stop")
    weir("start")
    gateway.start()
    producer.connect()
    same(Error.PRODUCER_FENCED, producer.commit())
    same("first\n", weir("consume", "stopped"))


def test_ids_belong_to_a_user_and_topics_must_allow_them():
    new_topic("shared")
    weir("alter", "shared", "--mode", "0666")
    weir("create", "native", "--size", "1M")
    mine, hers = Producer("same"), Producer("same", uid=ALICE)
    mine.send("shared", b"mine")
    hers.send("shared", b"hers")
    hers.id = mine.id
    same(Error.INVALID_PRODUCER_ID_MAPPING, hers.abort())
    same(Error.NONE, mine.commit())
    same(Error.TOPIC_AUTHORIZATION_FAILED, mine.add("native"))
    gateway.has_logged("weir alter native --open-transactions")
    same(Error.INVALID_TXN_STATE, mine.produce("shared", b"outside").error_code)
    same(Error.NONE, mine.abort())
    mine.timeout_ms = 15 * 60_000 + 1
    same(Error.INVALID_TRANSACTION_TIMEOUT, mine.init())


def test_wrong_ids_and_an_internal_topic_get_kafkas_errors():
    new_topic("wrong")
    producer = Producer("wrong")
    same(Error.INVALID_GROUP_ID, producer.send_offset("", "wrong", 0))
    same(Error.TOPIC_AUTHORIZATION_FAILED, producer.add("__consumer_offsets"))
    same(Error.NONE, producer.abort())
    producer.id = -1
    same([Error.INVALID_PRODUCER_ID_MAPPING] * 2, [producer.add("wrong"), producer.commit()])


def test_its_offsets_are_bounded_in_number_and_size():
    for group, count in ("g", 16385), ("g" * 32767, 65):
        producer = Producer(f"many{count}")
        producer.call("AddOffsetsToTxn", group_id=group)
        topics = [{"name": "shared", "partitions": [{}] * count}]
        answer = producer.call("TxnOffsetCommit", group_id=group, topics=topics)
        same(Error.INVALID_COMMIT_OFFSET_SIZE, answer.topics[0].partitions[0].error_code)


def test_an_offset_that_is_sent_again_counts_once():
    new_topic("wide", 1024)
    producer = Producer("resending")
    topics = [{"name": "wide", "partitions": [{"partition_index": i} for i in range(1024)]}]
    producer.call("AddOffsetsToTxn", group_id="0")
    for group in *range(16), 0:
        answer = producer.call("TxnOffsetCommit", group_id=str(group), topics=topics)
        same({Error.NONE}, {each.error_code for each in answer.topics[0].partitions})
    same(Error.INVALID_COMMIT_OFFSET_SIZE, producer.send_offset("16", "wide", 0))
    same(Error.NONE, producer.abort())
    weir("delete", "wide")


def test_a_member_of_an_old_generation_cannot_commit_offsets():
    new_topic("orders")
    member, producer = Member(gateway, "members"), Producer("member")
    member.join()
    fields = {"member_id": member.id, "generation_id": member.generation - 1}
    same(Error.ILLEGAL_GENERATION, producer.send_offset("members", "orders", 0, **fields))
    fields["generation_id"] = member.generation
    same(Error.NONE, producer.send_offset("members", "orders", 0, **fields))
    same(Error.NONE, producer.commit())
    same(0, committed(gateway.client(), "members", "orders")[0])


run_tests(globals())
