# SPDX-License-Identifier: GPL-2.0
"""weir logs beside journalctl, and weir collect file beside rsyslog's imfile."""

import itertools
import os
import random
import re
import shutil
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from ends import Failure, Word, process, run, wait_until
from transports import WEIR, on_disk, topic

SEARCHED = 1_000_000
COLLECTED = 500_000
FIRST_SECOND = 1_700_000_000
LINES_A_SECOND = 10
UNITS = 20
RARE_EVERY = 10_000
SEARCH_ROUNDS = 3
COLLECT_ROUNDS = 3

MIDDLE = FIRST_SECOND + SEARCHED // LINES_A_SECOND // 2
# Both commands take the same arguments. The last is shown, and is no part of the ratio.
QUERIES = {
    "a unit": ["-u", "unit5"],
    "a severity": ["-p", "err"],
    "a regular expression": ["-g", r"(fail|error|half-\w+).*\d{2}"],
    "a time range": ["--since", f"@{MIDDLE}", "--until", f"@{MIDDLE + 3600}"],
    "the last 100": ["-n", "100"],
    "a rare unit": ["-u", "rare"],
}


def real_lines(source: Path, count: int) -> Iterator[bytes]:
    """Those of a file, over and over, in an order that never repeats."""
    lines = [line for line in source.read_bytes().splitlines() if line.strip()]
    chance = random.Random(1)
    runs = (lines[at : at + 10] for at in iter(lambda: chance.randrange(len(lines)), None))
    return itertools.islice(itertools.chain.from_iterable(runs), count)


def severity_of(line: bytes) -> int:
    if re.search(rb"\[error\]|\bERROR\b|\bALERT\b|half-installed", line):
        return 3
    return 4 if re.search(rb"\bWARN|failure", line) else 6


def write_journal(source: Path, directory: Path) -> None:
    """By systemd's own writer. Unit N has a share of 1/N, in runs of ten lines."""
    chance = random.Random(2)
    writer: list[Word] = ["/lib/systemd/systemd-journal-remote", "-o", directory / "a.journal", "-"]
    with subprocess.Popen(writer, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) as journal:
        assert journal.stdin
        shares = [1 / rank for rank in range(1, UNITS + 1)]
        for number, line in enumerate(real_lines(source, SEARCHED)):
            if not number % 10:
                (rank,) = chance.choices(range(1, UNITS + 1), shares)
            unit = f"unit{rank}" if number % RARE_EVERY else "rare"
            elapsed = number * 1_000_000 // LINES_A_SECOND + 1
            fields = (
                f"__REALTIME_TIMESTAMP={FIRST_SECOND * 1_000_000 + elapsed}\n"
                f"__MONOTONIC_TIMESTAMP={elapsed}\n_BOOT_ID={'1' * 32}\n_PID={100 + rank}\n_UID=0\n"
                f"_GID=0\n_COMM={unit}\n_SYSTEMD_UNIT={unit}.service\nSYSLOG_IDENTIFIER={unit}\n"
                f"_SYSTEMD_CGROUP=/system.slice/{unit}.service\nPRIORITY={severity_of(line)}\n"
            )
            journal.stdin.write(fields.encode() + b"MESSAGE=" + line + b"\n\n")
    if journal.returncode:
        raise Failure("systemd-journal-remote failed")


def seconds_of(command: Sequence[Word], **more: Any) -> float:
    began = time.monotonic()
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True, **more)
    return time.monotonic() - began


def disk_bytes(path: Path) -> int:
    return int(run("du", "-s", "--block-size=1", path).split()[0])


def local_copies(place: Path, *programs: Word) -> dict[str, str]:
    """A guest reads the host's files slowly, and a short run would measure little else."""
    for program in programs:
        shutil.copy(program, place)
        for library in re.findall(r"=> (/\S+)", run("ldd", program)):
            shutil.copy(library, place)
    return os.environ | {"LD_LIBRARY_PATH": str(place), "PATH": f"{place}:{os.environ['PATH']}"}


def settled_size(name: str) -> int:
    """What a topic takes on disk, once compression has stopped changing that."""
    identity = re.search(r"\(id (\w+)\)", run(WEIR, "describe", name))
    assert identity
    directory = Path("/var/lib/weir") / identity[1]
    before = None
    while (files := sorted(directory.iterdir())) != before:
        before = files
        time.sleep(10)
    return disk_bytes(directory)


def search(journal: str) -> dict[str, Any]:
    with ExitStack() as stack:
        place = on_disk(stack)
        files = Path(shutil.copytree(journal, place / "journal"))
        name = topic(stack, "--preset", "log", "--size", "512M").name
        run(WEIR, "collect", "journal", name, "-D", files)
        own = settled_size(name)
        os.sync()
        environment = local_copies(place, WEIR, "/usr/bin/journalctl")
        commands: list[list[Word]] = [["weir", "logs", name], ["journalctl", "-q", "-D", files]]
        queries = {}
        for query, arguments in QUERIES.items():
            found = [run(*each, *arguments, "-o", "cat", env=environment) for each in commands]
            if found[0] != found[1] or not found[0]:
                raise Failure(f"{query}: the two found different lines, or none")
            rounds = [
                [seconds_of([*each, *arguments], env=environment) for each in commands]
                for _ in range(SEARCH_ROUNDS)
            ]
            queries[query] = {"lines": found[0].count("\n"), "rounds": rounds}
        return {"queries": queries, "disk": [own, disk_bytes(files)]}


def peak_memory(pid: int) -> int:
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    assert found
    return int(found[1]) << 10


def collect_with_weir(log: Path, environment: dict[str, str]) -> tuple[float, int]:
    with ExitStack() as stack:
        name = topic(stack, "--preset", "log").name
        began = time.monotonic()
        command: list[Word] = ["weir-collect", "file", name, log, "-f"]
        collector = stack.enter_context(process(command, env=environment))
        # The collector's own count, which rises only at a commit.
        counters = Path("/run/weir/metrics")

        def is_done() -> bool:
            files = (file.read_bytes() for file in counters.glob("*"))
            return any(f"{name}\0".encode() in f and COLLECTED.to_bytes(8, "little") in f for f in files)

        wait_until(is_done, collector, "weir collect", 0.02)
        return time.monotonic() - began, peak_memory(collector.pid)


def collect_with_rsyslog(log: Path, environment: dict[str, str]) -> tuple[float, int]:
    with ExitStack() as stack:
        place = on_disk(stack)
        (place / "out").touch()
        (place / "conf").write_text(f"""
            global(workDirectory="{place}" parser.escapeControlCharactersOnReceive="off"
                maxMessageSize="8k")
            module(load="imfile")
            template(name="bare" type="string" string="%msg%\\n")
            ruleset(name="bench" queue.type="FixedArray" queue.size="50000"
                queue.dequeueBatchSize="4096") {{
                action(type="omfile" file="{place}/out" template="bare" ioBufferSize="256k")
            }}
            input(type="imfile" file="{log}" tag="bench" ruleset="bench" maxSubmitAtOnce="4096")
        """)
        began = time.monotonic()
        command: list[Word] = ["rsyslogd", "-n", "-i", place / "pid", "-f", place / "conf"]
        server = stack.enter_context(process(command, env=environment))
        size = log.stat().st_size
        wait_until(lambda: (place / "out").stat().st_size >= size, server, "rsyslogd", 0.02)
        return time.monotonic() - began, peak_memory(server.pid)


def collect(source: str) -> list[list[tuple[float, int]]]:
    """For each round, the seconds and the peak memory of weir and of rsyslog."""
    with ExitStack() as stack:
        place = on_disk(stack)
        log = place / "input.log"
        log.write_bytes(b"\n".join(real_lines(Path(source), COLLECTED)) + b"\n")
        environment = local_copies(place, f"{WEIR}-collect", "/usr/sbin/rsyslogd")
        rounds: list[list[tuple[float, int]]] = []
        for _ in range(COLLECT_ROUNDS):
            rounds.append([])
            for collector in collect_with_weir, collect_with_rsyslog:
                os.sync()
                rounds[-1].append(collector(log, environment))
        return rounds
