#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""The time-outs that take minutes or days, in a gateway whose clocks can be put ahead."""

import os
import shutil
import tempfile
import time
from pathlib import Path
from unittest import mock

from batches import record
from harness import Gateway, cleanup, create_topic, eventually, produce, run_tests, same
from reading import has_answer, offsets_in, receive_fetch, send_fetch, still_waits
from wire import Error, encode_request

MINUTE, DAY = 60, 24 * 3600
CLOCKS = Path(shutil.which("limits-run")).with_name("clocks.so")


class Hurried(Gateway):
    def __init__(self):
        self.ahead = cleanup.enter_context(tempfile.NamedTemporaryFile())  # noqa: SIM115
        with mock.patch.dict(os.environ, LD_PRELOAD=str(CLOCKS), WEIR_CLOCKS_AHEAD=self.ahead.name):
            super().__init__()

    def served(self):
        """Gives a client whose connection the worker has."""
        client = self.client()
        client.call("ApiVersions", 0)
        return client

    def skip(self, seconds):
        """A round trip before lets the worker catch up, and one after makes it see the time."""
        self.served()
        self.ahead.truncate(os.path.getsize(self.ahead.name) + seconds)
        self.served()


def test_a_connection_closes_after_ten_idle_minutes():
    gateway = Hurried()
    silent, idle, busy, waiting = gateway.client(), *(gateway.served() for _ in range(3))
    create_topic(busy, "quiet")
    send_fetch(waiting, "quiet", {0: 0}, max_wait_ms=3600_000)
    gateway.skip(9 * MINUTE)
    for client in silent, idle:
        still_waits(client, busy)
    gateway.skip(MINUTE + 1)
    for client in silent, idle:
        assert has_answer(client) and client.was_closed()
    same(0, produce(busy, "quiet", [b"a"]).base_offset)
    same([0], offsets_in(receive_fetch(waiting)[0]))
    gateway.skip(9 * MINUTE)
    same(Error.NONE, waiting.call("ApiVersions", 0).error_code)


def test_a_request_has_thirty_seconds_to_arrive():
    gateway = Hurried()
    client, other = gateway.served(), gateway.served()
    request = encode_request("ApiVersions", 0, {})
    client.socket.sendall(request[:8])
    gateway.skip(15)
    client.socket.sendall(request[8:-1])
    still_waits(client, other)
    gateway.skip(16)
    assert has_answer(client) and client.was_closed()
    gateway.has_logged("a request took over 30 seconds to arrive")


def test_a_transactional_id_is_forgotten_after_seven_idle_days():
    gateway, identities = Hurried(), {}

    def init(name):
        answer = gateway.client().call(
            "InitProducerId", transactional_id=name, transaction_timeout_ms=1000
        )
        identities[name] = {key: answer[key] for key in ("producer_id", "producer_epoch")}

    def is_known(name):
        answer = gateway.client().call("EndTxn", transactional_id=name, **identities[name])
        assert answer.error_code in (Error.INVALID_TXN_STATE, Error.INVALID_PRODUCER_ID_MAPPING)
        return answer.error_code == Error.INVALID_TXN_STATE

    init("idle")
    init("used")
    gateway.skip(7 * DAY - 120 * MINUTE)
    assert is_known("idle")
    init("used")
    gateway.skip(120 * MINUTE + 1)
    eventually(lambda: not is_known("idle"))
    assert is_known("used")


def test_timestamps_are_judged_by_the_clock_after_2038():
    gateway, ahead = Hurried(), 20 * 365 * DAY
    create_topic(gateway.client(), "late")
    gateway.skip(ahead)
    client = gateway.client()
    for later, error in (0, Error.NONE), (DAY, Error.INVALID_TIMESTAMP):
        stamped = record(b"a", timestamp=int(time.time() + ahead + later) * 1000)
        same(error, produce(client, "late", [stamped]).error_code)


run_tests(globals())
