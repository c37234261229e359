#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""Metadata, and making, growing, trimming and deleting topics."""

import os

from admin import (
    add_partitions,
    create,
    delete,
    describe,
    edit,
    lookup,
    native,
    new_topic,
    trim,
)
from batches import batch, record
from harness import Gateway, eventually, has, produce, run_tests, same, weir
from wire import APIS, Closed, Error

ALICE, BOB, CAROL = 1001, 1002, 1003
READ, WRITE, DESCRIBE_BOTH, EVERYTHING = 1 << 3, 1 << 4, 1 << 8 | 1 << 10, 3576
MIB = 1 << 20

gateway = Gateway("--allow", ALICE, "--allow", BOB, "--allow", CAROL, shared=True)


def exists(name):
    return os.path.exists(f"/dev/weir/{name}")


def names(client, version=None, topics=None):
    return [topic.name for topic in client.call("Metadata", version, topics=topics).topics]


def test_metadata_in_every_version():
    client = gateway.client()
    made = create(client, "seen", 2)
    for version in APIS["Metadata"].versions:
        answer = client.call("Metadata", version, topics=[{"name": "seen"}] * 2)
        same([(1, "127.0.0.1", 9092)], [(b.node_id, b.host, b.port) for b in answer.brokers])
        (topic,) = answer.topics
        same(
            [(0, 1, [1]), (1, 1, [1])],
            [(each.partition_index, each.leader_id, each.isr_nodes) for each in topic.partitions],
        )
        same(made.topic_id, topic.get("topic_id", made.topic_id))
    has(names(client, 0, []), "seen")
    same([], names(client, 1, []))
    ids = [{"topic_id": made.topic_id}, {"topic_id": b"x" * 16}]
    same(["seen", None], names(client, topics=ids))
    same(Error.INVALID_TOPIC_EXCEPTION, lookup(client, "../weir/seen", True).error_code)
    same(Error.UNKNOWN_TOPIC_OR_PARTITION, lookup(client, "unseen").error_code)
    assert not exists("unseen")


def test_metadata_by_id_is_refused_before_version_12():
    client = gateway.client()
    made = create(client, "early")
    for version in 10, 11:
        asked = [{"name": "early"}, {"name": None, "topic_id": made.topic_id}]
        answer = client.call("Metadata", version, topics=asked)
        same(
            [("early", Error.INVALID_REQUEST), ("", Error.INVALID_REQUEST)],
            [(topic.name, topic.error_code) for topic in answer.topics],
        )


def test_ids_outlast_a_stop_and_clients_are_told_to_wait():
    client = gateway.client()
    before = lookup(client, "lasting", True)
    cluster = client.call("DescribeCluster").cluster_id
    same(22, len(cluster))
    weir("stop")
    try:
        same(Error.LEADER_NOT_AVAILABLE, lookup(client, "lasting", True).error_code)
    finally:
        weir("start")
    same(before, lookup(client, "lasting"))
    assert before.partitions[0].leader_epoch >= 0
    same(cluster, gateway.client(ALICE).call("Metadata", topics=[]).cluster_id)


def test_a_topic_is_made_on_demand_and_costs_little():
    client = gateway.client()
    same(1, len(lookup(client, "wanted", True).partitions))
    same(Error.NONE, produce(client, "wanted", [record(b"x")]).error_code)
    topic = native("wanted")
    same((True, "reject", 604800000), (topic["keep"], topic["when_full"], topic["retain_ms"]))
    assert topic["size"] >= 1 << 40 and topic["bytes"] <= 128 << 10
    largest = record(b"x" * 1038000, headers=[(b"h", b"")] * 3000)
    same(Error.NONE, produce(client, "wanted", [largest]).error_code)


def test_the_operator_chooses_what_is_made():
    options = ["--partitions", 3, "--topic-size", "64M", "--no-auto-create"]
    client = Gateway(*options, port=9093).client()
    same(Error.UNKNOWN_TOPIC_OR_PARTITION, lookup(client, "chosen", True).error_code)
    same(3, create(client, "chosen", -1, -1).num_partitions)
    same(64 * MIB, native("chosen")["size"])


def test_without_a_quota_the_error_and_the_log_name_weir_quota():
    client = gateway.client(BOB)
    same(Error.TOPIC_AUTHORIZATION_FAILED, lookup(client, "denied", True).error_code)
    gateway.has_logged("topic 'denied'", f"weir quota {BOB}")
    for validate_only in (True, False):
        has(create(client, "denied", validate_only=validate_only).error_message, "weir quota")


def test_a_quota_serves_many_topics_and_each_grows_until_it_must_refuse():
    weir("quota", CAROL, "--prefix", "carol.", "--size", "24M")
    client = gateway.client(CAROL)
    has(create(client, "other").error_message, "'carol.'", "weir quota")
    for name in ("carol.a", "carol.b"):
        same(Error.NONE, lookup(client, name, True).error_code)
    first_size, taken, large = native("carol.a")["size"], 0, batch([b"x" * 100000])

    def is_refused_for_good():
        nonlocal taken
        while not (error := produce(client, "carol.a", large, acks=1).error_code):
            taken += 1
        return error != Error.STORAGE_ERROR and error

    eventually(is_refused_for_good)
    topic = native("carol.a")
    same((CAROL, taken), (topic["creator"], topic["records"]))
    assert taken * 100000 > 2 * first_size
    gateway.has_logged("'carol.a' cannot grow")
    for validate_only in (True, False):
        answer = add_partitions(client, "carol.b", 9, validate_only=validate_only)
        same(Error.POLICY_VIOLATION, answer.error_code)
    same((Error.NONE, taken), trim(client, "carol.a", -1))
    same(Error.NONE, produce(client, "carol.a", large).error_code)
    same(Error.NONE, delete(client, "carol.a").error_code)


def test_a_user_sees_native_changes_and_only_its_own_rights():
    client = gateway.client(ALICE)

    def rights():
        topic = lookup(client, "shared", include_topic_authorized_operations=True)
        return topic.topic_authorized_operations, len(topic.partitions)

    weir("create", "shared")
    same(Error.TOPIC_AUTHORIZATION_FAILED, lookup(client, "shared", True).error_code)
    assert "shared" not in names(client)
    os.chmod("/dev/weir/shared", 0o602)
    same((WRITE | DESCRIBE_BOTH, 1), rights())
    same(Error.NONE, describe(client, "shared").error_code)
    weir("alter", "shared", "-p", 3)
    same(Error.NONE, produce(client, "shared", [record(b"x")], partition=2).error_code)
    os.chmod("/dev/weir/shared", 0o604)
    same((READ | DESCRIBE_BOTH, 3), rights())
    same(
        {Error.TOPIC_AUTHORIZATION_FAILED},
        {
            delete(client, "shared").error_code,
            trim(client, "shared", -1)[0],
            add_partitions(client, "shared", 4, validate_only=True).error_code,
            edit(client, "shared", {"retention.ms": "1"}).error_code,
        },
    )
    first = lookup(client, "shared").topic_id
    weir("delete", "shared")
    weir("create", "shared", "--mode", "0666")
    assert lookup(client, "shared").topic_id != first
    same((READ | WRITE | DESCRIBE_BOTH, 1), rights())


def test_a_state_topic_is_internal_and_closed():
    client, name = gateway.client(ALICE), f"__weir_serve.{ALICE}"
    assert lookup(client, name).is_internal
    same(Error.INVALID_TOPIC_EXCEPTION, produce(client, name, [record(b"v", b"k")]).error_code)
    root = gateway.client()
    same(Error.TOPIC_AUTHORIZATION_FAILED, delete(root, name).error_code)
    same(
        Error.TOPIC_AUTHORIZATION_FAILED, edit(root, name, {"cleanup.policy": "delete"}).error_code
    )
    same(Error.UNKNOWN_TOPIC_OR_PARTITION, lookup(root, "__weir_serve.77", True).error_code)
    same(Error.INVALID_REQUEST, create(root, "__weir_serve.77").error_code)


def test_a_users_own_state_topic_is_consumer_offsets():
    client, name = gateway.client(ALICE), "__consumer_offsets"
    shown = lookup(client, name)
    same((name, True), (shown.name, shown.is_internal))
    same(lookup(client, f"__weir_serve.{ALICE}").topic_id, shown.topic_id)
    root = gateway.client()
    root.call("FindCoordinator", 3, key="any")
    eventually(lambda: lookup(root, name).is_internal)
    same(lookup(root, "__weir_serve.0").topic_id, lookup(root, name).topic_id)
    listed = client.call("Metadata", topics=None).topics
    same([name], [topic.name for topic in listed if topic.is_internal])
    same(Error.INVALID_TOPIC_EXCEPTION, produce(client, name, [record(b"v", b"k")]).error_code)
    same(Error.TOPIC_AUTHORIZATION_FAILED, delete(client, name).error_code)


def test_wrong_creations_get_kafkas_errors():
    client = gateway.client()

    def assigned(name, *replicas, first=0):
        rows = [{"partition_index": i, "broker_ids": ids} for i, ids in enumerate(replicas, first)]
        return new_topic(name, -1, -1, assignments=rows)

    create(client, "a.b")
    cases = [
        (Error.TOPIC_ALREADY_EXISTS, new_topic("a.b")),
        (Error.INVALID_TOPIC_EXCEPTION, new_topic("a_b")),
        (Error.INVALID_TOPIC_EXCEPTION, new_topic("a\0b")),
        (Error.INVALID_PARTITIONS, new_topic("w1", 0)),
        (Error.INVALID_PARTITIONS, new_topic("w2", 4097)),
        (Error.INVALID_REPLICATION_FACTOR, new_topic("w3", 1, 2)),
        (Error.INVALID_CONFIG, new_topic("w4", configs={"retention.ms": None})),
        (Error.INVALID_REPLICA_ASSIGNMENT, assigned("w5", [2])),
        (Error.INVALID_REPLICA_ASSIGNMENT, assigned("w6", [1], first=1)),
        (Error.INVALID_REQUEST, {**assigned("w7", [1]), "num_partitions": 1}),
        (Error.NONE, assigned("right", [1], [1])),
        (Error.INVALID_REQUEST, new_topic("twice")),
    ]
    topics = [topic for _, topic in cases] + [new_topic("twice")]
    for validate_only in (True, False):
        answer = client.call("CreateTopics", topics=topics, validate_only=validate_only)
        same([error for error, _ in cases], [topic.error_code for topic in answer.topics])
        same(not validate_only, exists("right"))
    same(2, len(lookup(client, "right").partitions))


def test_a_request_makes_up_to_10000_partitions():
    for last, error in (1808, Error.NONE), (1809, Error.POLICY_VIOLATION):
        topics = [new_topic(f"wide{n}", count) for n, count in enumerate((4096, 4096, last))]
        answer = gateway.client().call("CreateTopics", topics=topics, validate_only=True)
        same(error, answer.topics[0].error_code)


def test_new_partitions_take_no_room_from_the_old():
    client = gateway.client()
    weir("create", "wider", "--size", "1M", "--compact")
    produce(client, "wider", [record(b"v", b"k")])
    same(Error.INVALID_PARTITIONS, add_partitions(client, "wider", 1).error_code)
    wrong = add_partitions(client, "wider", 3, [{"broker_ids": [1]}])
    same(Error.INVALID_REPLICA_ASSIGNMENT, wrong.error_code)
    same(Error.UNKNOWN_TOPIC_OR_PARTITION, add_partitions(client, "absent", 2).error_code)
    same(Error.NONE, add_partitions(client, "wider", 9, validate_only=True).error_code)
    same(Error.NONE, add_partitions(client, "wider", 3).error_code)
    topic = native("wider")
    same((3, 3 * MIB, 1), (topic["partitions"], topic["size"], topic["records"]))


def test_delete_records():
    client = gateway.client()
    create(client, "cut")
    produce(client, "cut", [record(b"%d" % i) for i in range(5)])
    same((Error.NONE, 3), trim(client, "cut", 3))
    same((Error.NONE, 3), trim(client, "cut", 1))
    for offset in (6, -2):
        same((Error.OFFSET_OUT_OF_RANGE, -1), trim(client, "cut", offset))
    same((Error.UNKNOWN_TOPIC_OR_PARTITION, -1), trim(client, "cut", 0, partition=1))
    edit(client, "cut", {"cleanup.policy": "compact"})
    same((Error.POLICY_VIOLATION, -1), trim(client, "cut", 4))
    same("3\n4\n", weir("consume", "cut"))


def test_delete_topics_by_name_and_by_id():
    client = gateway.client()
    ids = {name: create(client, name).topic_id for name in ("d1", "d2", "d3")}
    topics = [{"topic_id": ids["d1"]}, {"name": "d2"}, {"topic_id": ids["d2"]}]
    topics += [{"topic_id": b"x" * 16}, {"name": "absent"}]
    answers = client.call("DeleteTopics", topics=topics).responses
    same(
        {
            "d1": Error.NONE,
            "d2": Error.INVALID_REQUEST,
            None: Error.UNKNOWN_TOPIC_ID,
            "absent": Error.UNKNOWN_TOPIC_OR_PARTITION,
        },
        {answer.name: answer.error_code for answer in answers},
    )
    same(Error.NONE, client.call("DeleteTopics", 0, topic_names=["d3"]).responses[0].error_code)
    same([False, True, False], [exists(name) for name in ids])


def test_the_cluster_and_its_directory():
    client = gateway.client()
    create(client, "sized", 2)
    produce(client, "sized", [record(b"x")], partition=1)
    wanted = [{"topic": "sized", "partitions": [1, 1, 7]}, {"topic": "absent", "partitions": [0]}]
    (directory,) = client.call("DescribeLogDirs", topics=wanted).results
    ((partition,),) = [topic.partitions for topic in directory.topics]
    same(("/var/lib/weir", 1), (directory.log_dir, partition.partition_index))
    assert 0 < partition.partition_size < directory.usable_bytes <= directory.total_bytes
    has([topic.name for topic in client.call("DescribeLogDirs").results[0].topics], "sized")
    same(Error.SECURITY_DISABLED, client.call("DescribeAcls").error_code)
    same([], client.call("ListPartitionReassignments").topics)
    same(Error.MISMATCHED_ENDPOINT_TYPE, client.call("DescribeCluster", endpoint_type=2).error_code)
    topic = lookup(client, "sized", include_topic_authorized_operations=True)
    same(EVERYTHING, topic.topic_authorized_operations)


def test_asking_for_a_huge_answer_costs_only_that_connection():
    client, other = gateway.client(), gateway.client()
    resources = [{"resource_type": 4, "resource_name": "1"}] * 30000
    try:
        client.call("DescribeConfigs", resources=resources, include_synonyms=True)
        raise AssertionError("it was answered")
    except Closed:
        same([], names(other, topics=[]))


run_tests(globals())
