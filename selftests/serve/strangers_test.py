#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""What a client of another address can cost: the authenticator's rights, limits and relay."""

import os
import random
import signal
import socket
import struct

from batches import batch, read_records
from harness import eventually, fetch, produce, run_tests, same
from outside import (
    ALICE,
    FLOODER,
    GUEST,
    SASL,
    TLS,
    authenticator_of,
    begin_sasl,
    connect,
    count_descriptors,
    dial,
    logged_in,
    serve,
    set_up,
    status_of,
    user_of,
)
from wire import Client, Error, encode_request

STRANGERS_MAX = 512

set_up()
gateway = serve(TLS + SASL + "[TLS]\nLoginTimeout=10m\n", port=9093, shared=True)
authenticator = authenticator_of(gateway)
idle_descriptors = count_descriptors(authenticator)


def holds(descriptors):
    eventually(lambda: count_descriptors(authenticator) == idle_descriptors + descriptors)


def test_the_authenticator_has_no_rights():
    status = status_of(authenticator)
    same(
        (["65534"] * 4, "", 0), (status["Uid"].split(), status["Groups"], int(status["CapPrm"], 16))
    )
    same(0, os.stat(f"/proc/{authenticator}/mem").st_uid)
    for fd in os.scandir(f"/proc/{authenticator}/fd"):
        assert os.readlink(fd).startswith(("socket:", "pipe:", "anon_inode:", "/dev/null"))


def test_a_long_request_is_refused_by_its_size_alone():
    for size in (8193, -1):
        client = connect(gateway)
        client.socket.sendall(struct.pack(">ih", size, 18))
        assert client.was_closed()
    client = connect(gateway)
    client.call("SaslHandshake", 0, mechanism="PLAIN")
    client.socket.sendall(struct.pack(">i", 8193))
    assert client.was_closed()


def test_the_deadline_ends_all_but_those_whose_user_is_known():
    server = serve(TLS + SASL + "[TLS]\nLoginTimeout=2s\n", "--anonymous", GUEST)
    known, halfway = connect(server), connect(server)
    begin_sasl(halfway, "PLAIN")
    silent, stalled = dial(server), dial(server)
    stalled.sendall(b"\x16\x03\x01")
    assert all(
        client.was_closed() for client in (halfway, Client(sock=silent), Client(sock=stalled))
    )
    same(GUEST, user_of(known))


def test_a_flood_from_one_address_keeps_out_no_other():
    holds(0)
    established, early = logged_in(gateway), connect(gateway)
    flood = [dial(gateway, FLOODER) for _ in range(STRANGERS_MAX + 20)]
    assert Client(sock=flood[-1]).was_closed()
    holds(2 + STRANGERS_MAX)
    same(ALICE, user_of(logged_in(gateway)))
    assert Client(sock=flood[0]).was_closed()
    same(Error.NONE, early.call("ApiVersions", 0).error_code)
    same(ALICE, user_of(established))


def test_guesses_from_one_address_take_turns_with_other_clients():
    """The log gives the order: the other address came last, and must not wait for all guesses."""
    server = serve(TLS + SASL)
    guessers = [connect(server, source=FLOODER) for _ in range(6)]
    other = connect(server)
    for client in (*guessers, other):
        begin_sasl(client, "PLAIN")
    pid = authenticator_of(server)
    os.kill(pid, signal.SIGSTOP)
    eventually(lambda: status_of(pid)["State"].startswith("T"))
    for client in (*guessers, other):
        client.send("SaslAuthenticate", auth_bytes=b"\0alice\0guess")
    os.kill(pid, signal.SIGCONT)
    eventually(lambda: server.log().count("password is wrong") == 7)
    same(0, server.log().count(FLOODER, 0, server.log().index("192.0.2.1: SASL")))


def test_the_relay_carries_large_messages_whole():
    client, topic = logged_in(gateway), f"of-{ALICE}"
    values = [random.Random(size).randbytes(size) for size in (16384, 65537, 700_000)]
    answer = produce(client, topic, values)
    same(Error.NONE, answer.error_code)
    records = read_records(fetch(client, topic, answer.base_offset).records)
    assert values == [record.value for record in records]


def test_a_client_that_does_not_read_is_held_back_and_loses_nothing():
    client = logged_in(gateway)
    client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 65536)
    before = int(status_of(authenticator)["RssAnon"].split()[0])
    # A refused topic's name comes back, so the answers are as long as the requests.
    request = encode_request("Metadata", 1, {"topics": [{"name": "?" * 16000}]})
    client.socket.settimeout(1)
    sent = 0
    try:
        while True:
            client.socket.sendall(request)
            sent += 1
            assert sent < 4000, "64 MB were taken from a client that reads nothing"
    except TimeoutError:
        client.socket.settimeout(60)
    assert int(status_of(authenticator)["RssAnon"].split()[0]) < before + 1024
    same(ALICE, user_of(logged_in(gateway)))
    answers = {client.read_frame() for _ in range(sent)}
    assert len(answers) == 1 and b"?" * 16000 in answers.pop()


def test_requests_before_a_close_are_served_and_nothing_is_left_open():
    holds(0)
    reader, topic = logged_in(gateway), f"of-{ALICE}"
    start = produce(reader, topic, [b"mark"]).base_offset
    with_no_answer = logged_in(gateway)
    data = [{"name": topic, "partition_data": [{"index": 0, "records": batch([b"last"])}]}]
    for _ in range(20):
        with_no_answer.send("Produce", acks=0, topic_data=data, answered=False)
    with_no_answer.close()
    eventually(lambda: fetch(reader, topic, start).high_watermark == start + 21)
    reader.socket.sendall(struct.pack(">i", -1))
    assert reader.was_closed()
    holds(0)


run_tests(globals())
