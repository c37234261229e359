#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""The gateway's listeners, who is served, and the workers' rights and lives."""

import os
import re
import resource
import signal
import socket
import struct
import subprocess
from pathlib import Path

from harness import (
    Gateway,
    as_user,
    cleanup,
    eventually,
    has,
    has_exited,
    run,
    run_tests,
    same,
    weir,
)
from outside import FILES, settings_file, status_of
from wire import Client, Error, encode_request

ALICE, BOB, STRANGER, CREW = 1001, 1002, 1009, 2000
REQUEST = encode_request("ApiVersions", 0, {}, 1)


class Launched(Gateway):
    """A gateway that a shell runs as "@shell weir-serve OPTION...", with more for Popen."""

    def __init__(self, *options, shell="exec", uid=None, **more):
        self.shell, self.more = shell, more
        super().__init__(*options, uid=uid)

    def start(self):
        command = ["sh", "-c", f'{self.shell} weir-serve "$@"', "sh", *self.options]
        more = {"stderr": self.errors, "start_new_session": True, **as_user(self.uid), **self.more}
        self.process = subprocess.Popen(command, **more)
        eventually(lambda: self.process.poll() is not None or "listening" in self.log())
        assert self.process.poll() is None, self.log()


def dial(uid, host="127.0.0.1", port=9092, source=None, device=None):
    os.seteuid(uid)
    sock = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    os.seteuid(0)
    cleanup.callback(sock.close)
    if source:
        sock.bind(source)
    if device:
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, device)
    sock.connect((host, port))
    return Client(sock=sock)


def served(client):
    same(Error.NONE, client.call("ApiVersions", 0).error_code)
    return client


def workers(gateway):
    """By uid."""
    pid = gateway.process.pid
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return {int(status_of(child)["Uid"].split()[0]): int(child) for child in children}


def stop(pid):
    os.kill(pid, signal.SIGSTOP)
    eventually(lambda: status_of(pid)["State"].startswith("T"))


def broker_of(client):
    [broker] = client.call("Metadata", topics=[]).brokers
    return broker.host, broker.port


def add_lines(path, lines):
    copy = FILES / Path(path).name
    copy.write_text(Path(path).read_text() + lines)
    copy.chmod(0o644)
    run("mount", "--bind", copy, path)


def test_it_needs_no_configuration_and_takes_both_addresses_of_localhost():
    gateway = Gateway()
    gateway.has_logged("listening")
    for host in ("127.0.0.1", "::1"):
        same(("127.0.0.1", 9092), broker_of(dial(0, host)))
    same("weir: listening for Kafka's clients on 127.0.0.1:9092, [::1]:9092\n", gateway.log())


def test_the_caller_is_known_by_every_form_of_loopback():
    listen = ("--listen", "localhost:9092", "--listen", "[::ffff:127.0.0.2]:9093")
    gateway = Launched(*listen, "--allow", "alice")
    for where in (
        {},
        {"host": "::1"},
        {"host": "::ffff:127.0.0.1"},
        {"host": "127.0.0.2", "port": 9093},
        {"host": "::ffff:127.0.0.2", "port": 9093},
        {"source": ("127.9.9.9", 0)},
        {"device": b"lo"},
    ):
        served(dial(ALICE, **where))
        assert dial(STRANGER, **where).was_closed(), where
    same([ALICE], list(workers(gateway)))
    same(7, gateway.log().count(f"(uid {STRANGER})"))
    assert dial(ALICE, source=("192.0.2.1", 0)).was_closed()
    gateway.has_logged("not a loopback address")


def test_a_client_that_has_closed_is_not_taken_for_root_or_for_its_successor():
    gateway = Launched()
    stop(gateway.process.pid)
    closed, half, reset = dial(STRANGER), dial(STRANGER), dial(STRANGER)
    for client in (closed, half, reset):
        client.socket.sendall(REQUEST)
    address = reset.socket.getsockname()
    closed.close()
    half.socket.shutdown(socket.SHUT_WR)
    reset.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    reset.close()
    successor = dial(0, source=address)
    os.kill(gateway.process.pid, signal.SIGCONT)
    served(successor)
    same(3, gateway.log().count("it had already closed"))
    has(weir("metrics"), 'uid="0",api="ApiVersions"} 1\n')


def test_a_users_own_gateway_serves_nobody_else_and_limits_its_log():
    gateway = Launched(uid=ALICE)
    for _ in range(100):
        assert dial(0).was_closed()
    assert dial(BOB).was_closed()
    served(dial(ALICE))
    gateway.has_logged("start the gateway as root with --allow root", f"--allow {BOB}")
    assert gateway.log().count("(uid 0)") < 50


def test_the_service_serves_only_those_listed():
    listener = socket.create_server(("127.0.0.1", 9092))
    with listener:
        shell = "exec 3<&0 <&-; LISTEN_PID=$$ LISTEN_FDS=1 exec"
        gateway = Launched("-F", settings_file("Allow=alice"), shell=shell, stdin=listener)
    served(dial(ALICE))
    assert dial(0).was_closed()
    gateway.has_logged("add Allow=root to the settings file")


def test_a_worker_has_its_users_rights_and_nothing_of_the_supervisors():
    # These would both carry a capability through the change of user.
    keep = "--inh-caps +sys_admin --ambient-caps +sys_admin --securebits +no_setuid_fixup"
    shell = f"ulimit -Sn 500; SECRET=hunter2 exec 9</etc/passwd setpriv --groups 4 {keep}"
    gateway = Launched("--allow", "alice", "--allow", BOB, "--allow", CREW, shell=shell)
    for uid in (0, BOB, CREW, ALICE):
        served(dial(uid))
    pids = workers(gateway)
    for uid, gid, groups in ((ALICE, 1500, f"1500 {CREW}"), (BOB, BOB, ""), (CREW, 65534, "")):
        status = status_of(pids[uid])
        same([str(uid)] * 4 + [str(gid)] * 4, (status["Uid"] + " " + status["Gid"]).split())
        same((groups, "1"), (status["Groups"], status["NoNewPrivs"]))
        same([0] * 4, [int(status["Cap" + kind], 16) for kind in ("Inh", "Prm", "Eff", "Amb")])
    assert int(status_of(pids[0])["CapEff"], 16)

    def files(pid):
        return {os.readlink(link) for link in Path(f"/proc/{pid}/fd").iterdir()}

    pid = pids[ALICE]
    shared = files(pid) & files(gateway.process.pid) - {"/dev/null", "anon_inode:[eventpoll]"}
    same({os.readlink(f"/proc/{pid}/fd/2")}, shared)
    has(shared.pop(), "pipe:")
    same(1, Path(f"/proc/{pid}/maps").read_text().count("memfd:counters"))
    same(b"", Path(f"/proc/{pid}/environ").read_bytes().strip(b"\0"))
    same((pid, "/"), (os.getsid(pid), os.readlink(f"/proc/{pid}/cwd")))
    soft, hard = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    same(hard, soft)
    has(run("cat", f"/proc/{pids[BOB]}/maps", uid=BOB, status=1), "Permission denied")


def test_a_dead_worker_is_replaced_and_all_die_with_the_supervisor():
    gateway = Launched("--allow", "alice")
    first = served(dial(ALICE))
    os.kill(workers(gateway)[ALICE], signal.SIGKILL)
    assert first.was_closed()
    gateway.has_logged("the worker of alice was ended by signal 9")
    served(dial(ALICE))
    pid = workers(gateway)[ALICE]
    stop(pid)
    gateway.process.kill()
    eventually(lambda: has_exited(pid))


def test_a_stopped_worker_and_a_flood_cost_other_users_nothing():
    gateway = Launched("--allow", "alice", shell="ulimit -n 900; exec")
    served(dial(ALICE))
    pid = workers(gateway)[ALICE]
    stop(pid)
    flood = [dial(ALICE) for _ in range(600)]
    assert flood[-1].was_closed()
    served(dial(0))
    gateway.has_logged("closed a connection for the worker of alice: too many are waiting")
    assert "cannot accept" not in gateway.log()
    # This one is past what the channel holds, and so has waited in the supervisor.
    waiting = flood[350]
    for client in flood:
        if client is not waiting:
            client.close()
    waiting.send("ApiVersions", 0)
    os.kill(pid, signal.SIGCONT)
    same(Error.NONE, waiting.receive().error_code)


def test_it_sleeps_while_it_has_no_descriptors_and_stops_cleanly():
    gateway = Launched("--allow", "alice")
    pid = gateway.process.pid
    limits = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    client = dial(ALICE)
    gateway.has_logged("cannot accept a connection: Too many open files")
    eventually(lambda: status_of(pid)["State"].startswith("S"))
    resource.prlimit(pid, resource.RLIMIT_NOFILE, limits)
    served(client)

    worker, before = workers(gateway)[ALICE], gateway.log()
    stop(worker)
    gateway.process.terminate()
    same(0, gateway.process.wait())
    assert has_exited(worker) and client.was_closed()
    same(before, gateway.log())


def test_a_hang_up_stops_it_only_if_its_terminal_has_closed():
    master, terminal = os.openpty()
    process = subprocess.Popen(["setsid", "--ctty", "weir-serve"], stdin=terminal, stderr=terminal)
    cleanup.callback(process.kill)
    os.close(terminal)
    with open(master, "rb") as screen:
        has(screen.readline(), b"listening")
        process.send_signal(signal.SIGHUP)
        served(dial(0))
    same(0, process.wait(60))


def test_options_override_the_file_and_reach_the_workers():
    text = "\ufeff[serve]\r\nlisten = 127.0.0.1:0\r\nPartitions=2\r\ntopic-size='64M' # each\r\n"
    path = settings_file(text + "Advertise=kafka.example:1\r\nAllow=7, alice\r\n")
    gateway = Launched("--partitions", 3, "-F", path)
    port = int(re.search(r"127.0.0.1:(\d+)\n", gateway.log())[1])
    same(("kafka.example", 1), broker_of(dial(ALICE, port=port)))
    asked = {"topics": [{"name": "new"}], "allow_auto_topic_creation": True}
    dial(0, port=port).call("Metadata", **asked)
    has(weir("metrics"), 'partitions{topic="new"} 3\n', f'budget_bytes{{topic="new"}} {64 << 20}\n')

    Launched("--no-auto-create")
    answer = dial(0).call("Metadata", **{**asked, "topics": [{"name": "other"}]})
    same(Error.UNKNOWN_TOPIC_OR_PARTITION, answer.topics[0].error_code)


def test_an_outside_listener_has_its_own_users_and_advertised_address():
    listen = ("--listen", "localhost:9092", "--listen", "[::]:9093")
    gateway = Launched(*listen, "--advertise", "kafka.example:1", "--anonymous", "alice")
    same(("kafka.example", 1), broker_of(dial(STRANGER, "192.0.2.1", 9093)))
    same(("127.0.0.1", 9092), broker_of(dial(0)))
    assert dial(ALICE).was_closed()
    same([0, ALICE, 65534], sorted(workers(gateway)))
    os.kill(workers(gateway)[65534], signal.SIGKILL)
    gateway.has_logged("the authenticator was ended by signal 9")
    served(dial(STRANGER, "192.0.2.1", 9093))


def test_what_keeps_it_from_starting_is_named():
    for family, host in ((socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1")):
        with socket.create_server((host, 9092), family=family):
            has(weir("serve", status=1), host, "9092: the port is already in use", "--listen")
    has(weir("serve", "--allow", BOB, uid=ALICE, status=1), f"cannot serve {BOB}: only root")
    limited = ("setpriv", "--bounding-set", "-setuid", "weir", "serve", "--allow", "alice")
    has(run(*limited, status=1), "it needs CAP_SETUID")
    weir("stop")
    has(weir("serve", status=1), "the store is not attached", "weir start")
    eventually(lambda: not subprocess.call(["rmmod", "weir"]))
    has(weir("serve", status=1), "the weir module is not loaded")
    run("insmod", os.environ["WEIR_KO"])


add_lines("/etc/passwd", f"alice:x:{ALICE}:1500::/:/bin/sh\n")
add_lines("/etc/group", f"crew:x:{CREW}:alice\n")
run("ip", "address", "replace", "192.0.2.1/24", "dev", "lo")
run_tests(globals())
