# SPDX-License-Identifier: GPL-2.0
"""Interleaved rounds, which are all that means anything on a machine whose speed drifts."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, field

from ends import Figures
from places import Place
from transports import Load


@dataclass
class Subject:
    place: Place
    transport: str
    load: Load = field(default_factory=Load)
    # Seconds of full load before any lap counts. A JVM needs many.
    warm_up: float = 1
    # And at least this many records. A ring's first lap pays once for its page faults.
    warm_up_records: int = 0
    link: int = -1

    def lap(self, count: int, interval: int = 0) -> Figures:
        figures: Figures = self.place.ask("lap", self.link, count, interval)
        return figures

    def warm(self, seconds: float) -> int:
        """Returns how many records make a lap of about `seconds`."""
        count, sent, until = 16, 0, time.monotonic() + self.warm_up
        while True:
            wanted = max(int(self.lap(count)["rate"] * seconds), 1)
            sent += count
            if wanted < 2 * count and time.monotonic() > until and sent >= self.warm_up_records:
                return wanted
            count = min(wanted, 8 * count)


@contextmanager
def running(subjects: list[Subject]) -> Iterator[None]:
    with ExitStack() as stack:
        for place in {subject.place for subject in subjects}:
            stack.callback(place.ask, "close")
        for subject in subjects:
            subject.link = subject.place.ask("open", subject.transport, asdict(subject.load))
        yield


def take_turns(
    subjects: list[Subject], counts: list[int], rounds: int, interval: int = 0
) -> list[list[Figures]]:
    laps: list[list[Figures]] = [[] for _ in subjects]
    order = list(range(len(subjects)))
    for _ in range(rounds):
        for index in order:
            laps[index].append(subjects[index].lap(counts[index], interval))
        order.reverse()
    return laps


def saturate(subjects: list[Subject], seconds: float, rounds: int) -> list[list[Figures]]:
    """Each subject's laps, flat out."""
    with running(subjects):
        return take_turns(subjects, [subject.warm(seconds) for subject in subjects], rounds)


def pace(subjects: list[Subject], rate: int, seconds: float, rounds: int) -> list[list[Figures]]:
    """Each subject's laps, at `rate` records a second."""
    counts, interval = [int(rate * seconds)] * len(subjects), 10**9 // rate
    with running(subjects):
        for subject in subjects:
            subject.warm(seconds / 4)
        take_turns(subjects, counts, 1, interval)
        return take_turns(subjects, counts, rounds, interval)
