# SPDX-License-Identifier: MIT
"""Consumers, and what workers share with them."""

import errno
import weakref
from collections.abc import AsyncIterator
from contextlib import suppress
from types import TracebackType
from typing import TYPE_CHECKING, NoReturn, Self

from . import _convert, _native
from ._convert import Duration, Position, TopicLike
from ._native import Record

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

    from ._waiting import Watch

# Under asyncio, other tasks get a turn after this many records that needed no wait.
TURN = 256


class Reader(_native.Consumer):
    _watch: "Watch | None" = None
    _unwaited = 0

    def poll(self, timeout: Duration | None = None) -> Record | None:
        """The next record, or None once the timeout is over. Raises EOFError if none can come."""
        return self._poll(timeout)

    async def poll_async(self, timeout: Duration | None = None) -> Record | None:
        """As poll(), but other tasks run meanwhile. Cancelling it loses no record."""
        from . import _waiting

        self._unwaited += 1
        if self._unwaited % TURN == 0:
            await _waiting.give_way()
        if not self._watch:
            self.fileno()
            self._watch = _waiting.Watch(writable=False)
        watch = self._watch

        async def keep_trying() -> Record:
            while True:
                await watch.wait(self.fileno())
                if self.closed:
                    raise EOFError("the consumer was closed")
                if record := self._poll(0):
                    return record

        if record := self._poll(0):
            return record
        with suppress(TimeoutError):
            return await _waiting.within(timeout, keep_trying())
        return None

    def __aiter__(self) -> AsyncIterator[Record]:
        self._begin_loop()
        return AsyncRecords(self)

    def close(self) -> None:
        """Leave any group, and commit nothing more. It ends a loop that is waiting, too."""
        if self._watch and not self.closed:
            with suppress(PermissionError):
                self.fileno()
                self._watch.end()
        super().close()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a consumer serves one process; pass its topic's name or end instead")


class AsyncRecords:
    def __init__(self, reader: Reader, task: object = None) -> None:
        self._reader = reader
        self.task = task

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Record:
        with suppress(EOFError):
            if not self._reader.closed and (record := await self._reader.poll_async()):
                return record
        raise StopAsyncIteration


class Consumer(Reader):
    """Reads topics, or the reading end of a pair, with `for` or `async for`.

    It starts at start: "earliest", "latest", an offset, -N for the last N of each partition, or a
    datetime. With to_end it stops at what is there now, and otherwise waits for more.

    The members of a group share the partitions, and start where the group has come to. A record
    counts as finished once the program asks for the next, so after an exception or a break it is
    given again. Without auto_commit, only commit() and transactions finish records. A member that
    takes longer than poll_interval over 256 records loses its partitions.

    where is SQL and tags is like "a || b". With zero_copy a large value is not copied unless it is
    asked for, so take record.view() or record.value before the next record.

    Records that were gone before they were read raise RecordsLost.
    """

    _loop: "weakref.ref[AsyncRecords] | None" = None

    def __init__(
        self,
        *topics: TopicLike,
        group: str | None = None,
        start: Position = "earliest",
        to_end: bool = False,
        partition: int | None = None,
        where: str | None = None,
        tags: str | None = None,
        auto_commit: bool = True,
        zero_copy: bool = False,
        merge: bool = False,
        rate: int = 0,
        replicated: bool = False,
        poll_interval: Duration = 300,
        change_group: bool = False,
    ) -> None:
        if group is not None and partition is not None:
            raise ValueError("a group assigns the partitions, so it goes with no partition")
        self._commits_itself = auto_commit and group is not None
        flags = (
            bool(to_end) * _native.CONSUMER_TO_END
            | bool(merge) * _native.CONSUMER_MERGE
            | bool(replicated) * _native.CONSUMER_REPLICATED
            | bool(change_group) * _native.CONSUMER_CHANGE_GROUP
            | (partition is not None) * _native.CONSUMER_ONE_PARTITION
        )
        interval_ms = min(_convert.milliseconds(poll_interval), 2**31 - 1)
        self._open(
            tuple(map(_convert.node, topics)),
            auto_commit,
            zero_copy,
            (group, 0, interval_ms if group else 0),
            (flags, _convert.count(partition or 0, "partition", 2**31), *_convert.whence(start)),
            (tags, where, _convert.count(rate, "rate")),
            (0, 0, 0, None),
        )

    def __aiter__(self) -> AsyncIterator[Record]:
        from . import _waiting

        # Each would finish the other's record by asking for the next.
        other = self._loop and self._loop()
        if self._commits_itself and other and other.task is not _waiting.this_task():
            raise RuntimeError("another task is in a loop over it; give each its own consumer")
        self._begin_loop()
        records = AsyncRecords(self, _waiting.this_task())
        self._loop = weakref.ref(records)
        return records

    def commit(self, record: Record | None = None, *, sync: bool = False) -> None:
        """Finish all that has been given, or a record and those before it in its partition.

        With sync, wait until that is on the disk, where it otherwise is within a second.
        """
        self._commit(record)
        if sync:
            self._sync(None)

    def seek(
        self, position: Position, *, partition: int | None = None, topic: str | None = None
    ) -> None:
        """Go on from a position, in one partition or in all that it reads, of one topic or all."""
        names = self.topics
        for number in range(len(names)) if topic is None else [names.index(topic)]:
            self._seek(number, _convert.partition_or_all(partition), *_convert.whence(position))


def get(topic: str, key: "ReadableBuffer | str", *, partition: int | None = None) -> Record | None:
    """A key's latest record in a compacted topic, or None if it has no value."""
    with _convert.meaning(errno.EOPNOTSUPP, "the topic is not compacted"):
        return _native.get(topic, key, _convert.partition_or_all(partition))
