#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""Fetch: records, limits, waiting, gaps, and what the gateway holds for its clients."""

import gzip
import json
import os
import time

import zstandard
from batches import LOG_APPEND_TIME, batch, read_batches, read_records
from harness import (
    Gateway,
    create_topic,
    eventually,
    fetch,
    fetch_values,
    produce,
    run,
    run_tests,
    same,
    weir,
)
from reading import (
    FOR_EVER,
    LATEST,
    described,
    directory_of,
    fetch_many,
    list_offset,
    offsets_in,
    readers_go,
    receive_fetch,
    send_fetch,
    start_waiting,
    still_waits,
    worker_numbers,
    write,
    write_timed,
)
from wire import APIS, Error

USER = 1000
gateway = Gateway("--allow", USER, shared=True)


def test_records_are_the_same_in_every_version():
    weir("create", "whole")
    given = [
        {"key": "k", "value": None, "event_time": "2020-01-01T00:00:01.9999Z"},
        {
            "value": "",
            "headers": [["a", "1"], ["a", None]],
            "event_time": "1969-12-31T23:59:59.9985Z",
        },
        {"key": "", "value": "native"},
    ]
    before = int(time.time() * 1000)
    write("whole", map(json.dumps, given), "--json")
    client = gateway.client()
    for version in APIS["Fetch"].versions:
        answer = fetch(client, "whole", version=version, isolation_level=version % 2)
        same(
            (3, 3, 0),
            (answer.high_watermark, answer.last_stable_offset, answer.get("log_start_offset", 0)),
        )
        same([] if version % 2 else None, answer.aborted_transactions)
        timed, native = read_batches(answer.records)
        same((0, LOG_APPEND_TIME), (timed.attributes, native.attributes))
        same([1577836801999, -2], [item.timestamp for item in timed.records])
        assert before <= native.max_timestamp <= time.time() * 1000
        same(
            [(b"k", None, []), (None, b"", [(b"a", b"1"), (b"a", None)]), (b"", b"native", [])],
            [(item.key, item.value, item.headers) for item in timed.records + native.records],
        )


def test_every_kind_of_topic_is_read_whole_by_a_real_client():
    lines = [f"{number:0200}" for number in range(3000)]
    kinds = {
        "memory": ["--storage", "memory"],
        "direct": ["--preset", "ipc"],
        "packed": ["--compress"],
    }
    for name, options in kinds.items():
        weir("create", name, "--size", "2M", "--max-record", "4K", *options)
        write(name, lines)
        if name == "packed":
            eventually(lambda: list(directory_of("packed").glob("*.pack")))
        settings = [
            "-X",
            "check.crcs=true",
            "-X",
            "fetch.wait.max.ms=10",
            "-X",
            "fetch.message.max.bytes=99999",
        ]
        same(lines, run("kcat", "-Ceq", "-b", "127.0.0.1", "-t", name, *settings).split())


def test_a_fetch_starts_in_mid_batch_and_only_within_the_log():
    weir("create", "range")
    write("range", range(10), "--atomic")
    client = gateway.client()
    for offset in (7, 2, 3, 10, 0):
        same(list(range(offset, 10)), offsets_in(fetch(client, "range", offset)))
    weir("trim", "range", "--before", 4)
    for offset in (-1, 3, 11):
        answer = fetch(client, "range", offset, max_wait_ms=FOR_EVER)
        same((Error.OFFSET_OUT_OF_RANGE, -1), (answer.error_code, answer.high_watermark))
    answer = fetch(client, "range", 4)
    same((4, 4), (answer.log_start_offset, offsets_in(answer)[0]))
    for topic, partition in ("range", 1), ("range", -1), ("absent", 0):
        answer = fetch(client, topic, 0, partition, max_wait_ms=FOR_EVER)
        same(Error.UNKNOWN_TOPIC_OR_PARTITION, answer.error_code)


def test_a_fresh_compressed_batch_comes_back_as_it_was_sent():
    client = gateway.client()
    values = [bytes([letter]) * 1000 for letter in b"abcdef"]

    def batches_at(topic, offset, **fields):
        unpack = {0: bytes, 1: gzip.decompress, 4: zstandard.decompress}
        answer = fetch(client, topic, offset, **fields)
        found = read_batches(answer.records, lambda codec, body: unpack[codec](body))
        return [(b.attributes, b.base_offset, [r.value for r in b.records]) for b in found]

    create_topic(client, "fresh")
    produce(client, "fresh", batch(values[:3], gzip.compress, attributes=1))
    produce(client, "fresh", batch(values[3:], zstandard.compress, attributes=4))
    same([(1, 0, values[:3]), (4, 3, values[3:])], batches_at("fresh", 0))
    same([(1, 0, values[:3]), (0, 3, values[3:])], batches_at("fresh", 0, version=9))
    same([(0, 1, values[1:])], batches_at("fresh", 1))
    same([(1, 0, values[:3])], batches_at("fresh", 0, max_bytes=4000))

    # These start as the first batch does and have its CRC, but it must not be sent in their place.
    twin = (int.from_bytes(values[2], "little") ^ 0x105EC76F1).to_bytes(1000, "little")
    alike = [*values[:2], twin]
    same(batch(values[:3])[:21], batch(alike)[:21])
    produce(client, "fresh", batch(alike))
    same([(0, 6, alike)], batches_at("fresh", 6))

    create_topic(client, "unpacked", configs={"compression.type": "uncompressed"})
    produce(client, "unpacked", batch(values, gzip.compress, attributes=1))
    same([(0, 0, values)], batches_at("unpacked", 0))


def test_an_overrun_is_out_of_range():
    weir("create", "small", "--size", "256K", "--max-record", "4K")
    write("small", ["first"])
    client = gateway.client()
    same([b"first"], fetch_values(client, "small"))
    write("small", ["x" * 1000] * 1000)
    same(Error.OFFSET_OUT_OF_RANGE, fetch(client, "small", 1).error_code)


def test_only_the_first_record_passes_the_limits():
    weir("create", "limits", "-p", 3)
    for partition in 1, 2:
        write_timed("limits", [1] * 5, "-p", partition, value="x" * 1000)
    client = gateway.client()

    def counts(order, **limits):
        answers = fetch_many(client, "limits", dict.fromkeys(order, 0), **limits)
        same(order, [answer.partition_index for answer in answers])
        return [len(offsets_in(answer)) for answer in answers]

    same([0, 1, 0], counts([0, 1, 2], limit=0))
    same([1, 0, 0], counts([2, 1, 0], max_bytes=1))
    same([0, 2, 2], counts([0, 1, 2], limit=2500))
    same([0, 5, 1], counts([0, 2, 1], max_bytes=7000))


def test_a_response_is_bounded_and_shared_whatever_is_asked():
    weir("create", "large", "-p", 3)
    for partition in range(3):
        write("large", ["x" * 100_000] * 45, "-p", partition)
    most = 2**31 - 1
    answers = fetch_many(
        gateway.client(),
        "large",
        dict.fromkeys(range(3), 0),
        limit=most,
        max_bytes=most,
        min_bytes=most,
        max_wait_ms=FOR_EVER,
    )
    sizes = [len(answer.records) for answer in answers]
    assert sum(sizes) <= 4 << 20 and min(sizes) > 1 << 20, sizes


def test_a_native_write_ends_every_wait_and_idleness_is_free():
    weir("create", "wake", "-p", 50)
    weir("create", "wake.direct", "--preset", "ipc")
    clients = [start_waiting(gateway, "wake", dict.fromkeys(range(50), 0)) for _ in range(3)]
    direct = start_waiting(gateway, "wake.direct", {0: 0})
    same([1] * 50, described("wake", "readers"))

    def is_asleep():
        before = worker_numbers(gateway, "status", "voluntary_ctxt_switches")
        time.sleep(1.2)
        return before == worker_numbers(gateway, "status", "voluntary_ctxt_switches")

    eventually(is_asleep)
    write("wake", ["a"], "-p", 37)
    for client in clients:
        same([[]] * 37 + [[0]] + [[]] * 12, [offsets_in(each) for each in receive_fetch(client)])
    write("wake.direct", ["b"])
    same([0], offsets_in(receive_fetch(direct)[0]))


def test_a_wait_lasts_until_there_are_enough_bytes_or_time_is_up():
    weir("create", "enough", "-p", 2)
    client = start_waiting(gateway, "enough", {0: 0, 1: 0}, min_bytes=2500)
    other = gateway.client()
    for partition in 0, 1:
        write("enough", ["x" * 1000], "-p", partition)
        still_waits(client, other)
    write("enough", ["x" * 1000], "-p", 0)
    same([[0, 1], [0]], [offsets_in(answer) for answer in receive_fetch(client)])
    began = time.monotonic()
    same([0, 1], offsets_in(fetch(client, "enough", min_bytes=9999, max_wait_ms=100)))
    assert time.monotonic() - began >= 0.09
    full = fetch_many(client, "enough", {0: 0}, limit=1500, min_bytes=1500, max_wait_ms=FOR_EVER)
    same([0], offsets_in(full[0]))


def test_a_wait_ends_with_its_topic_or_its_access():
    for name in "deleted", "closed":
        weir("create", name, "--mode", "644")
    deleted = start_waiting(gateway, "deleted", {0: 0})
    closed = start_waiting(gateway, "closed", {0: 0}, uid=USER)
    weir("delete", "deleted")
    same(Error.UNKNOWN_TOPIC_OR_PARTITION, receive_fetch(deleted)[0].error_code)
    os.chmod("/dev/weir/closed", 0o600)
    write("closed", ["secret"])
    for answer in (
        receive_fetch(closed)[0],
        fetch(closed, "closed"),
        list_offset(closed, "closed", LATEST),
    ):
        same(Error.TOPIC_AUTHORIZATION_FAILED, answer.error_code)
    weir("alter", "closed", "--allow", f"user:{USER}:r")
    same([b"secret"], fetch_values(closed, "closed"))


def test_an_unknown_isolation_level_gives_no_records():
    weir("create", "isolated")
    write("isolated", ["a"])
    client = gateway.client()
    for version in 4, None:
        send_fetch(client, "isolated", {0: 0}, version=version, isolation_level=2)
        (answer,) = client.receive().responses[0].partitions
        same((Error.UNKNOWN_SERVER_ERROR, b""), (answer.error_code, answer.records or b""))


def test_sessions_are_declined():
    weir("create", "session")
    client = gateway.client()
    send_fetch(client, "session", {0: 0}, session_epoch=0)
    answer = client.receive()
    same((Error.NONE, 0, 1), (answer.error_code, answer.session_id, len(answer.responses)))
    send_fetch(client, "session", {0: 0}, session_id=5, session_epoch=1, max_wait_ms=FOR_EVER)
    same(Error.FETCH_SESSION_ID_NOT_FOUND, client.receive().error_code)


def test_a_consumer_gets_past_what_compaction_removed_at_the_end():
    weir("create", "keys", "--compact", "--tombstones", "1ms")
    write("keys", ["a:1", "b:1", "a:2", "c:1"], "-K", ":")
    write("keys", ["c"], "--delete")
    client = gateway.client()
    eventually(
        lambda: weir("compact", "keys") is None or offsets_in(fetch(client, "keys")) == [1, 2]
    )
    (gap,) = read_batches(fetch(client, "keys", 3, max_wait_ms=FOR_EVER).records)
    same((4, 0, 0), (gap.base_offset, gap.last_offset_delta, gap.count))
    same(
        "1 2 ",
        run(
            "kcat",
            "-Ceq",
            "-b",
            "127.0.0.1",
            "-t",
            "keys",
            "-f",
            "%o ",
            "-X",
            "fetch.wait.max.ms=10",
        ),
    )


def test_damage_is_reported_to_each_client_and_then_passed():
    weir("create", "damaged")
    for value in "good", "SPOILT", "better", "SPOILT":
        write("damaged", [value], "--acks", "synced")
    (log,) = [
        path for path in directory_of("damaged").glob("*.log") if b"SPOILT" in path.read_bytes()
    ]
    weir("stop")
    log.write_bytes(log.read_bytes().replace(b"SPOILT", b"spoilt"))
    weir("start")
    for client in gateway.client(), gateway.client():
        same([b"good"], fetch_values(client, "damaged"))
        same(Error.CORRUPT_MESSAGE, fetch(client, "damaged", 1).error_code)
        same([b"better"], fetch_values(client, "damaged", 1))
        same(Error.CORRUPT_MESSAGE, fetch(client, "damaged", 3).error_code)
        same([3], [gap.base_offset for gap in read_batches(fetch(client, "damaged", 3).records)])
    gateway.has_logged("damaged: partition 0: offsets 1 to 1 are damaged")


def test_only_what_followers_have_is_given():
    weir("create", "followed")
    write("followed", ["a"])
    client = gateway.client()
    same([b"a"], fetch_values(client, "followed"))
    weir("alter", "followed", "--follower", "copy")
    weir("consume", "followed", "-g", "copy")
    write("followed", ["b"])
    answer = fetch(client, "followed")
    same((1, [0]), (answer.high_watermark, offsets_in(answer)))
    same(1, list_offset(client, "followed", LATEST).offset)
    same([], offsets_in(fetch(client, "followed", 2)))
    client = start_waiting(gateway, "followed", {0: 1})
    weir("consume", "followed", "-g", "copy")
    same([1], offsets_in(receive_fetch(client)[0]))


def test_many_places_in_a_partition_take_few_cursors():
    weir("create", "places", "--size", "1M", "--max-record", "4K")
    write("places", [f"{number:0100}" for number in range(4000)])
    client = gateway.client()
    for start in range(0, 3900, 26):
        send_fetch(client, "places", {0: start}, limit=1)
    for start in range(0, 3900, 26):
        same([start], [int(item.value) for item in read_records(receive_fetch(client)[0].records)])
    assert described("places", "readers")[0] <= 129


def test_nothing_is_held_once_the_clients_have_gone():
    weir("create", "held", "--size", "256K", "--max-record", "4K", "--preset", "ipc")
    write("held", ["a"])
    client = gateway.client()
    same([b"a"], fetch_values(client, "held"))
    send_fetch(client, "held", {0: 1}, max_wait_ms=FOR_EVER)
    client.close()
    readers_go("held")
    write("held", ["x" * 1000] * 1000)


run_tests(globals())
