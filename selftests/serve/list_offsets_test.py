#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""ListOffsets, and the leader epochs that reveal a power cut."""

import random
import shutil
from pathlib import Path

from batches import read_batches, read_records
from commits import commit, committed
from harness import Gateway, cleanup, fetch, run_tests, same, weir
from reading import (
    EARLIEST,
    LATEST,
    MAX_TIMESTAMP,
    described,
    directory_of,
    fetch_many,
    list_offset,
    worker_numbers,
    write,
    write_timed,
)
from wire import APIS, Error

gateway = Gateway(shared=True)


def found(client, topic, timestamp, **options):
    answer = list_offset(client, topic, timestamp, **options)
    same(Error.NONE, answer.error_code)
    return answer.offset, answer.timestamp


def test_the_ends_in_every_version():
    weir("create", "ends")
    client = gateway.client()
    for timestamp in 0, MAX_TIMESTAMP:
        same((-1, -1), found(client, "ends", timestamp))
    Path("/dev/weir/ends").write_text("a\nb\nc\n")
    same((3, -1), found(client, "ends", LATEST))
    weir("trim", "ends", "--before", 1)
    for version in APIS["ListOffsets"].versions:
        same((1, -1), found(client, "ends", EARLIEST, version=version))
        same((3, -1), found(client, "ends", LATEST, version=version))
    same(
        Error.UNSUPPORTED_VERSION, list_offset(client, "ends", MAX_TIMESTAMP, version=6).error_code
    )
    same(Error.UNKNOWN_TOPIC_OR_PARTITION, list_offset(client, "absent", LATEST).error_code)
    twice = [{"name": "ends", "partitions": [{"timestamp": LATEST}]}] * 2
    answer = client.call("ListOffsets", replica_id=-1, topics=twice)
    same([Error.INVALID_REQUEST] * 2, [each.partitions[0].error_code for each in answer.topics])


def expect_searches_agree(client, topic, start, chance):
    records = read_records(fetch(client, topic, start).records)
    times = [item.timestamp for item in records]
    for time in [0, max(times), max(times) + 1, *chance.sample(times, 8)]:
        first = [(item.offset, item.timestamp) for item in records if item.timestamp >= time]
        same([*first, (-1, -1)][0], found(client, topic, time))
    best = records[times.index(max(times))]
    same((best.offset, best.timestamp), found(client, topic, MAX_TIMESTAMP))


def test_a_search_gives_the_first_record_that_is_late_enough():
    chance, client = random.Random(1), gateway.client()
    for topic, options in ("timed", ["--staged"]), ("direct", []):
        weir(
            "create",
            topic,
            "--size",
            "512K",
            "--max-record",
            "1K",
            *([] if options else ["--direct"]),
        )
        times = [1000 * i + chance.randrange(50_000) for i in range(500)]
        times[40] = times[50] = 2 * 10**12
        write_timed(topic, times + [None, 5, None], *options, value="x" * 200)
        expect_searches_agree(client, topic, 0, chance)
        weir("trim", topic, "--before", 51)
        expect_searches_agree(client, topic, 51, chance)


def test_a_search_of_a_compacted_topic_finds_what_is_left():
    weir("create", "keys", "--compact")
    write_timed("keys", [9000, 3000, 1000, 4000], keys="abac")
    weir("compact", "keys")
    client = gateway.client()
    same(
        [(1, 3000), (3, 4000), (-1, -1)], [found(client, "keys", time) for time in (0, 3001, 4001)]
    )
    same((3, 4000), found(client, "keys", MAX_TIMESTAMP))


def test_a_search_reads_little_of_a_large_topic_after_a_reload():
    weir("create", "large", "--size", "64M")
    write_timed("large", range(200), value="x" * 50_000)
    client = gateway.client()
    found(client, "large", 0)
    weir("stop")
    Path("/proc/sys/vm/drop_caches").write_text("1")
    weir("start")
    found(client, "large", 10**6)
    before = worker_numbers(gateway, "io", "read_bytes")
    same((190, 190), found(client, "large", 190))
    same((199, 199), found(client, "large", MAX_TIMESTAMP))
    assert 0 < worker_numbers(gateway, "io", "read_bytes") - before < 200 * 50_000 / 3


def end_of(client, topic, epoch, current=-1):
    topics = [
        {"topic": topic, "partitions": [{"leader_epoch": epoch, "current_leader_epoch": current}]}
    ]
    answer = client.call("OffsetForLeaderEpoch", topics=topics).topics[0].partitions[0]
    return answer.error_code or (answer.leader_epoch, answer.end_offset)


def epoch_in_metadata(client, topic):
    return client.call("Metadata", topics=[{"name": topic}]).topics[0].partitions[0].leader_epoch


def keep_files(topic):
    """Gives a function that puts them back, as a power cut at this moment would have left them."""
    directory, copy = directory_of(topic), Path(f"/tmp/{topic}.cut")
    shutil.copytree(directory, copy)
    cleanup.callback(shutil.rmtree, copy)

    def cut():
        weir("stop")
        for file in directory.iterdir():
            file.unlink()
        shutil.copytree(copy, directory, dirs_exist_ok=True)
        weir("start")

    return cut


def test_a_power_cut_fences_a_consumer_and_tells_it_where_to_go_on():
    weir("create", "cut")
    write("cut", "ab", "--acks", "synced")
    cut = keep_files("cut")
    write("cut", "cde")
    client = gateway.client()
    same((0, (0, 5)), (epoch_in_metadata(client, "cut"), end_of(client, "cut", 0)))
    same(5, fetch_many(client, "cut", {0: 5}, epoch=0)[0].high_watermark)
    cut()
    write("cut", "CDEF")
    new = epoch_in_metadata(client, "cut")
    for epoch, error in (0, Error.FENCED_LEADER_EPOCH), (new + 1, Error.UNKNOWN_LEADER_EPOCH):
        same(error, fetch_many(client, "cut", {0: 5}, epoch=epoch)[0].error_code)
        same(error, list_offset(client, "cut", LATEST, epoch=epoch).error_code)
        same(error, end_of(client, "cut", 0, current=epoch))
    same(
        [(-1, -1), (0, 2), (0, 2), (new, 6), (-1, -1)],
        [end_of(client, "cut", epoch) for epoch in (-1, 0, new - 1, new, new + 1)],
    )
    batches = read_batches(fetch_many(client, "cut", {0: 0}, epoch=new)[0].records)
    same([0] * 2 + [new] * 4, [each.leader_epoch for each in batches for _ in each.records])
    same(
        [0, new, 0],
        [list_offset(client, "cut", time).leader_epoch for time in (EARLIEST, LATEST, 0)],
    )
    for epoch, stored in (0, 2), (new, 5):
        commit(client, "late", "cut", 5, epoch=epoch)
        same(stored, committed(client, "late", "cut")[0])

    weir("delete", "cut")
    weir("create", "cut")
    same((0, (0, 0)), (epoch_in_metadata(client, "cut"), end_of(client, "cut", 0)))
    same(Error.UNKNOWN_LEADER_EPOCH, fetch_many(client, "cut", {0: 0}, epoch=new)[0].error_code)


def test_a_memory_topic_that_restarts_never_reuses_an_offset_unnoticed():
    weir("create", "memory", "--storage", "memory", "--size", "1M")
    write("memory", "ab")
    client = gateway.client()
    weir("stop")
    weir("start")
    same((2, -1), found(client, "memory", EARLIEST))
    same(Error.OFFSET_OUT_OF_RANGE, fetch(client, "memory", 1).error_code)
    old = epoch_in_metadata(client, "memory")
    cut = keep_files("memory")
    write("memory", "cd")
    cut()
    write("memory", "CDE")
    assert described("memory", "epoch")[0] == epoch_in_metadata(client, "memory") > old
    same(2, end_of(client, "memory", old)[1])


run_tests(globals())
