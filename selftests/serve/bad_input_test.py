#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""A bad client loses its connection, and no other client of any user loses anything.

WEIR_SEED and WEIR_STEPS give other and longer runs of the random requests.
"""

import contextlib
import functools
import os
import random
import re
import resource
import socket
import struct

import zstandard
from batches import batch
from harness import Gateway, cleanup, eventually, fetch_values, produce, run_tests, same, weir
from outside import count_descriptors, status_of
from wire import APIS, NUMBERS, STRUCTS, Closed, Error, decode_response, encode_request, frame

ALICE, BOB = 1001, 1002
MIB = 1 << 20
# A worker closes connections once they hold 256 MiB.
MEMORY_MAX = 300 * MIB
HOSTILE = 'a"\\\n\r\x1b[2J\x9b\u202e\udcff\0%n%s} 1\nweir: forged'
NAMES = ["random", "random", "random", "group", "group", "", "..", "a/b", HOSTILE, "x" * 300]
NAMES += ["retention.ms", "cleanup.policy", "compact", "1", "consumer"]
# Fields mostly take these, so that requests get past the first check. Answers add to them.
LIKELY = {"group_id": "group", "session_timeout_ms": 6000, "protocol_type": "consumer", "acks": 1}
LIKELY |= {"topic": "random", "name": "random", "resource_name": "random", "resource_type": 2}
LIKELY |= {"replica_id": -1, "current_leader_epoch": -1, "member_id": "", "generation_id": 1}
LIKELY |= {"transactional_id": None, "group_instance_id": None, "records": batch([b"value"])}

weir("quota", ALICE, "--topics", 20, "--size", "4G")
for uid in (ALICE, BOB):
    weir("create", f"of-{uid}", "--size", "16M", "--allow", f"user:{uid}:rw")
gateway = Gateway("--allow", ALICE, "--allow", BOB, shared=True)


@functools.cache
def worker():
    """If it should die, its successor has another pid, and memory() fails."""
    [pid] = [pid for pid in gateway.children() if status_of(pid)["Uid"].startswith(f"{ALICE}\t")]
    return pid


def memory(kind):
    return int(status_of(worker())[kind].split()[0]) << 10


def goes_on(client, uid):
    answer = produce(client, f"of-{uid}", [b"alive"], acks=1)
    same([b"alive"], fetch_values(client, f"of-{uid}", answer.base_offset))


@contextlib.contextmanager
def bystanders():
    """Clients that were there before, and new ones, are served while the bad ones still stand."""
    clients = {uid: gateway.client(uid) for uid in (ALICE, BOB)}
    for uid, client in clients.items():
        goes_on(client, uid)
    worker()
    yield
    for uid, client in clients.items():
        goes_on(client, uid)
        goes_on(gateway.client(uid), uid)
    assert memory("VmHWM") < MEMORY_MAX


def send_and_leave(data):
    """Gives the answer, or None if the gateway closes."""
    client = gateway.client(ALICE)
    with client.socket, contextlib.suppress(Closed, ConnectionError):
        client.socket.sendall(data)
        return client.read_frame()
    return None


def random_value(chance, kind, name):
    if kind in STRUCTS:
        return {field.name: random_field(chance, field) for field in STRUCTS[kind]}
    if name in LIKELY and chance.random() < 0.8:
        return LIKELY[name]
    if kind == "UUID":
        return chance.choice([bytes(16), chance.randbytes(16)])
    # Any longer, and the test would rightly be kept waiting.
    if name in ("max_wait_ms", "timeout_ms", "rebalance_timeout_ms"):
        return chance.choice([-1, 0, 1])
    if kind in NUMBERS:
        limit = 1 << NUMBERS[kind].size * 8 - 1
        return chance.choice([0, 0, 0, 1, 1, -1, -1, 2, -2, limit - 1, -limit])
    if kind == "STRING":
        return chance.choice(NAMES)
    return chance.choice([b"", chance.randbytes(70), batch([b"value"])])


def random_field(chance, field):
    if not field.is_array:
        return random_value(chance, field.kind, field.name)
    return [
        random_value(chance, field.kind, field.name) for _ in range(chance.choice([0, 1, 1, 2]))
    ]


def test_random_and_damaged_requests_of_every_api():
    chance = random.Random(int(os.environ.get("WEIR_SEED", "1")))
    titles = list(APIS)
    with bystanders():
        for step in range(int(os.environ.get("WEIR_STEPS", 4 * len(titles)))):
            title = titles[step] if step < len(titles) else chance.choice(titles)
            api = APIS[title]
            fields = random_value(chance, api.name + "_request", None)
            version = chance.choice(api.versions)
            request = encode_request(title, version, fields, 0, HOSTILE)
            if title == "Produce" and not fields["acks"]:
                send_and_leave(request + encode_request("ApiVersions", 0, {}))
            elif payload := send_and_leave(request):
                _, answer = decode_response(title, version, payload)
                if title == "JoinGroup" and answer.member_id:
                    LIKELY.update(member_id=answer.member_id, generation_id=answer.generation_id)
            if step % 4 == 0:
                send_and_leave(frame(request[4 : chance.randrange(5, 14 + len(HOSTILE))]))


def test_random_requests_of_a_transactional_producer():
    chance = random.Random(int(os.environ.get("WEIR_SEED", "1")))
    titles = ["AddPartitionsToTxn", "AddOffsetsToTxn", "TxnOffsetCommit", "EndTxn"]
    with bystanders():
        client = gateway.client(ALICE)
        client.call("Metadata", topics=[{"name": "random"}], allow_auto_topic_creation=True)
        for name in HOSTILE, "x" * 32767:
            identity = {"transactional_id": name}
            answer = client.call("InitProducerId", transaction_timeout_ms=60000, **identity)
            same(Error.NONE, answer.error_code)
            identity |= {"producer_id": answer.producer_id, "producer_epoch": answer.producer_epoch}
            for _ in range(int(os.environ.get("WEIR_STEPS", "60"))):
                title = chance.choice(titles)
                fields = random_value(chance, APIS[title].name + "_request", None) | identity
                if title == "TxnOffsetCommit":
                    fields |= {"group_id": name, "generation_id": -1}
                client.call(title, chance.choice(APIS[title].versions), **fields)


def test_oversized_requests_and_counts():
    metadata = encode_request("Metadata", 1, {"topics": []})[4:-4]
    with bystanders():
        for request in (
            struct.pack(">ih", 0x7FFFFFFF, 0),
            struct.pack(">ih", -1, 0),
            struct.pack(">ih", 100 * MIB + 1, 0),
            frame(metadata + struct.pack(">i", 0x7FFFFFFF)),
            frame(metadata + struct.pack(">i", 300_000) + bytes(600_000)),
        ):
            client = gateway.client(ALICE)
            client.socket.sendall(request)
            assert client.was_closed()


def test_a_compression_bomb():
    bomb = batch([b""], lambda _: zstandard.compress(bytes(MIB)) * 10_000, attributes=4)
    with bystanders():
        client = gateway.client(ALICE)
        same(Error.MESSAGE_TOO_LARGE, produce(client, f"of-{ALICE}", bomb).error_code)
        assert client.was_closed()


def test_senders_that_never_finish():
    part = bytes(MIB)
    with bystanders():
        for length in range(1, 12):
            gateway.client(ALICE).socket.sendall(encode_request("Metadata", 1, {})[:length])
        senders = [gateway.client(ALICE) for _ in range(3)]
        for client in senders:
            client.socket.sendall(struct.pack(">ih", 100 * MIB, 0))
            for _ in range(90):
                client.socket.sendall(part)
        assert senders[0].was_closed()
    cleanup.close()
    eventually(lambda: memory("RssAnon") < 32 * MIB)


def test_clients_that_never_read():
    topic = f"of-{ALICE}"
    start = produce(gateway.client(ALICE), topic, [bytes(900_000)]).base_offset
    wanted = {"fetch_offset": start, "partition_max_bytes": MIB, "current_leader_epoch": -1}
    fields = {
        "replica_id": -1,
        "max_bytes": MIB,
        "topics": [{"topic": topic, "partitions": [wanted]}],
    }
    with bystanders():
        before = memory("RssAnon")
        clients = [gateway.client(ALICE) for _ in range(3)]
        for client in clients:
            client.socket.sendall(encode_request("Fetch", 11, fields) * 500)
            client.socket.recv(1, socket.MSG_PEEK)
    assert memory("RssAnon") < before + 16 * MIB
    assert all(len(client.read_frame()) > 900_000 for client in clients)


def test_a_flood_of_connections():
    with bystanders():
        pid, limit = worker(), resource.RLIMIT_NOFILE
        usual = resource.prlimit(pid, limit)
        resource.prlimit(pid, limit, (100, usual[1]))
        cleanup.callback(resource.prlimit, pid, limit, usual)
        flood = [gateway.client(ALICE) for _ in range(200)]
        assert flood[0].was_closed() and flood[140].was_closed()
        assert count_descriptors(pid) < 100


def test_names_stay_text_in_the_log_and_the_metrics():
    server = Gateway(port=9093)
    client = server.client(client_id=HOSTILE)
    client.call("Metadata", 8, topics=[{"name": HOSTILE}], allow_auto_topic_creation=True)
    produce(client, HOSTILE, [b"value"])
    topics = [{"name": f"of-{BOB}", "partitions": [{"committed_metadata": HOSTILE}]}]
    answer = client.call("OffsetCommit", 1, group_id=HOSTILE, topics=topics)
    same(Error.NONE, answer.topics[0].partitions[0].error_code)
    client.send("Heartbeat", 99, group_id=HOSTILE)
    assert client.was_closed()
    eventually(lambda: "forged" in server.log() or "[2J" in server.log())
    metrics = weir("metrics")
    for text in (server.log(), gateway.log(), metrics, weir("groups")):
        for line in text.split("\n"):
            assert line.isprintable() and not line.startswith("weir: forged"), repr(line)
            assert "\ufffd" not in line, repr(line)
    for line in metrics.splitlines():
        assert re.fullmatch(r'# .*|\w+({(\w+="([^"\\]|\\.)*",?)*})? \S+', line), line


run_tests(globals())
