#!/usr/bin/python3 -B
# SPDX-License-Identifier: GPL-2.0
"""weir collect journal, on journal files. make test-system has it follow a real journald."""

import os
import time

from harness import metric, records, restart, run_tests, start, topic, values
from journal import add_entries
from tap import eventually, has, run, same, weir


def numbered(first, end):
    return [(n, {"MESSAGE": n, "_PID": 100 + n % 3, "_UID": 0}) for n in range(first, end)]


def expected(*ranges):
    return [str(n).encode() for first, end in ranges for n in range(first, end)]


def collect(name):
    weir("collect", "journal", name, "-D", ".")
    return values(name)


def test_trusted_fields_are_the_sender():
    name = topic()
    web = {"_PID": 7, "_UID": 33, "_GID": 34, "_COMM": "nginx", "_EXE": "/usr/sbin/nginx"}
    web |= {"_SYSTEMD_CGROUP": "/system.slice/web.service", "_SYSTEMD_UNIT": "web.service"}
    entries = [
        web | {"MESSAGE": b"two\nlines", "PRIORITY": 3, "SYSLOG_FACILITY": 3, "UNIT": "db.service"},
        {"MESSAGE": "oops", "_TRANSPORT": "kernel", "SYSLOG_IDENTIFIER": "kernel", "PRIORITY": 2},
        {"MESSAGE": "Started web", "_PID": 1, "_UID": 0, "UNIT": "web.service"},
        {"MESSAGE": b"\xff" * 100000, "_SYSTEMD_UNIT": "gone.service", "CORE": b"x" * 2000000},
    ]
    add_entries("a.journal", enumerate(entries))
    collect(name)
    first, kernel, _, large = records(name)
    same(
        {"pid": 7, "uid": 33, "gid": 34, "comm": "nginx", "unit": "web.service"}
        | {"cgroup": "/system.slice/web.service", "attested": False, "relayed": True},
        first["sender"],
    )
    same(("two\nlines", 3), (first["value"], first["severity"]))
    same("2023-11-14T22:13:20.000001000Z", first["event_time"])
    same(("daemon", "/usr/sbin/nginx"), (first["headers"]["facility"], first["headers"]["_EXE"]))
    same((0, 0, 2), (kernel["sender"]["pid"], kernel["sender"]["uid"], kernel["severity"]))
    same((2**32 - 1, "gone.service"), (large["sender"]["uid"], large["sender"]["unit"]))
    same(("headers", b"\xff" * 100000), (large["headers"]["weir.omitted"], values(name)[-1]))
    for query in ["-u", "web"], ["-u", "db"], ["-p", "err"], ["-t", "kernel"], ["-g", "started"]:
        theirs = run("journalctl", "-D", ".", "-o", "cat", "-q", *query)
        same((query, theirs), (query, weir("logs", name, "-o", "cat", *query)))


def test_it_resumes_exactly_once_through_kills_and_a_restart():
    name = topic()
    for first in range(0, 9000, 3000):
        add_entries("a.journal", numbered(first, first + 3000))
        collector = start("collect", "journal", name, "-D", ".", "-f")
        time.sleep(0.2 + first / 10000)
        collector.kill()
        collector.wait()
    # These show that the last one is running before the stop.
    add_entries("a.journal", numbered(9000, 9005))
    start("collect", "journal", name, "-D", ".", "-f")
    eventually(lambda: values(name) == expected((0, 9005)))
    restart()
    add_entries("b.journal", numbered(9005, 9010))
    eventually(lambda: len(values(name)) >= 9010)
    same(expected((0, 9010)), values(name))


def test_it_says_when_the_journal_rotated_past_it():
    name = topic()
    add_entries("a.journal", numbered(0, 10))
    collect(name)
    add_entries("a.journal", numbered(10, 25))
    add_entries("b.journal", numbered(30, 40))
    os.unlink("a.journal")
    said = run("sh", "-c", f"weir collect journal {name} -D . 2>&1")
    has(said, "the journal rotated past the last entry")
    got = values(name)
    has(got.pop(10), b"rotated past")
    same(expected((0, 10), (30, 40)), got)
    same("rotated", records(name, "--where", "weir.dropped >= 0")[0]["headers"]["weir.cause"])
    same(21, len(collect(name)))
    same(21, metric("collect_lines_total", name))


def test_it_says_so_too_if_only_a_users_older_file_remains():
    name = topic()
    add_entries("user.journal", numbered(0, 5))
    add_entries("a.journal", numbered(5, 10))
    collect(name)
    add_entries("a.journal", numbered(10, 15))
    add_entries("user.journal", numbered(15, 20))
    os.unlink("a.journal")
    got = collect(name)
    has(got.pop(10), b"rotated past")
    same(expected((0, 10), (15, 20)), got)


def collect_and_lose_the_end():
    name = topic()
    add_entries("a.journal", numbered(0, 5))
    run("cp", "a.journal", "synced")
    add_entries("a.journal", numbered(5, 10))
    collect(name)
    os.rename("synced", "a.journal")
    return name


def test_a_journal_that_lost_its_end_loses_no_later_entry():
    name = collect_and_lose_the_end()
    add_entries("a.journal", numbered(20, 30))
    same(expected((0, 10), (20, 30)), collect(name))


def test_nor_if_the_next_boots_clock_is_behind():
    name = collect_and_lose_the_end()
    add_entries("a.journal", numbered(6, 12), boot="2" * 32)
    same(expected((0, 10), (6, 12)), collect(name))


def test_a_message_that_the_topic_cannot_hold_is_cut():
    name = topic("--preset", "log", "--size", "1M")
    add_entries("a.journal", [(0, {"MESSAGE": b"x" * 3000000}), (1, {"MESSAGE": "next"})])
    same(b"next", collect(name)[-1])
    same("message", records(name)[0]["headers"]["weir.omitted"])


def test_it_needs_the_right_to_relay():
    command = "setpriv", "--bounding-set", "-sys_admin", "weir", "collect", "journal", topic()
    has(run(*command, status=1), "needs CAP_SYS_ADMIN")


run_tests(globals())
