#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""Kafka's topic configs, and the settings that they become."""

import gzip
from pathlib import Path

from admin import (
    APPEND,
    BROKER,
    DELETE,
    FROM_DEFAULT,
    FROM_TOPIC,
    SUBTRACT,
    add_partitions,
    create,
    describe,
    edit,
    native,
    overrides,
    replace,
)
from batches import batch, record
from harness import Gateway, create_topic, eventually, has, produce, run_tests, same, weir
from wire import Error

ALICE, BOB = 1001, 1002
WEEK = 604800000

gateway = Gateway("--allow", f"{ALICE},{BOB}", shared=True)


def has_settings(topic, **expected):
    settings = native(topic)
    same(expected, {key: settings[key] for key in expected})


def test_what_was_set_takes_effect_and_reads_back_after_a_restart():
    configs = {
        "cleanup.policy": "compact,delete",
        "compression.type": "lz4",
        "delete.retention.ms": "5000",
        "flush.ms": "0",
        "max.compaction.lag.ms": "9223372036854775806",
        "max.message.bytes": "3000000",
        "message.timestamp.type": "LogAppendTime",
        "min.cleanable.dirty.ratio": "0.01",
        "min.compaction.lag.ms": "7000",
        "min.insync.replicas": "2",
        "retention.ms": "604800000",
        "segment.bytes": "52428800",
        "segment.ms": "600000",
    }
    create_topic(gateway.client(), "tuned", configs=configs)
    gateway.kill()
    weir("stop")
    weir("start")
    gateway.start()
    same(configs, overrides(gateway.client(), "tuned"))
    has_settings(
        "tuned",
        compact=True,
        compress=True,
        retain_ms=WEEK,
        flush_ms=1,
        tombstone_ms=5000,
        compact_after_ms=7000,
        compact_within_ms=600000,
        max_record=3065536,
    )


def test_defaults_sources_and_synonyms():
    client = gateway.client()
    create_topic(client, "plain", configs={"cleanup.policy": " compact , delete"})
    same({"cleanup.policy": "compact,delete"}, overrides(client, "plain"))
    same(33, len(describe(client, "plain").configs))
    (policy,) = describe(
        client, "plain", keys=["cleanup.policy", "x"], include_synonyms=True
    ).configs
    same(
        [
            ("cleanup.policy", "compact,delete", FROM_TOPIC),
            ("log.cleanup.policy", "delete", FROM_DEFAULT),
        ],
        [tuple(synonym.values()) for synonym in policy.synonyms],
    )
    broker = {each.name: each.value for each in describe(client, "1", BROKER).configs}
    same(["1", "1048588"], [broker["num.partitions"], broker["message.max.bytes"]])
    same(Error.INVALID_REQUEST, describe(client, "2", BROKER).error_code)
    same(Error.UNKNOWN_TOPIC_OR_PARTITION, describe(client, "absent").error_code)
    has(edit(client, "1", {"log.retention.ms": "1"}, kind=BROKER).error_message, "log.retention.ms")


def test_the_broker_gives_the_retention_of_offsets_that_is_in_force():
    settings = Path("/tmp/retention.conf")
    settings.write_text("OffsetsRetention=2h\n")
    for server, minutes in (gateway, "10080"), (Gateway("-F", settings, port=9093), "120"):
        (config,) = describe(server.client(), "1", BROKER, ["offsets.retention.minutes"]).configs
        same(minutes, config.value)


def test_what_cannot_be_honoured_is_refused_by_name():
    client = gateway.client()
    create_topic(client, "strict")
    for configs in (
        {"no.such.config": "1"},
        {"retention.ms": "-2"},
        {"retention.ms": "1 made"},
        {"segment.bytes": "4294967296"},
        {"flush.ms": "1".rjust(256)},
        {"cleanup.policy": "compact,x"},
        {"remote.storage.enable": "true"},
        {"min.compaction.lag.ms": "9", "max.compaction.lag.ms": "5"},
        {"retention.bytes": "1", "cleanup.policy": "compact,delete"},
    ):
        for answer in (create(client, "never", configs=configs), edit(client, "strict", configs)):
            same(Error.INVALID_CONFIG, answer.error_code)
            has(answer.error_message, next(iter(configs)))
    same(Error.INVALID_CONFIG, edit(client, "strict", {"flush.ms": "1"}, APPEND).error_code)
    same(Error.INVALID_REQUEST, edit(client, "strict", {"flush.ms": None}).error_code)
    same(Error.UNKNOWN_TOPIC_OR_PARTITION, edit(client, "absent", {}).error_code)
    same(Error.NONE, edit(client, "strict", {"flush.ms": "1"}, validate_only=True).error_code)
    same(Error.NONE, replace(client, "strict", {"flush.ms": "1"}, validate_only=True).error_code)
    same({}, overrides(client, "strict"))


def test_the_cleanup_policy_changes_with_records_in_the_topic():
    client = gateway.client()
    create_topic(client, "policy", configs={"retention.ms": 9000000})
    produce(client, "policy", [record(b"old", b"k"), record(b"new", b"k")])
    same(Error.NONE, edit(client, "policy", {"cleanup.policy": "compact"}, APPEND).error_code)
    has_settings("policy", compact=True, retain_ms=9000000)
    same(Error.NONE, edit(client, "policy", {"cleanup.policy": "delete"}, SUBTRACT).error_code)
    has_settings("policy", compact=True, retain_ms=0)
    same({"cleanup.policy": "compact", "retention.ms": "9000000"}, overrides(client, "policy"))
    edit(client, "policy", {"segment.ms": "100"})
    eventually(lambda: weir("consume", "policy") == "new\n")
    same(Error.NONE, edit(client, "policy", {"cleanup.policy": None}, DELETE).error_code)
    has_settings("policy", compact=False, keep=True, retain_ms=9000000, records=1)
    same(Error.NONE, replace(client, "policy", {"flush.ms": "5"}).error_code)
    same({"flush.ms": "5"}, overrides(client, "policy"))
    has_settings("policy", retain_ms=WEEK)
    edit(client, "policy", {"retention.ms": "0"})
    eventually(lambda: native("policy")["records"] == 0)


def test_each_partition_keeps_at_least_retention_bytes():
    client = gateway.client()
    create_topic(client, "bounded", configs={"retention.bytes": 2000000})
    add_partitions(client, "bounded", 2)
    same({"retention.bytes": "2000000"}, overrides(client, "bounded"))
    large = batch([b"x" * 100000])
    for _ in range(90):
        same(Error.NONE, produce(client, "bounded", large, acks=1).error_code)
    assert 20 <= native("bounded")["records"] < 90
    edit(client, "bounded", {"retention.bytes": "-1"})
    has_settings("bounded", keep=True, when_full="reject", size=2 << 40)


def test_retention_bytes_counts_batches_as_they_were_sent():
    client = gateway.client()
    tiny = batch([b"x"] * 20000)
    packed = batch([b"%d" % n * 300 for n in range(1000)], gzip.compress, attributes=1)
    for topic, sent, records, count in (("tiny", tiny, 20000, 20), ("packed", packed, 1000, 12)):
        limit = count * len(sent)
        create_topic(client, topic, configs={"retention.bytes": limit})
        for _ in range(4 * count):
            same(Error.NONE, produce(client, topic, sent, acks=1).error_code)
        assert count * records <= native(topic)["records"] < 3 * count * records
        same({"retention.bytes": str(limit)}, overrides(client, topic))

    grown = native("packed")["size"]
    replace(client, "packed", {"retention.bytes": str(2 * limit)})
    same(grown, native("packed")["size"])
    replace(client, "packed", {"retention.bytes": str(limit + limit // 2)})
    assert grown // 2 < native("packed")["size"] < grown


def test_a_quota_too_small_for_retention_bytes_refuses_and_overwrites_nothing():
    weir("quota", BOB, "--size", "8M")
    client = gateway.client(BOB)
    packed = batch([b"%d" % n * 100 for n in range(1000)], gzip.compress, attributes=1)
    create_topic(client, "cramped", configs={"retention.bytes": 100 * len(packed)})
    errors = [produce(client, "cramped", packed, acks=1).error_code for _ in range(40)]
    same(Error.POLICY_VIOLATION, errors[-1])
    same(1000 * errors.count(Error.NONE), native("cramped")["records"])
    weir("quota", BOB, "--size", "1G")
    same(Error.NONE, produce(client, "cramped", packed, acks=1).error_code)


def test_what_weir_alter_changed_reads_back():
    client = gateway.client()
    create_topic(client, "altered", configs={"retention.ms": 5000000, "segment.bytes": 2000000})
    weir(
        "alter",
        "altered",
        "--retain",
        "1d",
        "--compact",
        "--tombstones",
        "1h",
        "--max-record",
        "2M",
    )
    same(
        {
            "cleanup.policy": "compact,delete",
            "delete.retention.ms": "3600000",
            "max.message.bytes": "2097152",
            "retention.ms": "86400000",
            "segment.bytes": "2000000",
        },
        overrides(client, "altered"),
    )


def test_alter_configs_resets_nothing_that_a_native_topic_keeps():
    client = gateway.client()
    weir("create", "ours", "--compact", "--size", "1M")
    weir("create", "ring", "--size", "1M", "--max-record", "4K")
    same(
        {"retention.ms": "-1", "retention.bytes": "1048576"},
        {name: value for name, value in overrides(client, "ring").items() if "retention" in name},
    )
    for topic in ("ours", "ring"):
        before = native(topic)
        same(Error.NONE, replace(client, topic, overrides(client, topic)).error_code)
        same(Error.NONE, replace(client, topic, {"preallocate": "true"}).error_code)
        same({**before, "annotation": ""}, {**native(topic), "annotation": ""})
    same(Error.NONE, produce(client, "ring", [record(b"x" * 4000)] * 8).error_code)


def test_another_users_worker_obeys_the_configs():
    root, client = gateway.client(), gateway.client(ALICE)
    create_topic(root, "common")
    weir("alter", "common", "--mode", "0602")
    same(-1, produce(client, "common", [record(b"x" * 2000)]).log_append_time_ms)
    configs = {"message.timestamp.type": "LogAppendTime", "max.message.bytes": "1000"}
    edit(root, "common", configs)
    assert produce(client, "common", [record(b"x")]).log_append_time_ms > 0
    same(Error.MESSAGE_TOO_LARGE, produce(client, "common", [record(b"x" * 2000)]).error_code)
    same(configs, overrides(client, "common"))


def test_changes_that_race_are_all_kept():
    clients = [gateway.client() for _ in range(3)]
    create_topic(clients[0], "raced")
    configs = {"flush.ms": "7", "segment.ms": "8000", "segment.jitter.ms": "9"}
    for client, (name, value) in zip(clients, configs.items()):
        changes = [{"name": name, "value": value}]
        resources = [{"resource_type": 2, "resource_name": "raced", "configs": changes}]
        client.send("IncrementalAlterConfigs", resources=resources)
    same([Error.NONE] * 3, [client.receive().responses[0].error_code for client in clients])
    same(configs, overrides(clients[0], "raced"))


run_tests(globals())
