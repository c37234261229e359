# SPDX-License-Identifier: GPL-2.0
"""Interleaved rounds, which are all that means anything on a machine whose speed drifts."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, field

from ends import Figures
from lanes import Load
from places import Place


@dataclass
class Entrant:
    place: Place
    transport: str
    load: Load = field(default_factory=Load)
    # Seconds of full load before any lap counts. A JVM needs many.
    warm_up: float = 1
    lane: int = -1

    def lap(self, count: int, interval: int = 0) -> Figures:
        figures: Figures = self.place.ask("lap", self.lane, count, interval)
        return figures

    def warm(self, seconds: float) -> int:
        """Returns how many records make a lap of about `seconds`."""
        count, until = 16, time.monotonic() + self.warm_up
        while True:
            wanted = max(int(self.lap(count)["rate"] * seconds), 1)
            if wanted < 2 * count and time.monotonic() > until:
                return wanted
            count = min(wanted, 8 * count)


@contextmanager
def running(entrants: list[Entrant]) -> Iterator[None]:
    with ExitStack() as stack:
        for place in {entrant.place for entrant in entrants}:
            stack.callback(place.ask, "close")
        for entrant in entrants:
            entrant.lane = entrant.place.ask("open", entrant.transport, asdict(entrant.load))
        yield


def take_turns(
    entrants: list[Entrant], counts: list[int], rounds: int, interval: int = 0
) -> list[list[Figures]]:
    laps: list[list[Figures]] = [[] for _ in entrants]
    order = list(range(len(entrants)))
    for _ in range(rounds):
        for index in order:
            laps[index].append(entrants[index].lap(counts[index], interval))
        order.reverse()
    return laps


def race(entrants: list[Entrant], seconds: float, rounds: int) -> list[list[Figures]]:
    """Each entrant's laps, flat out."""
    with running(entrants):
        return take_turns(entrants, [entrant.warm(seconds) for entrant in entrants], rounds)


def pace(entrants: list[Entrant], rate: int, seconds: float, rounds: int) -> list[list[Figures]]:
    """Each entrant's laps, at `rate` records a second."""
    counts, interval = [int(rate * seconds)] * len(entrants), 10**9 // rate
    with running(entrants):
        for entrant in entrants:
            entrant.warm(seconds / 4)
        take_turns(entrants, counts, 1, interval)
        return take_turns(entrants, counts, rounds, interval)
