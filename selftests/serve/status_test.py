#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""What weir metrics and weir doctor say of a gateway, and to whom."""

import contextlib
import json
import os
import re
import signal
import socket
import struct
import subprocess
import threading
from pathlib import Path

from harness import (
    Gateway,
    cleanup,
    eventually,
    fetch_values,
    has,
    produce,
    run,
    run_tests,
    same,
    weir,
)
from outside import FILES, TLS, make_certificate, settings_file, status_of

ALICE, BOB, CAROL, STRANGER = 1001, 1002, 1003, 1009
ROOTS = 'listen="127.0.0.1:9092",owner="0"'
gateway = Gateway("--allow", ALICE, "--allow", BOB, "--allow", CAROL, shared=True)
# Its status socket opens after its port.
gateway.has_logged("listening for")


def metrics(uid=None):
    found = re.findall(r"\nweir_gateway_(\S+) (\d+)", weir("metrics", uid=uid))
    same(len(found), len(dict(found)))
    return {series: int(value) for series, value in found}


def findings():
    """The messages and fixes of each check."""
    found = {}
    for item in json.loads(weir("doctor", "--json"))["findings"]:
        found[item["check"]] = found.get(item["check"], "") + f"{item['message']}: {item['mend']}\n"
    return found


def worker_of(uid):
    [pid] = [pid for pid in gateway.children() if status_of(pid)["Uid"].startswith(f"{uid}\t")]
    return pid


def status_address():
    [name] = set(re.findall(r"@(weir-serve/\w{16})\n", Path("/proc/net/unix").read_text()))
    return "\0" + name


def read_status(uid):
    address = status_address()
    os.seteuid(uid)
    try:
        with socket.socket(socket.AF_UNIX) as sock:
            sock.connect(address)
            return sock.makefile("rb").read()
    finally:
        os.seteuid(0)


def pose_as_gateway(uid, name, answer):
    """It answers one caller."""
    listener = cleanup.enter_context(socket.socket(socket.AF_UNIX))
    listener.bind(f"\0weir-serve/{name}")
    os.seteuid(uid)
    listener.listen()
    os.seteuid(0)

    def serve():
        with listener.accept()[0] as caller:
            caller.send(answer)

    threading.Thread(target=serve, daemon=True).start()


def send_lingering_socket(through, receiver):
    """Leave @receiver with the only reference to a socket whose close waits for an hour."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        lingering = socket.create_connection(server.getsockname())
        cleanup.enter_context(server.accept()[0])
    lingering.setblocking(False)
    with contextlib.suppress(BlockingIOError):
        while True:
            lingering.send(bytes(1 << 20))
    lingering.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 3600))
    os.kill(receiver, signal.SIGSTOP)
    try:
        eventually(lambda: status_of(receiver)["State"].startswith("T"))
        socket.send_fds(through(), [b"x"], [lingering.fileno()])
        lingering.close()
    finally:
        os.kill(receiver, signal.SIGCONT)


def test_a_socket_that_is_sent_to_the_supervisor_does_not_stall_it():
    caller = cleanup.enter_context(socket.socket(socket.AF_UNIX))

    def connect():
        caller.connect(status_address())
        return caller

    send_lingering_socket(connect, gateway.process.pid)
    same(1, metrics()[f"up{{{ROOTS}}}"])


def test_a_socket_that_is_sent_to_weir_metrics_does_not_stall_it():
    listener = cleanup.enter_context(socket.socket(socket.AF_UNIX))
    listener.bind("\0weir-serve/lingering")
    listener.listen()
    reader = subprocess.Popen(["weir", "metrics"], stdout=subprocess.PIPE, text=True)
    cleanup.callback(reader.kill)
    with listener.accept()[0] as caller:
        send_lingering_socket(lambda: caller, reader.pid)
    has(reader.communicate(timeout=60)[0], ROOTS)


def test_each_users_work_is_counted_and_outlasts_its_worker():
    weir("create", "orders", "--size", "1M", "--owner", ALICE, "--mode", "600")
    alice = gateway.client(ALICE)
    produce(alice, "orders", [b"a", b"b", b"c"])
    same([b"b", b"c"], fetch_values(alice, "orders", 1))
    assert produce(gateway.client(BOB), "orders", [b"d"]).error_code
    assert gateway.client(STRANGER).was_closed()
    times = {"session_timeout_ms": 60000, "rebalance_timeout_ms": 60000}
    protocol = {"protocol_type": "other", "protocols": [{"name": "p", "metadata": b""}]}
    alice.send("JoinGroup", 3, group_id="g", member_id="", **times, **protocol)
    eventually(lambda: metrics()[f'group_members{{{ROOTS},uid="{ALICE}"}}'])

    def of(uid, name, api=None):
        return counted[f'{name}{{{ROOTS},uid="{uid}"' + (f',api="{api}"}}' if api else "}")]

    counted = metrics()
    same(1, counted[f"refused_connections_total{{{ROOTS}}}"])
    names = ("open_connections", "produced_records_total", "fetched_records_total", "groups")
    same([1, 3, 2, 1, 1, 0, 0, 0], [of(uid, name) for uid in (ALICE, BOB) for name in names])
    names = ("requests_total", "errors_total")
    same([1, 0, 1, 1], [of(uid, name, "Produce") for uid in (ALICE, BOB) for name in names])
    assert of(ALICE, "sent_bytes_total") > of(BOB, "sent_bytes_total") > 0
    assert of(ALICE, "received_bytes_total") > of(BOB, "received_bytes_total") > 0

    os.kill(worker_of(ALICE), signal.SIGKILL)
    gateway.has_logged("signal 9")
    counted = metrics()
    same((0, 3), (of(ALICE, "open_connections"), of(ALICE, "produced_records_total")))


def test_a_user_is_told_only_of_itself():
    up = f"up{{{ROOTS}}}"
    same({up: 1}, metrics(STRANGER))
    same([up], [series for series in metrics(ALICE) if f'uid="{ALICE}"' not in series])
    assert gateway.client(STRANGER).was_closed()
    for other in (BOB, STRANGER):
        assert struct.pack("Q", other) in read_status(0)
        assert struct.pack("Q", other) not in read_status(ALICE)


def test_a_user_can_forge_no_series_of_another():
    everybodys, alices, bobs = read_status(0), read_status(ALICE), read_status(BOB)
    before = metrics()
    pose_as_gateway(BOB, "1", bobs)
    pose_as_gateway(BOB, "2", bobs)
    pose_as_gateway(STRANGER, "3", alices)
    pose_as_gateway(STRANGER + 1, "4", everybodys)
    pose_as_gateway(ALICE, "5", alices.replace(b"127.0.0.1", b'"} 1\nx{"a'))
    after = metrics()
    same(before, {series: after.pop(series) for series in before})
    assert after
    for series in after:
        assert re.search(f'owner="{BOB}"(}}|,uid="{BOB}")', series), series


def test_doctor_finds_users_without_quota_and_a_stopped_worker():
    weir("quota", ALICE, "--size", "1G")
    gateway.client(BOB).call("ApiVersions", 0)
    assert gateway.client(STRANGER).was_closed()
    pid = worker_of(BOB)
    os.kill(pid, signal.SIGSTOP)
    cleanup.callback(os.kill, pid, signal.SIGCONT)
    eventually(lambda: status_of(pid)["State"].startswith("T"))
    found = findings()
    has(found["gateway"], "the gateway of root on 127.0.0.1:9092 is running")
    has(found["gateway-quota"], f"sudo weir quota {BOB} --size")
    same(2, found["gateway-quota"].count("\n"))
    has(found["gateway-worker"], f"the worker of {BOB} is stopped", f"kill -CONT {pid}")
    has(found["gateway-refusals"], f"the last from {STRANGER}")
    assert "state-topic" not in found and "state-full" not in found


def test_doctor_finds_state_topics_that_are_full_altered_or_anothers():
    gateway.client(BOB).call("ApiVersions", 0)
    weir("alter", f"__weir_serve.{BOB}", "--mode", "640")
    weir("create", "__weir_serve.7", "--size", "1M", "--owner", "8")
    small = f"__weir_serve.{CAROL}"
    weir("create", small, "--size", "1M", "--owner", CAROL, "--mode", "600", "--compact")
    # These are entries of a kind that nothing uses, and each counts as about 200 bytes.
    weir("produce", small, "-K", ":", input="".join(f"\1\177{key}:v\n" for key in range(2400)))
    gateway.client(CAROL).call("ApiVersions", 0)
    found = findings()
    has(found["state-topic"], f"'__weir_serve.{BOB}' was altered", "but is another's")
    same(2, found["state-topic"].count("\n"))
    has(found["state-full"], f"weir alter {small} --size 2M")


def test_doctor_warns_of_a_certificate_until_it_is_renewed_and_reloaded():
    def issue(days):
        key, certificate = FILES / "server.key", FILES / "server.pem"
        run(*f"openssl req -x509 -subj /CN=b -key {key} -days {days} -out {certificate}".split())

    make_certificate("server", "/CN=b")
    issue(3)
    options = ("-F", settings_file(TLS), "--anonymous", ALICE, "--listen", "0.0.0.0:9094")
    outside = Gateway(*options, port=9094)
    outside.has_logged("listening")
    has(findings()["certificate"], "0.0.0.0:9094 expires at", f"kill -HUP {outside.process.pid}")

    (FILES / "server.pem").write_text("half written")
    outside.process.send_signal(signal.SIGHUP)
    outside.has_logged("the earlier certificates and passwords stay in use")
    issue(90)
    outside.process.send_signal(signal.SIGHUP)
    outside.has_logged("reloaded")
    assert "certificate" not in findings()


run_tests(globals())
