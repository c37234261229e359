# SPDX-License-Identifier: MIT
"""A queue's worker."""

import errno
import inspect
import logging
import traceback
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager

from . import _convert, _native
from ._consumer import Reader
from ._convert import Duration, TopicLike
from ._native import Record

ACK, RETRY, RELEASE, REJECT, RETURN, EXTEND = range(6)
LONGEST_MS = 2**31 - 1

log = logging.getLogger("weir")


class Reject(Exception):
    """Raise this in a job that no retry can help. It is kept as failed at once."""


def reason_of(text: str) -> bytes:
    """Its end, if it is too long: that is where a traceback has the exception."""
    data = text.replace("\0", "\\x00").encode(errors="backslashreplace")
    if len(data) <= _native.REASON_MAX:
        return data
    return b"..." + data[3 - _native.REASON_MAX :].decode(errors="ignore").encode()


def traceback_of(error: BaseException) -> str:
    """A long message is cut, so that it leaves room for where the exception came from."""
    parts = traceback.format_exception(error)
    return "".join(part if len(part) < 600 else part[:600] + "...\n" for part in parts)


def check_callable(function: object) -> None:
    if not callable(function):
        raise TypeError(f"a worker runs a function, not {type(function).__name__}")


def is_generator(result: object) -> bool:
    """A function that yields has not run when it returns."""
    return inspect.isgenerator(result) or inspect.isasyncgen(result)


class Worker(Reader):
    """Takes a queue's jobs one at a time. The workers of a group share them.

    A job that fails is tried again after backoff, which doubles. After all its attempts it is kept
    as failed, for weir.jobs(), or else moved to the dead_letter topic. If a worker dies, its job goes
    to another at once. With a lease, so does one that takes longer than that.

    run() does all that for a function. Or iterate, and settle each job yourself.
    """

    def __init__(
        self,
        *topics: TopicLike,
        group: str,
        attempts: int = 5,
        backoff: Duration = 1,
        lease: Duration | None = None,
        dead_letter: str | None = None,
        to_end: bool = False,
        where: str | None = None,
        tags: str | None = None,
        zero_copy: bool = False,
        rate: int = 0,
        change_group: bool = False,
    ) -> None:
        if not isinstance(group, str):
            raise TypeError("a worker's group must be a str")
        flags = (
            bool(to_end) * _native.CONSUMER_TO_END
            | bool(change_group) * _native.CONSUMER_CHANGE_GROUP
        )
        lease_ms = LONGEST_MS if lease is None else self._ms(lease) or 1
        self._open(
            tuple(map(_convert.node, topics)),
            False,
            zero_copy,
            (group, _native.SHARE_QUEUE, LONGEST_MS),
            (flags, 0, _native.SEEK_EARLIEST, 0),
            (tags, where, _convert.count(rate, "rate")),
            (lease_ms, _convert.count(attempts, "attempts", 2**31), self._ms(backoff), dead_letter),
        )

    @staticmethod
    def _ms(duration: Duration) -> int:
        return min(_convert.milliseconds(duration), LONGEST_MS)

    def ack(self, job: Record) -> None:
        """The job is done. These four raise OSError with ESTALE if it is no longer this worker's."""
        self._settle(job, ACK, 0, b"")

    def retry(self, job: Record, reason: str = "", *, delay: Duration | None = None) -> None:
        """Try it again after the backoff, if it has attempts left; or after delay in any case."""
        if delay is None:
            self._settle(job, RETRY, 0, reason_of(reason))
        else:
            self._settle(job, RELEASE, self._ms(delay), b"")

    def reject(self, job: Record, reason: str = "") -> None:
        """Keep it as failed now."""
        self._settle(job, REJECT, 0, reason_of(reason))

    def extend(self, job: Record, lease: Duration | None = None) -> None:
        """Start its lease again."""
        self._settle(job, EXTEND, 0 if lease is None else self._ms(lease) or 1, b"")

    def _conclude(self, job: Record, verdict: int, reason: str = "") -> None:
        try:
            if not self.closed:
                self._settle(job, verdict, 0, reason_of(reason))
        except OSError as error:
            # The function has settled it, or its lease ran out and another worker has it.
            if error.errno != errno.ESTALE:
                raise

    @contextmanager
    def _running(self, job: Record) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            log.exception("attempt %d failed for %r", job.deliveries, job)
            self._conclude(job, REJECT if isinstance(error, Reject) else RETRY, traceback_of(error))
        except BaseException:
            # Ctrl-C and cancellation are not the job's fault, so they cost it no attempt.
            self._conclude(job, RETURN)
            raise
        else:
            self._conclude(job, ACK)

    def run(self, function: Callable[[Record], object]) -> None:
        """Call function with each job, until the end or a close(). An exception fails the job."""
        check_callable(function)
        for job in self:
            with self._running(job):
                result = function(job)
                # Its body has not run, so the job is neither done nor has it failed.
                if inspect.iscoroutine(result) or is_generator(result):
                    if inspect.iscoroutine(result):
                        result.close()
                    self._conclude(job, RETURN)
                    break
        else:
            return
        raise TypeError("the function did not run the job; for an async def, use run_async()")

    async def run_async(self, function: Callable[[Record], Awaitable[object]]) -> None:
        """As run(), for an async function. For several jobs at once, run several workers."""
        check_callable(function)
        async for job in self:
            with self._running(job):
                result = function(job)
                # A plain function has done its job, but would hold up the event loop.
                if not inspect.isawaitable(result):
                    self._conclude(job, RETURN if is_generator(result) else ACK)
                    break
                await result
        else:
            return
        raise TypeError("the function gave nothing to await; for a plain def, use run()")
