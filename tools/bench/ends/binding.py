# SPDX-License-Identifier: GPL-2.0
"""binding.py LOAD WAY...: weir's package beside its peers. Prints each round's rates, as JSON.

Each way sends from this process to a forked child, with one call for each record on both sides.
"""

import json
import multiprocessing
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import redis
import rq
import weir
import zmq

ROUNDS = 5
SECONDS = 2
RECORD = bytes(128)
ARRAY = np.ones(8 << 20, np.uint8)
IN_FLIGHT = 10_000
ARRAYS_IN_FLIGHT = 6
PAGE = 4096

Send = Callable[[Any], object]
# The child's loop, and what opens the sending side once the child is there.
Way = tuple[Callable[[], Iterator[object]], Callable[[], Send]]


def touch(buffer: Any) -> int:
    """Read from every page, so that a mapping that is never faulted in gains nothing."""
    return int(np.frombuffer(buffer, np.uint8)[::PAGE].sum())


def by_weir(stack: ExitStack, arrays: bool) -> Way:
    large = {"max_record": ARRAY.nbytes, "size": 2 * (ARRAYS_IN_FLIGHT + 2) * ARRAY.nbytes}
    reading, writing = map(stack.enter_context, weir.pair(**large) if arrays else weir.pair())

    def receive() -> Iterator[object]:
        for record in weir.Consumer(reading, zero_copy=arrays):
            yield touch(record.view()) if arrays else record.value

    return receive, lambda: stack.enter_context(weir.Producer(writing)).send


def by_multiprocessing(stack: ExitStack, arrays: bool) -> Way:
    queue: Any = multiprocessing.Queue(ARRAYS_IN_FLIGHT if arrays else IN_FLIGHT)

    def receive() -> Iterator[object]:
        while True:
            yield touch(queue.get()) if arrays else queue.get()

    return receive, lambda: queue.put


def by_pyzmq(stack: ExitStack, arrays: bool) -> Way:
    address = f"ipc://{stack.enter_context(tempfile.TemporaryDirectory())}/socket"

    def open_socket(kind: int) -> Any:
        socket = zmq.Context().socket(kind)
        socket.hwm = ARRAYS_IN_FLIGHT if arrays else IN_FLIGHT
        return socket

    def receive() -> Iterator[object]:
        socket = open_socket(zmq.PULL)
        socket.connect(address)
        while True:
            yield touch(socket.recv(copy=False).buffer) if arrays else socket.recv()

    def open_sender() -> Send:
        socket = stack.enter_context(open_socket(zmq.PUSH))
        socket.bind(address)
        return (lambda array: socket.send(array, copy=False)) if arrays else socket.send

    return receive, open_sender


def by_weir_jobs(stack: ExitStack, arrays: bool) -> Way:
    weir.create("bench.jobs", preset="queue", size=64 << 20)
    stack.callback(weir.delete, "bench.jobs")

    def receive() -> Iterator[object]:
        worker = weir.Worker("bench.jobs", group="bench")
        worker.run(lambda job: count_job(job.value))
        yield None

    return receive, lambda: stack.enter_context(weir.Producer("bench.jobs")).send


def by_rq(stack: ExitStack, arrays: bool) -> Way:
    """Redis syncs each second, as weir does. SimpleWorker does not fork for each job."""
    place = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/var/lib/weir")))
    settings = ["--port", "0", "--unixsocket", "socket", "--save", "", "--appendonly", "yes"]
    server = subprocess.Popen(["redis-server", *settings], cwd=place, stdout=subprocess.DEVNULL)
    stack.callback(server.wait)
    stack.callback(server.kill)
    while not (place / "socket").exists():
        time.sleep(0.1)

    def open_queue() -> Any:
        return rq.Queue(connection=redis.Redis(unix_socket_path=str(place / "socket")))

    def receive() -> Iterator[object]:
        queue = open_queue()
        rq.SimpleWorker([queue], connection=queue.connection).work(logging_level="ERROR")
        yield None

    def open_sender() -> Send:
        queue = open_queue()
        return lambda value: queue.enqueue("__main__.count_job", value, result_ttl=0)

    return receive, open_sender


class Laps:
    """The parent says how many records come, and the child when it has had them."""

    def __init__(self) -> None:
        self.parent, self.child = multiprocessing.Pipe()
        self.left = 0


laps = Laps()


def count_job(value: bytes) -> None:
    laps.left = (laps.left or laps.child.recv()) - 1
    if not laps.left:
        laps.child.send(None)


def run_child(receive: Callable[[], Iterator[object]], counts_itself: bool) -> None:
    records = receive()
    if counts_itself:
        next(records)
    while True:
        for _ in zip(range(laps.child.recv()), records, strict=False):
            pass
        laps.child.send(None)


def start(stack: ExitStack, name: str, load: str) -> Callable[[int], float]:
    """Gives a function that sends so many records, and gives their rate."""
    receive, open_sender = globals()[f"by_{name}"](stack, load == "arrays")
    laps.parent, laps.child = own, _ = multiprocessing.Pipe()
    child = multiprocessing.Process(target=run_child, args=[receive, load == "jobs"])
    child.start()
    stack.callback(child.kill)
    send, value = open_sender(), ARRAY if load == "arrays" else RECORD

    def lap(count: int) -> float:
        began = time.monotonic()
        own.send(count)
        for _ in range(count):
            send(value)
        own.recv()
        return count / (time.monotonic() - began)

    return lap


def warm_up(lap: Callable[[int], float]) -> int:
    """Gives the count that takes about SECONDS."""
    count = 8
    while count < (rate := lap(count)) * SECONDS / 2 or count == 8:
        count *= 2
    return max(int(rate * SECONDS), count)


def main(load: str, *names: str) -> None:
    with ExitStack() as stack:
        ways = [start(stack, name, load) for name in names]
        counts = [warm_up(lap) for lap in ways]
        turns = list(zip(ways, counts, strict=True))
        print(json.dumps([[lap(count) for lap, count in turns] for _ in range(ROUNDS)]))


if __name__ == "__main__":
    main(*sys.argv[1:])
