# SPDX-License-Identifier: GPL-2.0
"""Running the ends of a transport. tools/bench/ends/end.c describes what they say."""

import json
import os
import select
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

TOP = Path(__file__).resolve().parents[3]
OUT = TOP / "build" / "bench"
# An emulated JVM needs minutes to start. This is only for not hanging.
BACKOFF = 900

Figures = dict[str, float]
Word = str | Path


class Failure(Exception):
    """The benchmark cannot go on, and this says why."""


def run(*command: Word, **more: Any) -> str:
    try:
        return str(subprocess.check_output(command, text=True, **more))
    except (OSError, subprocess.CalledProcessError) as error:
        raise Failure(f"{command[0]}: {error}") from error


@contextmanager
def process(command: Sequence[Word], **more: Any) -> Iterator["subprocess.Popen[str]"]:
    """A child that outlives neither the block nor this program."""
    child = subprocess.Popen(["setpriv", "--pdeathsig", "KILL", *command], text=True, **more)
    try:
        yield child
        if child.stdin:
            with suppress(BrokenPipeError):
                child.stdin.close()
            with suppress(subprocess.TimeoutExpired):
                child.wait(60)
    finally:
        child.kill()
        child.wait()


def wait_until(
    condition: Callable[[], bool], server: "subprocess.Popen[str]", name: str, interval: float = 0.1
) -> None:
    deadline = time.monotonic() + BACKOFF
    while not condition():
        if server.poll() is not None or time.monotonic() > deadline:
            raise Failure(f"{name} did not start")
        time.sleep(interval)


class Child:
    """A child that answers each line with one of JSON, and says one when it is ready."""

    def __init__(self, stack: ExitStack, command: Sequence[Word], fds: Sequence[int] = ()) -> None:
        self.name = " ".join(map(str, command))
        pipe = subprocess.PIPE
        child = stack.enter_context(process(command, stdin=pipe, stdout=pipe, pass_fds=fds))
        assert child.stdin and child.stdout
        self.child = child
        self.input, self.output = child.stdin, child.stdout
        self.greeting = self.hear()

    def fileno(self) -> int:
        return self.output.fileno()

    def tell(self, line: str) -> None:
        try:
            os.write(self.input.fileno(), f"{line}\n".encode())
        except OSError as error:
            raise Failure(f"{self.name} has gone") from error

    def hear(self) -> Any:
        line = self.output.readline() if select.select([self], [], [], BACKOFF)[0] else ""
        if not line.endswith("\n"):
            raise Failure(f"no answer from {self.name}")
        return json.loads(line)


def hear_all(ends: Sequence[Child]) -> list[Figures]:
    """In any order, since one that fails leaves the others waiting for ever."""
    answers: dict[Child, Figures] = {}
    try:
        while waiting := [end for end in ends if end not in answers]:
            for end in select.select(waiting, [], [], BACKOFF)[0] or waiting:
                answers[end] = end.hear()
    except BaseException:
        for end in ends:
            end.child.kill()
        raise
    return [answers[end] for end in ends]


def kernel_threads_cpu() -> int:
    total = 0
    for pid in Path("/proc/2/task/2/children").read_text().split():
        with suppress(OSError):
            total += int(Path(f"/proc/{pid}/schedstat").read_text().split()[0])
    return total


@dataclass
class Link:
    """A transport with its ends running. For round trips, the receiver is the echo."""

    senders: list[Child] = field(default_factory=list)
    receivers: list[Child] = field(default_factory=list)

    def lap(self, count: int, interval: int = 0) -> Figures:
        """Each receiver gets `count` records, or a few more to share them evenly."""
        each = -(-count // len(self.senders))
        count = each * len(self.senders)
        lead_ms = (200 if interval else 5) + 5 * len(self.senders + self.receivers)
        start = time.monotonic_ns() + lead_ms * 10**6
        for end in self.receivers:
            end.tell(f"{count} {start} {interval}")
        for end in self.senders:
            end.tell(f"{each} {start} {interval}")
        answers = hear_all(self.senders + self.receivers)
        began = min(answer["began"] for answer in answers[: len(self.senders)])
        seconds = (max(answer["ended"] for answer in answers) - began) / 1e9
        figures = {"seconds": seconds, "rate": count / seconds}
        for name in "calls", "faults":
            figures[name] = sum(answer.get(name, 0) for answer in answers) / count
        return figures | {name: value for name, value in answers[-1].items() if name[0] == "p"}

    def work(self, count: int, laps: int) -> Figures:
        """CPU time a record, with sender and receiver taking turns so that neither spins."""
        (sender,), (receiver,) = self.senders, self.receivers
        figures = {"send": 0.0, "receive": 0.0, "workers": -float(kernel_threads_cpu())}
        for _ in range(laps):
            for name, end in ("send", sender), ("receive", receiver):
                end.tell(f"{count} 0 0")
                figures[name] += end.hear()["cpu"]
        figures["workers"] += kernel_threads_cpu()
        return {name: value / count / laps for name, value in figures.items()}
