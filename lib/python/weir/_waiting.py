# SPDX-License-Identifier: MIT
"""Waiting under asyncio, with no thread. It is imported only by those who use it: that is slow."""

import asyncio
import threading
from collections.abc import Awaitable, Callable
from typing import TypeVar

from ._convert import Duration, milliseconds

T = TypeVar("T")

# A handle may be closed while a task waits, and its descriptor then says nothing more.
RECHECK_SECONDS = 0.5


class Watch:
    """A loop takes one callback for each descriptor, so tasks that wait on a handle share it."""

    def __init__(self, writable: bool) -> None:
        self.writable = writable
        self.futures: set[asyncio.Future[None]] = set()
        self.loop: asyncio.AbstractEventLoop | None = None
        self.thread: int | None = None
        self.remove: Callable[[], object] | None = None

    def wake(self) -> None:
        if self.remove:
            self.remove()
            self.remove = None
        for future in self.futures:
            if not future.done():
                future.set_result(None)

    def end(self) -> None:
        """The handle is about to be closed, perhaps by another thread."""
        if self.thread == threading.get_ident():
            self.wake()
        elif self.loop and not self.loop.is_closed():
            self.loop.call_soon_threadsafe(self.wake)

    async def wait(self, fd: int) -> None:
        self.loop = loop = asyncio.get_running_loop()
        self.thread = threading.get_ident()
        if not self.remove:
            (loop.add_writer if self.writable else loop.add_reader)(fd, self.wake)
            self.remove = lambda: (loop.remove_writer if self.writable else loop.remove_reader)(fd)
        future = loop.create_future()
        self.futures.add(future)
        timer = loop.call_later(RECHECK_SECONDS, self.wake)
        try:
            await future
        finally:
            timer.cancel()
            self.futures.discard(future)
            if not self.futures:
                self.wake()


async def within(timeout: Duration | None, work: Awaitable[T]) -> T:
    async with asyncio.timeout(None if timeout is None else milliseconds(timeout) / 1000):
        return await work


async def retry(attempt: Callable[[], None]) -> None:
    """For what no descriptor tells of: try until it raises no BlockingIOError."""
    pause = 0.0002
    while True:
        try:
            return attempt()
        except BlockingIOError:
            await asyncio.sleep(pause)
            pause = min(2 * pause, 0.02)


async def give_way() -> None:
    await asyncio.sleep(0)


def this_task() -> object:
    return asyncio.current_task()
