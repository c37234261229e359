#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""Produce: what a batch may hold, its codecs, and idempotence."""

import gzip
import json
import re
import struct
import time
from itertools import count

import lz4.frame
import snappy
import zstandard
from batches import LOG_APPEND_TIME, SOME_TIME, batch, record
from harness import Gateway, create_topic, has, produce, run_tests, same, weir
from wire import Error

MIB = 1 << 20
KAFKA_MAX_BATCH = MIB + 12
gateway = Gateway(shared=True)
numbers = count()


def new_topic(partitions=1, configs=None):
    """Gives a client, and a topic that it has made."""
    client, name = gateway.client(), f"produce-{next(numbers)}"
    create_topic(client, name, partitions, configs)
    return client, name


def stored(name):
    return [json.loads(line) for line in weir("consume", name, "--json").splitlines()]


def values(name):
    return weir("consume", name).split()


def java_snappy(data, size=100):
    blocks = [snappy.compress(data[at : at + size]) for at in range(0, len(data), size)]
    header = b"\x82SNAPPY\0" + struct.pack(">ii", 1, 1)
    return header + b"".join(struct.pack(">i", len(block)) + block for block in blocks)


def streamed_zstd(data, window_log=21):
    """As Java's, the frame does not say how long its content is."""
    parameters = zstandard.ZstdCompressionParameters.from_level(1, window_log=10)
    stream = zstandard.ZstdCompressor(compression_params=parameters).compressobj()
    frame = stream.compress(data) + stream.flush()
    return frame[:5] + bytes([window_log - 10 << 3]) + frame[6:]


def twice(compress):
    return lambda data: compress(data[:50]) + compress(data[50:])


CODECS = [
    (1, gzip.compress),
    (1, twice(gzip.compress)),
    (2, snappy.compress),
    (2, java_snappy),
    (2, twice(java_snappy)),
    (3, lambda data: lz4.frame.compress(data, block_linked=False)),
    (4, zstandard.compress),
    (4, twice(streamed_zstd)),
    (4, lambda data: streamed_zstd(data, window_log=30)),
]


def test_every_version_from_3_is_served():
    client, name = new_topic()
    for version in range(3, 12):
        answer = produce(client, name, [b"a", b"b"], version=version)
        same((Error.NONE, 2 * (version - 3)), (answer.error_code, answer.base_offset))
        same(-1, answer.log_append_time_ms)
    for version in range(3):
        client = gateway.client()
        client.send("Produce", version, acks=1, topic_data=[])
        assert client.was_closed()


def test_keys_values_headers_and_times_are_native_ones():
    client, name = new_topic()
    headers = [(b"a", b"1"), (b"", b""), (b"a", None)]
    sent = [
        record(b"value", b"key", headers),
        record(None, b"", timestamp=SOME_TIME - 1),
        record(b"", timestamp=-1),
        record(b"v" * 300, b"k" * 200, timestamp=0),
    ]
    same(0, produce(client, name, sent).base_offset)
    found = stored(name)
    same(["key", "", None, "k" * 200], [item["key"] for item in found])
    same(["value", None, "", "v" * 300], [item["value"] for item in found])
    same([["a", "1"], ["", ""], ["a", None]], found[0]["headers"])
    times = ["2020-09-13T12:26:40.000", "2020-09-13T12:26:39.999", "1969-12-31T23:59:59.999"]
    same([*times, "1970-01-01T00:00:00.000"], [item["event_time"][:23] for item in found])


def test_a_client_sets_no_flag_and_its_delays_are_checked():
    client, name = new_topic()
    every_attribute = batch([b"a"], compress=lambda body: body[:1] + b"\xff" + body[2:])
    same(Error.NONE, produce(client, name, every_attribute).error_code)
    answer = produce(client, name, [b"b", record(b"c", headers=[(b"weir.delay", b"soon")])])
    same(Error.INVALID_RECORD, answer.error_code)
    has(answer.error_message, "delay")
    (found,) = stored(name)
    assert not found.keys() & {"continued", "unterminated"} and not found["sender"]["relayed"]


def test_each_codec_is_unpacked_and_damage_is_refused():
    client, name = new_topic()
    sent = [b"record-%d" % number * 5 for number in range(20)]
    for codec, compress in CODECS:
        whole = batch(sent, compress, attributes=codec)
        same(Error.NONE, produce(client, name, whole).error_code)
        cut = batch(sent, lambda body, compress=compress: compress(body)[:-3], attributes=codec)
        has(produce(client, name, cut).error_message, "cannot be unpacked")
    same([value.decode() for value in sent] * len(CODECS), values(name))
    zstd = batch(sent, zstandard.compress, attributes=4)
    same(Error.UNSUPPORTED_COMPRESSION_TYPE, produce(client, name, zstd, version=6).error_code)


def test_a_bomb_costs_its_connection_and_no_lasting_memory():
    def resident():
        (worker,) = gateway.children()
        with open(f"/proc/{worker}/status") as status:
            return int(re.search(r"RssAnon:\s*(\d+)", status.read())[1]) << 10

    other, name = new_topic()
    before = resident()
    zeros = bytes(MIB)
    bombs = {2: b"\xff\xff\xff\xff\x0f\0", 4: zstandard.compress(zeros) * 4096}
    for codec, bomb in bombs.items():
        client = gateway.client()
        data = {"index": 0, "records": batch([b"a"], lambda _, bomb=bomb: bomb, attributes=codec)}
        topics = [{"name": name, "partition_data": [data] * 3}]
        answer = client.call("Produce", acks=1, topic_data=topics).responses[0]
        same(
            [Error.MESSAGE_TOO_LARGE, Error.REQUEST_TIMED_OUT, Error.REQUEST_TIMED_OUT],
            [partition.error_code for partition in answer.partition_responses],
        )
        assert client.was_closed()
    gateway.has_logged("unpacks to over 64 MiB")
    same(0, produce(other, name, [b"a"]).base_offset)
    assert resident() < before + 8 * MIB


def test_bombs_that_are_each_under_the_limit_add_up():
    bomb = zstandard.compress(bytes(MIB)) * 40
    damaged = bomb * 2 + b"damage"
    for packed, error in (bomb, Error.INVALID_RECORD), (damaged, Error.UNKNOWN_SERVER_ERROR):
        client, name = new_topic()
        data = {"index": 0, "records": batch([b"a"], lambda _, packed=packed: packed, attributes=4)}
        topics = [{"name": name, "partition_data": [data] * 3}]
        answer = client.call("Produce", acks=1, timeout_ms=60000, topic_data=topics).responses[0]
        same(
            [error, error, Error.REQUEST_TIMED_OUT],
            [partition.error_code for partition in answer.partition_responses],
        )
        assert client.was_closed()


def test_a_batch_behind_one_that_a_bomb_held_back_gets_its_error():
    client, name = new_topic()
    bomb = batch([b"a"], lambda _: zstandard.compress(bytes(MIB)) * 40, attributes=4)
    first, second = (
        batch([b"a"], producer_id=1, producer_epoch=0, base_sequence=n) for n in range(2)
    )
    data = [{"index": 0, "records": records} for records in (bomb, bomb, first)]
    topics = [{"name": name, "partition_data": data}]
    answer = client.call("Produce", acks=1, timeout_ms=60000, topic_data=topics).responses[0]
    same(Error.REQUEST_TIMED_OUT, answer.partition_responses[2].error_code)
    same(Error.REQUEST_TIMED_OUT, produce(gateway.client(), name, second).error_code)
    same([], stored(name))


def test_a_wrong_batch_gets_kafkas_error_and_stores_nothing():
    client, name = new_topic()
    good = batch([b"a", b"b"])
    for error, records in [
        (Error.INVALID_RECORD, None),
        (Error.INVALID_RECORD, b""),
        (Error.INVALID_RECORD, good[:-1]),
        (Error.INVALID_RECORD, good + good),
        (Error.INVALID_RECORD, batch([b"a"], magic=1)),
        (Error.CORRUPT_MESSAGE, batch([b"a"], magic=3)),
        (Error.CORRUPT_MESSAGE, good[:8] + bytes(4) + good[12:]),
        (Error.CORRUPT_MESSAGE, good[:8] + struct.pack(">i", 20) + good[12:32]),
        (Error.CORRUPT_MESSAGE, good[:-2] + b"c\0"),
        (Error.UNKNOWN_SERVER_ERROR, batch([b"a"], attributes=5)),
        (Error.INVALID_RECORD, batch([b"a"], base_offset=1)),
        (Error.INVALID_RECORD, batch([])),
        (Error.INVALID_RECORD, batch([b"a"], last_offset_delta=1)),
        (Error.INVALID_RECORD, batch([b"a"], last_offset_delta=1, count=2)),
        (Error.INVALID_RECORD, batch([b"a", b"b"], last_offset_delta=0, count=1)),
        (Error.INVALID_RECORD, batch([b"a"], attributes=0x20)),
        (Error.INVALID_RECORD, batch([b"a"], producer_id=1, producer_epoch=0)),
        (Error.INVALID_RECORD, batch([record(b"a", headers=[(None, b"")])])),
        (Error.INVALID_RECORD, batch([b"a"], lambda body: body[:-1] + b"\x01")),
        (Error.INVALID_RECORD, batch([b"a"], lambda body: body[:-3] + b"\x7ea\0")),
        (Error.INVALID_RECORD, batch([b"a"], lambda body: b"\x80" * 9 + body)),
    ]:
        answer = produce(client, name, records)
        same((records, error, -1), (records, answer.error_code, answer.base_offset))
    same(Error.INVALID_REQUIRED_ACKS, produce(client, name, good, acks=2).error_code)
    for topic, partition in (name, 1), (name, -1), ("absent", 0), ("a/b", 0):
        same(Error.UNKNOWN_TOPIC_OR_PARTITION, produce(client, topic, good, partition).error_code)
    same(0, produce(client, name, good + good[:30]).base_offset)


def test_each_bad_record_is_named():
    client, name = new_topic(configs={"cleanup.policy": "compact"})
    tomorrow = int(time.time() + 86400) * 1000

    def refusal(*records):
        answer = produce(client, name, list(records))
        return answer.error_code, [error.batch_index for error in answer.record_errors]

    good = record(b"a", b"key")
    same((Error.INVALID_RECORD, [0, 2]), refusal(b"a", good, b"c"))
    for timestamp in tomorrow, 1 << 62, -(1 << 62):
        late = record(b"a", b"key", timestamp=timestamp)
        same((Error.INVALID_TIMESTAMP, [1, 2]), refusal(good, b"b", late))
    same(0, produce(client, name, [good, record(None, b"key")]).base_offset)


def test_a_time_that_no_event_time_can_hold_is_refused():
    client, name = new_topic(configs={"message.timestamp.after.max.ms": (1 << 63) - 1})
    last = ((1 << 63) - 1) // 10**6
    for timestamp, error in (last, 0), (last + 1, 32), (-last, 0), (-last - 1, 32):
        same(error, produce(client, name, [record(b"a", timestamp=timestamp)]).error_code)


def test_log_append_time_replaces_the_records_own():
    client, name = new_topic(configs={"message.timestamp.type": "LogAppendTime"})
    answer = produce(client, name, [record(b"a", timestamp=1 << 62)])
    same([str(answer.log_append_time_ms)], weir("consume", name, "--format", r"%T\n").split())
    assert "event_time" not in stored(name)[0]
    claimed = batch([b"a"], attributes=LOG_APPEND_TIME)
    same(Error.INVALID_TIMESTAMP, produce(client, name, claimed).error_code)


def test_sizes_are_counted_as_kafka_counts_them():
    def of_size(size, **fields):
        sample = batch([record(bytes(size - 2000), **fields)])
        return batch([record(bytes(2 * size - 2000 - len(sample)), **fields)])

    client, name = new_topic()
    weir("create", "native")
    for topic in name, "native":
        same(Error.NONE, produce(client, topic, of_size(KAFKA_MAX_BATCH, key=b"k")).error_code)
    many_headers = of_size(KAFKA_MAX_BATCH, headers=[(b"h", b"")] * 100)
    same(Error.NONE, produce(client, name, many_headers).error_code)
    same(Error.MESSAGE_TOO_LARGE, produce(client, name, of_size(KAFKA_MAX_BATCH + 1)).error_code)

    client, name = new_topic(configs={"max.message.bytes": 1000})
    same(Error.MESSAGE_TOO_LARGE, produce(client, name, [bytes(500)] * 2).error_code)
    packed = batch([bytes(5000)] * 9, gzip.compress, attributes=1)
    same(Error.NONE, produce(client, name, packed).error_code)


def test_a_batch_that_unpacks_past_one_append_is_too_large():
    weir("create", "small", "--size=256K", "--max-record=4K")
    client = gateway.client()
    packed = batch([bytes(4000)] * 60, zstandard.compress, attributes=4)
    same(Error.MESSAGE_TOO_LARGE, produce(client, "small", packed).error_code)
    same(Error.MESSAGE_TOO_LARGE, produce(client, "small", [bytes(5000)]).error_code)
    same(0, produce(client, "small", [bytes(4000)] * 5).base_offset)


def test_acks_0_has_no_answer_and_an_error_closes_the_connection():
    client, name = new_topic()

    def send(topic):
        data = [{"index": 0, "records": batch([b"a"])}]
        topics = [{"name": topic, "partition_data": data}]
        client.send("Produce", answered=False, acks=0, topic_data=topics)

    send(name)
    same(1, produce(client, name, [b"b"]).base_offset)
    send("absent")
    assert client.was_closed()


def test_idempotence_follows_kafkas_rules_across_a_restart():
    client, name = new_topic()
    given = client.call("InitProducerId")
    same((Error.NONE, 0), (given.error_code, given.producer_epoch))
    assert given.producer_id not in (-1, client.call("InitProducerId").producer_id)

    def send(sequence, epoch=0, producer_id=given.producer_id):
        header = {"producer_id": producer_id, "producer_epoch": epoch, "base_sequence": sequence}
        answer = produce(client, name, batch([b"a", b"b"], **header))
        return -answer.error_code or answer.base_offset

    same([0, 2, 4, 6, 8, 10], [send(sequence) for sequence in range(0, 12, 2)])
    gateway.restart()
    client = gateway.client()
    same([2, 10], [send(2), send(10)])
    same([-Error.OUT_OF_ORDER_SEQUENCE_NUMBER] * 3, [send(0), send(14), send(12, epoch=1)])
    same([12, -Error.INVALID_PRODUCER_EPOCH], [send(0, epoch=1), send(12)])
    # Kafka's first id is 0, and one that a partition does not know may start anywhere.
    same([14, 14, 16], [send(sequence, producer_id=0) for sequence in ((1 << 31) - 2,) * 2 + (0,)])


def test_a_transactional_batch_needs_a_transaction():
    client, name = new_topic()
    same(Error.INVALID_REQUEST, client.call("InitProducerId", transactional_id="").error_code)
    same(Error.INVALID_REQUEST, client.call("InitProducerId", producer_id=7).error_code)
    records = batch([b"a"], attributes=0x10, producer_id=1, producer_epoch=0, base_sequence=0)
    same(Error.TRANSACTIONAL_ID_AUTHORIZATION_FAILED, produce(client, name, records).error_code)
    topics = [{"name": name, "partition_data": [{"index": 0, "records": records}]}]
    answer = client.call("Produce", transactional_id="t", acks=-1, topic_data=topics)
    same(Error.INVALID_PRODUCER_ID_MAPPING, answer.responses[0].partition_responses[0].error_code)
    same([], values(name))


run_tests(globals())
